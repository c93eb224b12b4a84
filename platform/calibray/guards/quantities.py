"""The numbers by which an observation is compared with those of T′, and those that any array has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

# A larger array is known by its summaries alone.
MOST_ENTRIES = 100
FEWEST_TO_SUMMARISE = 3


class Quantity(BaseModel, frozen=True):
    """One number of an observation.

    Attributes:
        name: as it stands in a sentence.
        is_magnitude: it cannot be negative, and is compared on a logarithmic scale.
        is_summary: it takes no part in relations, as one that follows from the others must not.
        sides: on which it can be unlike T′. On the other, rare but ordinary rows lie too far out to fence.
        in_bulk: it has no fence, but a limit on a sample's share of high rows. Such quantities come last.
    """

    name: str
    unit: str = ""
    is_magnitude: bool = False
    is_summary: bool = False
    sides: Literal["both", "high", "low"] = "both"
    in_bulk: bool = False


SUMMARIES = (
    Quantity(name="the mean of the entries", is_summary=True),
    Quantity(name="the median of the entries", is_summary=True),
    Quantity(name="the least entry", is_summary=True),
    Quantity(name="the greatest entry", is_summary=True),
    Quantity(name="the mean size of the entries", is_magnitude=True, is_summary=True),
    Quantity(name="the entries' mean distance from their median", is_magnitude=True, is_summary=True),
    Quantity(name="the median step from one entry to the next", is_magnitude=True, is_summary=True),
)


@dataclass(frozen=True)
class ArrayQuantities:
    """The entries of an array, unless they are too many, and summaries of them, unless they are too few.

    >>> [each.name for each in ArrayQuantities.of(["x"], (2,)).quantities]
    ['x[0]', 'x[1]']
    """

    entries: tuple[str, ...]
    size: int

    @staticmethod
    def of(columns: Sequence[str], shape: tuple[int, ...]) -> ArrayQuantities:
        """For observations of this shape, with a column for each entry or one column of arrays."""
        size = math.prod(shape)
        if size > MOST_ENTRIES:
            return ArrayQuantities((), size)
        if len(columns) == size:
            return ArrayQuantities(tuple(columns), size)
        return ArrayQuantities(tuple(f"{columns[0]}{list(index)}" for index in np.ndindex(shape)), size)

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        summaries = SUMMARIES if self.size >= FEWEST_TO_SUMMARISE else ()
        return (*(Quantity(name=name) for name in self.entries), *summaries)

    def measure(self, observations: np.ndarray) -> np.ndarray:
        """A row of the `quantities` for each observation."""
        flat = observations.reshape(len(observations), self.size)
        if self.size < FEWEST_TO_SUMMARISE:
            return flat
        median = np.median(flat, axis=1)
        summaries = (
            flat.mean(axis=1),
            median,
            flat.min(axis=1),
            flat.max(axis=1),
            np.abs(flat).mean(axis=1),
            np.abs(flat - median[:, None]).mean(axis=1),
            np.median(np.abs(np.diff(flat, axis=1)), axis=1),
        )
        return np.column_stack([flat[:, : len(self.entries)], *summaries])
