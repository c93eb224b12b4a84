"""Pairs of rows with nearly the same θ, which stand in for repeated draws at one θ."""

import numpy as np

RUNS, FEWEST_RUNS = np.array([2, 4, 16, 64, 256]), 50


def shared_variance(residuals: np.ndarray) -> float:
    """The variance that runs of neighbouring residuals share, less three standard errors.

    Noise is independent from row to row, so what they share is the error of the fit. The sum S of a run of b
    has E[S²] = b σ² + b (b − 1) v, as in a one-way analysis of variance. The result is the largest v of
    several lengths of run.

    >>> rng = np.random.default_rng(0)
    >>> round(shared_variance(rng.normal(rng.normal(0, 0.45, 1000).repeat(100))), 1)
    0.2
    """
    centred, variance, shared = residuals - residuals.mean(), residuals.var(), 0.0
    for run in RUNS[len(residuals) >= FEWEST_RUNS * RUNS]:
        sums = centred[: len(centred) // run * run].reshape(-1, run).sum(axis=1)
        error = variance * np.sqrt(2 / (len(centred) * (run - 1)))
        shared = max(shared, (np.mean(sums**2) / run - variance) / (run - 1) - 3 * error)
    return float(shared)
