"""Tables whose columns are arrays of any shape, as the search keeps its guides and its walkers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass
class Records:
    """Every attribute of a subclass is an array with a row for each record."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, chosen: np.ndarray) -> Self:
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return type(self)(*(column.take(rows, axis=0) for column in vars(self).values()))

    def joined(self, *others: Self) -> Self:
        return type(self)(
            *map(np.concatenate, zip(*(vars(each).values() for each in (self, *others)), strict=True))
        )


def best_of_each(groups: np.ndarray, scores: np.ndarray, most: int) -> np.ndarray:
    """The positions of the `most` highest scores in each group, by group and then from the highest.

    >>> best_of_each(np.array([1, 0, 1, 1]), np.array([1.0, 0, 3, 2]), most=2).tolist()
    [1, 2, 3]
    """
    order = np.lexsort((-scores, groups))
    return order[rank_in_group(groups[order]) < most]


def rank_in_group(groups: np.ndarray) -> np.ndarray:
    """0, 1, 2 and so on through each run of equal numbers."""
    positions = np.arange(len(groups))
    return positions - np.maximum.accumulate(np.where(np.diff(groups, prepend=-1) != 0, positions, 0))
