"""Pairs of rows with nearly the same θ, which stand in for repeated draws at one θ."""

import numpy as np

RUNS, FEWEST_RUNS = np.array([2, 4, 16, 64, 256]), 50


def shared_variance(residuals: np.ndarray) -> np.ndarray:
    """For each residual, its mean product with the others of its run of neighbours.

    Noise is independent from row to row, so the mean of these is the variance of the fit's error, as in a
    one-way analysis of variance. The runs have the length at which that, less three standard errors, is
    largest. If that is never positive, the result is zero.

    >>> rng = np.random.default_rng(0)
    >>> float(shared_variance(rng.normal(rng.normal(0, 0.45, 1000).repeat(100))).mean().round(1))
    0.2
    """
    centred, shared, most = residuals - residuals.mean(), np.zeros(len(residuals)), 0.0
    for run in RUNS[len(residuals) >= FEWEST_RUNS * RUNS]:
        runs = np.arange(len(centred)) // run
        products = centred * (np.bincount(runs, centred)[runs] - centred) / (run - 1)
        least = products.mean() - 3 * centred.var() * np.sqrt(2 / (len(centred) * (run - 1)))
        if least > most:
            shared, most = products * least / products.mean(), least
    return shared
