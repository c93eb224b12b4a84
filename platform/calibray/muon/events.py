"""Calorimeter events, sparse and flat: all their non-empty cells in two arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.muon.columns import OPTIONAL, EventColumns
from calibray.muon.detector import Detector


@dataclass(frozen=True)
class Deposits:
    """One event's non-empty cells, ascending, and the energy in each, in GeV."""

    cell: NDArray[np.int32]
    deposit: NDArray[np.float32]


@dataclass(frozen=True)
class Events:
    """A batch of events. Event i holds `cell[offsets[i]:offsets[i + 1]]`, and `offsets[0]` is 0.

    Attributes:
        deposit: GeV, one per cell.
        energy: the true energy in GeV; absent in data to be measured.
        x, y, charge: the entry point in mm and ±1, which only a simulation knows.
        angle_x_mrad, angle_y_mrad: likewise the muon's direction, where the beam is not parallel to z.
        direction_mrad: its angle in x as a tracker measured it.
    """

    detector: Detector
    offsets: NDArray[np.int64]
    cell: NDArray[np.int32]
    deposit: NDArray[np.float32]
    energy: NDArray[np.float64] | None = None
    x: NDArray[np.float64] | None = None
    y: NDArray[np.float64] | None = None
    charge: NDArray[np.int8] | None = None
    angle_x_mrad: NDArray[np.float64] | None = None
    angle_y_mrad: NDArray[np.float64] | None = None
    direction_mrad: NDArray[np.float64] | None = None

    @staticmethod
    def from_table(table: pa.Table, detector: Detector, source: str, first_row: int = 0) -> Events:
        """Check a table's rows. `first_row` rows come before them in `source`, which messages name."""
        columns = EventColumns(table, source, first_row)
        offsets, cell = columns.cells(detector)
        deposit = columns.deposits(offsets, cell)
        truth: dict[str, Any] = {name: columns.truth(name) for name in OPTIONAL if name in table.column_names}
        return Events(detector, offsets, cell, deposit, **truth)

    @staticmethod
    def from_deposits(events: Sequence[Deposits], detector: Detector) -> Events:
        offsets = np.cumsum([0, *(len(event.cell) for event in events)], dtype=np.int64)
        cell = np.concatenate([np.empty(0, np.int32), *(event.cell for event in events)], dtype=np.int32)
        deposit = np.concatenate([np.empty(0, np.float32), *(e.deposit for e in events)], dtype=np.float32)
        return Events(detector, offsets, cell, deposit)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Deposits:
        index = range(len(self))[index]
        hits = slice(self.offsets[index], self.offsets[index + 1])
        return Deposits(self.cell[hits], self.deposit[hits])

    @property
    def truth(self) -> dict[str, Any]:
        """Those of the optional columns that are known."""
        return {name: getattr(self, name) for name in OPTIONAL if getattr(self, name) is not None}

    def take(self, rows: Sequence[int] | NDArray[np.integer]) -> Events:
        """These events, in this order."""
        chosen = Events.from_deposits([self[int(row)] for row in rows], self.detector)
        return replace(chosen, **{name: values[np.asarray(rows, int)] for name, values in self.truth.items()})

    def event_of_hit(self) -> NDArray[np.int64]:
        """For each entry of `cell` and `deposit`, the event that it belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def total(self) -> NDArray[np.floating]:
        """The energy that each event deposited."""
        return np.array([self[index].deposit.sum(dtype=np.float64) for index in range(len(self))])

    def to_table(self, simulator: str | None = None) -> pa.Table:
        """The events in the stored layout, with the detector and the simulator's name in the metadata."""
        columns = {name: values.astype(OPTIONAL[name]) for name, values in self.truth.items()}
        offsets = pa.array(self.offsets, pa.int32())
        narrowest = np.uint16 if self.detector.cell_count <= 1 << 16 else np.int32
        columns["cell"] = pa.ListArray.from_arrays(offsets, self.cell.astype(narrowest, copy=False))
        columns["deposit"] = pa.ListArray.from_arrays(offsets, self.deposit)
        return pa.table(
            columns, metadata=self.detector.metadata() | ({"simulator": simulator} if simulator else {})
        )
