"""Means, medians and bootstrap resamples of rows that may be weighted, or related."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from calibray.inference.weighting.effective import EffectiveRows
from calibray.inference.weighting.labels import by_appearance


@dataclass(frozen=True)
class Population:
    """Each row's weight, and its family, counted from 0 by first appearance.

    >>> rows = Population(np.array([1, 1, 6.0]), np.array([0, 0, 1]))
    >>> rows.mean(np.array([0, 4, 2.0])), rows.median(np.array([1, 2, 3.0]))
    ((2.0, 0.0), 3.0)
    """

    weights: NDArray[np.float64]
    families: NDArray[np.int64]

    @staticmethod
    def plain(rows: int) -> Population:
        return Population(np.ones(rows), np.arange(rows))

    def __getitem__(self, rows: NDArray) -> Population:
        return Population(self.weights[rows], by_appearance(self.families[rows]))

    def mean(self, values: NDArray) -> tuple[float, float]:
        """With its standard error. A NaN among the values gives NaN."""
        return (np.nan, np.nan) if np.isnan(values).any() else self._rows(self.weights).mean(values)

    def median(self, values: NDArray) -> float:
        return self._rows(self.weights).median(values)

    def resampled_median(self, values: NDArray, rng: np.random.Generator) -> float:
        times = np.bincount(self._drawn(rng), minlength=self.families.max() + 1)[self.families]
        return self._rows(self.weights * times).median(values)

    def resample(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """The positions of the rows of as many families, drawn with replacement."""
        drawn, members = self._drawn(rng), np.bincount(self.families)
        sizes, ends = members[drawn], members.cumsum()[drawn]
        among_sorted = np.repeat(ends - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        return np.argsort(self.families, kind="stable")[among_sorted]

    def half(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """The positions of the rows of half of the families, drawn without replacement."""
        count = self.families.max() + 1
        return np.flatnonzero((rng.permutation(count) < (count + 1) // 2)[self.families])

    def _drawn(self, rng: np.random.Generator) -> NDArray[np.int64]:
        return rng.integers(count := self.families.max() + 1, size=count)

    def _rows(self, weights: NDArray) -> EffectiveRows:
        return EffectiveRows(np.arange(len(weights)), weights, self.families)
