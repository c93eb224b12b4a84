"""The Neyman construction for one whole number, whose rare values are pooled into classes.

The statistic is WALDO's, |prediction − θ| / deviation, which is 0 wherever the prediction is right. Each
class of neighbouring true values has its own critical value, as each value of a listed parameter does. So
sets cover in every class, though not for every value within one.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, model_validator

from calibray.inference.critical_values.local.listed import safe_quantiles
from calibray.inference.critical_values.protocol import check_rows_serve, rows_for

CLASS_ROWS = 500
# Rounding must not reject a value that lies on the critical value.
TIES = 1e-9


class ValueRecord(BaseModel, allow_inf_nan=False):
    """The calibration rows that have one true value, and the statistic of each that was predicted wrongly."""

    rows: PositiveInt
    mistakes: list[PositiveFloat]

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if len(self.mistakes) > self.rows:
            raise ValueError("has more mistakes than rows")
        return self


@dataclass(frozen=True)
class Classes:
    """At one level. Class i runs from `lows[i]` up to the next class, and the last has no end.

    Attributes:
        step: every true value is a multiple of this.

    >>> classes = Classes(np.array([1, 10]), np.array([500, 500]), np.array([0.0, 3.0]), step=1)
    >>> classes.sets(np.array([4.0, 8.0, 20.0]), np.array([1.0, 1.0, 0.5])).to_pylist()
    [[4], [8, 10, 11], [19, 20, 21]]
    """

    lows: NDArray[np.int64]
    rows: NDArray[np.int64]
    critical: NDArray[np.float64]
    step: int

    def index(self, true: NDArray) -> NDArray[np.int64]:
        return np.searchsorted(self.lows[1:], true, "right")

    def sets(self, predicted: NDArray, deviation: NDArray) -> pa.ListArray:
        """For each row, the prediction and every value whose class accepts it, ascending."""
        reach = np.outer(deviation, self.critical * (1 + TIES))
        lows = np.ceil(np.maximum(predicted[:, None] - reach, self.lows) / self.step)
        highs = np.minimum(predicted[:, None] + reach, np.append(self.lows[1:] - 1, np.inf)) // self.step
        counts = (highs - lows + 1).clip(0).astype(np.int64).ravel()
        values = self.step * (
            np.repeat(lows.ravel() - counts.cumsum() + counts, counts) + range(counts.sum())
        )
        owners = np.repeat(np.arange(len(counts)) // len(self.lows), counts)
        is_other = values != predicted[owners]
        values, owners = np.r_[values[is_other], predicted], np.r_[owners[is_other], : len(predicted)]
        offsets = np.r_[0, np.bincount(owners).cumsum()].astype(np.int32)
        return pa.ListArray.from_arrays(offsets, values[np.lexsort((values, owners))].astype(np.int64))


class NumberCalibration(BaseModel):
    """All that is kept of T′ for one Hodge number, which is never below `least`. It serves every level."""

    least: int
    step: PositiveInt
    values: dict[int, ValueRecord] = Field(min_length=1)

    @staticmethod
    def of(name: str, true: NDArray, predicted: NDArray, deviation: NDArray) -> "NumberCalibration":
        own, values = np.abs(predicted - true) / deviation, {}
        for value in np.unique(true):
            here = own[true == value]
            values[int(value)] = ValueRecord(rows=len(here), mistakes=here[here > 0].tolist())
        is_even = name == "h22" and not np.any(true % 2)
        return NumberCalibration(least=name == "h11", step=1 + is_even, values=values)

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.values.values())

    def classes(self, level: float) -> Classes:
        check_rows_serve(level, self.rows)
        pools = self._pools(max(CLASS_ROWS, rows_for(level)))
        rows, critical = [], []
        for records in ([self.values[value] for value in pool] for pool in pools):
            rows.append(sum(each.rows for each in records))
            mistakes = list(chain.from_iterable(each.mistakes for each in records))
            own = np.pad(np.array(mistakes, float), (rows[-1] - len(mistakes), 0))
            critical.append(safe_quantiles(own, np.array([level]))[0])
        lows = [self.least, *map(min, pools[1:])]
        return Classes(np.array(lows), np.array(rows), np.array(critical), self.step)

    def _pools(self, fewest: int) -> list[list[int]]:
        """Ascending. They fill from the top, where the mistakes lie, and the lowest takes the rest."""
        pools: list[list[int]] = []
        rows, left = fewest, self.rows
        for value in sorted(self.values, reverse=True):
            if not pools or min(rows, left) >= fewest:
                pools.append([])
                rows = 0
            pools[-1].append(value)
            rows, left = rows + self.values[value].rows, left - self.values[value].rows
        return pools[::-1]
