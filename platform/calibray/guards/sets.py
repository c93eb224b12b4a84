"""Confidence sets of which some may be withheld."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from calibray.inference.checks import as_rows, check_paired
from calibray.inference.sets.results import ConfidenceSets, Intervals
from calibray.inference.space import Space

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class ScreenedSets:
    """As `Intervals` or `Regions`, for observations. A row without a set holds no θ, and its limits are NaN.

    Attributes:
        given: the sets of the rows that have one.
        reason: for every row, None or why it has no set.
    """

    given: ConfidenceSets
    reason: np.ndarray

    def __len__(self) -> int:
        return len(self.reason)

    @property
    def is_withheld(self) -> np.ndarray:
        return has_reason(self.reason)

    @property
    def space(self) -> Space:
        return self.given.space

    @property
    def bounds(self) -> np.ndarray:
        return self.given.bounds

    @property
    def pieces(self) -> list[list[list[float]]]:
        if not isinstance(self.given, Intervals):
            raise AttributeError("only sets for one parameter have pieces")
        pieces = iter(self.given.pieces)
        return [[] if is_withheld else next(pieces) for is_withheld in self.is_withheld]

    @property
    def lower(self) -> np.ndarray:
        return self._spread(self.given.lower, np.nan)

    @property
    def upper(self) -> np.ndarray:
        return self._spread(self.given.upper, np.nan)

    @property
    def length(self) -> np.ndarray:
        return self._spread(self.given.length, np.nan)

    @property
    def is_empty(self) -> np.ndarray:
        return self._spread(self.given.is_empty, True)

    @property
    def at_lower_bound(self) -> np.ndarray:
        return self._spread(self.given.at_lower_bound, False)

    @property
    def at_upper_bound(self) -> np.ndarray:
        return self._spread(self.given.at_upper_bound, False)

    def contains(self, theta: ArrayLike) -> np.ndarray:
        """Whether each set holds its own θ, or one θ given for all."""
        points = as_rows(theta, "theta", len(self.space))
        if len(points) > 1:
            check_paired(points, self.reason)
            points = points[~self.is_withheld]
        return self._spread(self.given.contains(points), False)

    def to_table(self) -> pa.Table:
        """The columns of the sets, and `reason`. A row without a set has no `pieces`, and else nulls."""
        import pyarrow as pa

        rows = pa.array(np.cumsum(~self.is_withheld) - 1, mask=self.is_withheld)
        table = self.given.to_table().take(rows)
        if isinstance(self.given, Intervals):
            offsets = np.append(0, self._spread(np.diff(self.given.offsets), 0).cumsum())
            pieces = Intervals(self.given.ends, offsets, self.space).to_table()["pieces"]
            table = table.set_column(0, "pieces", pieces)
        return table.append_column("reason", pa.array(self.reason, pa.string()))

    def _spread(self, values: np.ndarray, filler: Any) -> np.ndarray:
        every = np.full((len(self), *values.shape[1:]), filler, values.dtype)
        every[~self.is_withheld] = values
        return every


def has_reason(reason: np.ndarray) -> np.ndarray:
    return reason.astype(bool)
