"""Pairs of rows with nearly the same θ, which stand in for repeated draws at one θ."""

import numpy as np
from scipy import stats


def along_z_curve(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An order of the rows in which those that follow each other are near in θ: Morton's, on the ranks."""
    shuffled = rng.permutation(len(theta))
    bits = min(len(theta).bit_length() // theta.shape[1] + 2, 62 // theta.shape[1])
    cells = ((stats.rankdata(theta[shuffled], axis=0) - 1) / len(theta) * 2**bits).astype(np.int64).T.copy()
    keys = np.zeros(len(theta), np.int64)
    for bit in reversed(range(bits)):
        for column in cells:
            keys = keys << 1 | column >> bit & 1
    return shuffled[np.argsort(keys, kind="stable")]


def shared_variance(residuals: np.ndarray, lags: int = 8) -> float:
    """The part of the variance of standardised residuals that neighbours share, less two standard errors.

    Noise is independent from row to row, so what neighbours share is the error of the fit: the variogram's
    sill less its nugget.

    >>> rng = np.random.default_rng(0)
    >>> round(shared_variance(rng.normal(rng.normal(0, 0.45, 1000).repeat(100))), 1)
    0.2
    """
    centred = residuals - residuals.mean()
    covariance = np.mean([np.mean(centred[lag:] * centred[:-lag]) for lag in range(1, lags + 1)])
    return max(float(covariance - 2 * centred.var() / np.sqrt(lags * len(centred))), 0.0)
