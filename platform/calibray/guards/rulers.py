"""A quantity's own scale, on which its tails fall at least exponentially."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

LARGEST = 1e100
LOWEST_VALUES = 30
ROUNDING = 1e-12


class Ruler(BaseModel, frozen=True):
    """Distances from a `centre`, in units of the `width` that holds the middle 80% of T′.

    Attributes:
        offset: of a magnitude, whose distances are those of log(value + offset).

    >>> Ruler(centre=10, width=2).score(np.array([9, 12, 10 + 2 * np.e, np.nan]))
    array([-0.5,  1. ,  2. ,  0. ])
    """

    centre: FiniteFloat
    width: FiniteFloat = Field(gt=0)
    offset: FiniteFloat | None = Field(default=None, gt=0)

    @staticmethod
    def fit(values: np.ndarray, is_magnitude: bool = False, least_width: float = 0) -> Ruler:
        known, offset = values[~np.isnan(values)].clip(-LARGEST, LARGEST), None
        if not len(known):
            return Ruler(centre=0, width=1)
        if is_magnitude:
            # Where the lowest values head for zero, as counts do, this leaves zero within their reach.
            lowest = np.unique(known)[:LOWEST_VALUES]
            offset = np.ptp(lowest) / 3 or lowest[0] or 1
            known = np.log(known + offset)
        low, high = np.quantile(known, [0.1, 0.9])
        centre, width = (low + high) / 2, high - low
        if width <= ROUNDING * abs(centre):
            # A quantity that is mostly one value is measured by the rows that differ.
            others = np.abs(known - centre)[np.abs(known - centre) > ROUNDING * abs(centre)]
            width = others.mean() if len(others) else max(abs(centre), 1)
        return Ruler(centre=centre, width=max(width, least_width), offset=offset)

    def distance(self, values: np.ndarray) -> np.ndarray:
        """A missing value counts as an ordinary one."""
        values = values.clip(-LARGEST, LARGEST)
        plain = values if self.offset is None else np.log(values + self.offset)
        return np.nan_to_num((plain - self.centre) / self.width).clip(-LARGEST, LARGEST)

    def score(self, values: np.ndarray) -> np.ndarray:
        """The distance, made logarithmic past one width if it is not yet, which tames a power law."""
        distance = self.distance(values)
        if self.offset is not None:
            return distance
        return distance.clip(-1, 1) + np.sign(distance) * np.log(np.maximum(np.abs(distance), 1))


def distances(rulers: Sequence[Ruler], values: np.ndarray) -> np.ndarray:
    """With a ruler for each column."""
    return np.array([ruler.distance(each) for ruler, each in zip(rulers, values.T, strict=True)]).T


def scores(rulers: Sequence[Ruler], values: np.ndarray) -> np.ndarray:
    return np.array([ruler.score(each) for ruler, each in zip(rulers, values.T, strict=True)]).T
