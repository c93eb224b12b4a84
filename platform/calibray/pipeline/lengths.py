"""The WALDO paper's measure of sharpness: the median length of the sets in equal bins of the true value."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel

from calibray.pipeline.related.population import Population

BINS = 19
RESAMPLES = 200


class BinnedLengths(BaseModel):
    """Medians are None in bins without rows.

    Attributes:
        mean: of the medians. It does not depend on how the rows are spread over the bins.
        mean_error: its bootstrap standard error over T″, for this one calibration.
    """

    medians: list[float | None]
    mean: float
    mean_error: float


def binned_lengths(
    theta: NDArray, length: NDArray, bounds: ArrayLike, population: Population | None = None
) -> BinnedLengths:
    """Bin the lengths of sets by their true values.

    >>> binned_lengths(np.array([0.5, 0.5, 0.5, 19.0]), np.array([1.0, 2.0, 9.0, 4.0]), (0, 19)).mean
    3.0
    """
    low, high = np.asarray(bounds, float)
    edges = np.linspace(low, high, BINS + 1)
    which = np.digitize(theta, edges[1:-1])
    population = population or Population.plain(len(theta))
    medians: list[float | None] = [None] * BINS
    rng, resampled = np.random.default_rng(0), []
    for index in np.flatnonzero(np.bincount(which, population.weights) > 0):
        rows, own = population[which == index], length[which == index]
        medians[index] = rows.median(own)
        resampled.append([rows.resampled_median(own, rng) for _ in range(RESAMPLES)])
    return BinnedLengths(
        medians=medians,
        mean=float(np.mean([median for median in medians if median is not None])),
        mean_error=np.mean(resampled, axis=0).std(),
    )
