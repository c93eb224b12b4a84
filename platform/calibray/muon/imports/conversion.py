"""Turn a batch of foreign rows into events: our names, our units, and ascending non-empty cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from calibray.errors import InputError
from calibray.muon.columns import OPTIONAL, EventColumns
from calibray.muon.conditions import Conditions
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.imports.layout import GEV, MM, Layout
from calibray.storage.tables import beside

HIGHEST_ENERGY_GEV = 1e5
HIGHEST_LOSS_GEV_PER_MM = 0.5
"""An 8 TeV muon typically loses a tenth of this in lead tungstate; in MeV, the slowest one loses twice it."""


@dataclass(frozen=True)
class Conversion:
    layout: Layout
    detector: Detector
    source: str

    def convert_all(
        self, tables: Iterable[pa.Table], simulator: str, conditions: Conditions | None = None
    ) -> Iterator[pa.Table]:
        """The stored form of a file's batches. Their other scalar columns pass through."""
        metadata, first_row = self.detector.metadata() | {"simulator": simulator}, 0
        metadata |= conditions.metadata() if conditions else {}
        for table in tables:
            yield self._convert(table, first_row).replace_schema_metadata(metadata)
            first_row += len(table)

    def _convert(self, table: pa.Table, first_row: int) -> pa.Table:
        roles = self.layout.roles(table.column_names, self.source)
        ours = EventColumns(
            table.select(list(roles)).rename_columns(list(roles.values())), self.source, first_row
        )
        events = self._hits(ours)
        columns = {name: self._truth(ours, name) for name in OPTIONAL if name in roles.values()}
        if first_row == 0 and len(events):
            self._check_units(events, columns.get("energy"))
        hits = events.to_table()
        columns |= {name: hits[name] for name in hits.column_names}
        others = table.select([name for name in table.column_names if name not in roles])
        return beside(others, pa.table(columns))

    def _hits(self, columns: EventColumns) -> Events:
        count = self.detector.cell_count
        cell: NDArray[np.integer]
        if "cell" in columns.table.column_names:
            offsets, cell = columns.cells(self.detector, ascending=False)
            deposit = columns.deposits(offsets, cell, GEV[self.layout.unit or "GeV"])
        else:
            offsets, cell, deposit = self._non_empty(columns)
        if self.layout.axes != "zxy":
            position = np.unravel_index(cell, self.layout.shape(self.detector))
            cell = np.ravel_multi_index(
                [position[self.layout.axes.index(a)] for a in "zxy"], self.detector.cells
            )
        hits = csr_array((deposit, cell, offsets), shape=(len(offsets) - 1, count), copy=True)
        hits.sum_duplicates()
        hits.eliminate_zeros()
        return Events(self.detector, hits.indptr.astype(np.int64), hits.indices.astype(np.int32), hits.data)

    def _non_empty(self, columns: EventColumns) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float32]]:
        """Offsets, cells and deposits, from rows that list every cell."""
        count = self.detector.cell_count
        offsets, dense = columns.lists("deposit")
        if (wrong := np.diff(offsets) != count).any():
            row = int(wrong.argmax())
            cause = (
                f"has {np.diff(offsets)[row]} deposits and no column cell, but the detector has {count} cells"
            )
            raise columns.refusal(row, cause)
        hit = np.flatnonzero(dense != 0)
        offsets, cell = np.searchsorted(hit, offsets), hit % count
        return offsets, cell, columns.in_gev(dense[hit], offsets, cell, GEV[self.layout.unit or "GeV"])

    def _truth(self, columns: EventColumns, name: str) -> pa.Array:
        """One column of truth in our units. It stays null where the file withholds it."""
        gev, mm = GEV[self.layout.energy_unit or self.layout.unit or "GeV"], MM[self.layout.length_unit]
        values = columns.numbers(name) * {"energy": gev, "x": mm, "y": mm}.get(name, 1)
        return pa.array(np.nan_to_num(values).astype(OPTIONAL[name]), mask=np.isnan(values))

    def _check_units(self, events: Events, energy: pa.Array | None) -> None:
        """Refuse units that make the typical muon impossible: nothing later would notice them."""
        total = np.median(events.total())
        typical = None if energy is None else pc.approximate_median(energy).as_py()
        if self.layout.unit is None and total > HIGHEST_LOSS_GEV_PER_MM * self.detector.size_mm[0]:
            cause = f"leaves {total:,.0f} GeV"
        elif typical is not None and total > typical:
            cause = f"has {typical:,.4g} GeV but leaves {total:,.4g} GeV"
        elif typical is not None and self.layout.energy_unit is None and typical > HIGHEST_ENERGY_GEV:
            cause = f"has {typical:,.0f} GeV"
        else:
            return
        raise InputError(f"{self.source}: read so, its typical muon {cause}; check --unit and --energy-unit")
