"""Check the columns of a table of events, and turn them into flat arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.muon.detector import Detector

DIRECTION = "direction_mrad"
OPTIONAL = {
    "energy": np.float32,
    "x": np.float32,
    "y": np.float32,
    "charge": np.int8,
    "angle_x_mrad": np.float32,
    "angle_y_mrad": np.float32,
    DIRECTION: np.float32,
}
"""The columns beside the hits, with their types in files. A tracker measures the last; the rest are truth."""

MAX_DEPOSIT_GEV = 1e9
"""Far above any real deposit, and low enough that sums and moments stay finite in single precision."""


@dataclass(frozen=True)
class EventColumns:
    """A table, and how many rows come before it in which file. Messages count rows from 1."""

    table: pa.Table
    source: str
    first_row: int

    def cells(
        self, detector: Detector, ascending: bool = True
    ) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
        """Each event's offset, and the cells."""
        offsets, cell = self.lists("cell", whole=True)
        if len(cell) and (cell.min() < 0 or cell.max() >= detector.cell_count):
            hit = np.argmax((cell < 0) | (cell >= detector.cell_count))
            cause = (
                f"cell {cell[hit]} is outside the detector, whose cells are 0 to {detector.cell_count - 1}"
            )
            raise self.refusal(row_of(hit, offsets), cause)
        disorder = np.zeros(len(cell) + 1, bool)
        np.less_equal(cell[1:], cell[:-1], out=disorder[1:-1])
        disorder[offsets] = False
        if ascending and disorder.any():
            hit = np.argmax(disorder)
            cause = (
                "is repeated" if cell[hit] == cell[hit - 1] else f"follows {cell[hit - 1]}: cells must ascend"
            )
            raise self.refusal(row_of(hit, offsets), f"cell {cell[hit]} {cause}")
        return offsets, cell.astype(np.int32, copy=False)

    def deposits(
        self, offsets: NDArray[np.int64], cell: NDArray[Any], unit: float = 1.0
    ) -> NDArray[np.float32]:
        """One deposit for each of these cells, from a column whose unit is so many GeV."""
        own_offsets, deposit = self.lists("deposit")
        if not np.array_equal(offsets, own_offsets):
            row = int(np.argmax(offsets != own_offsets)) - 1
            cause = f"has {np.diff(offsets)[row]} cells but {np.diff(own_offsets)[row]} deposits"
            raise self.refusal(row, cause)
        return self.in_gev(deposit, offsets, cell, unit)

    def in_gev(
        self, deposit: NDArray[Any], offsets: NDArray[np.int64], cell: NDArray[Any], unit: float
    ) -> NDArray[np.float32]:
        if unit != 1:
            deposit = deposit * np.float64(unit)
        # A NaN makes both comparisons false.
        if len(deposit) and not (deposit.min() >= 0 and float(deposit.max()) <= MAX_DEPOSIT_GEV):
            hit = np.argmin((deposit >= 0) & (deposit.astype(float) <= MAX_DEPOSIT_GEV))
            value = float(deposit[hit])
            cause = (
                "NaN" if np.isnan(value) else f"{'negative' if value < 0 else 'too large'} ({value:g} GeV)"
            )
            raise self.refusal(row_of(hit, offsets), f"the deposit in cell {cell[hit]} is {cause}")
        return deposit.astype(np.float32, copy=False)

    def truth(self, name: str) -> NDArray[Any] | None:
        """A column of simulation truth, or None if it is null throughout."""
        values, column = self.numbers(name), self._column(name)
        if column.null_count == len(column) > 0:
            return None
        self._refuse_nulls(name, column)
        return values.astype(np.int8) if name == "charge" else values

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column of simulation truth, with NaN for its nulls."""
        column = self._column(name)
        if not (_is_number(column.type) or pa.types.is_null(column.type)):
            raise InputError(f"{self.source}: column {name} must hold numbers, not {column.type}")
        values = column.cast(pa.float64(), safe=False).to_numpy().copy()
        wrong, expected = ~(np.abs(values) <= np.finfo(np.float32).max), "finite"
        if name == "charge":
            wrong, expected = np.abs(values) != 1, "+1 or -1"
        elif name == "energy":
            wrong, expected = wrong | (values <= 0), "finite and positive"
        wrong &= column.is_valid().to_numpy()
        if wrong.any():
            row = int(np.argmax(wrong))
            raise self.refusal(row, f"{name} is {values[row]:g}; it must be {expected}")
        return values

    def lists(self, name: str, whole: bool = False) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The offsets and the flat values of a column of lists of numbers."""
        column = self._column(name)
        kind = column.type
        is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
        is_right = pa.types.is_integer if whole else _is_number
        values = pc.list_flatten(column) if is_list else None
        # Writers infer no type for lists that are all empty.
        if values is None or (len(values) and not is_right(values.type)):
            expected = "integers" if whole else "numbers"
            raise InputError(f"{self.source}: column {name} must hold lists of {expected}, not {kind}")
        self._refuse_nulls(name, column)
        offsets = np.zeros(len(column) + 1, np.int64)
        np.cumsum(pc.list_value_length(column).to_numpy(), out=offsets[1:])
        if values.null_count:
            hit = pc.index(values.is_null(), True).as_py()
            raise self.refusal(row_of(hit, offsets), f"{name} holds a null")
        return offsets, values.to_numpy() if len(values) else np.empty(0, np.int32)

    def refusal(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.source}: row {self.first_row + row + 1}: {cause}")

    def _column(self, name: str) -> pa.ChunkedArray:
        count = self.table.column_names.count(name)
        if count != 1:
            others = ", ".join(self.table.column_names) or "none"
            raise InputError(
                f"{self.source}: has {count or 'no'} column{'s' * bool(count)} {name} (it has {others})"
            )
        return self.table[name]

    def _refuse_nulls(self, name: str, column: pa.ChunkedArray) -> None:
        if column.null_count:
            raise self.refusal(pc.index(column.is_null(), True).as_py(), f"{name} is null")


def row_of(hit: int | np.integer, offsets: NDArray[np.int64]) -> int:
    return int(np.searchsorted(offsets, hit, side="right")) - 1


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)
