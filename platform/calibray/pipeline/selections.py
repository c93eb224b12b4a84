"""The rows of one experiment: all that were dealt to each role, or a selection from one encoded data set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from calibray.pipeline.inputs import QUICK_TO_READ, ChosenRows, Inputs, Origin, input_column
from calibray.pipeline.splits import Role
from calibray.storage.columns import to_array
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

GROUP_ROWS = 1000
# A row group is read through its file's footer, which must therefore stay short.
FILE_ROWS = 32 * GROUP_ROWS


class Split(Protocol):
    """Encoded rows by their role. `Inputs` is one, and so is a `Selection`."""

    @property
    def origins(self) -> Mapping[str, Origin]: ...

    @property
    def held_out(self) -> list[Role]:
        """The roles that it has beside T."""

    def training_set(self, model: str, folder: Location) -> Inputs:
        """The training and validation rows alone. They are written to the folder if need be."""

    def chunks(self, role: Role) -> list[ChosenRows]: ...

    def carried(self, role: Role) -> list[str]:
        """The columns that go with the predictions."""

    def theta(self, role: Role) -> NDArray[np.float64]: ...


@dataclass(frozen=True)
class Selection:
    """Rows by their `positions` in a data set, which many splits can then share. Held-out ones ascend."""

    encoded: Dataset
    origins: Mapping[str, Origin]
    positions: Mapping[Role, NDArray[np.int64]]

    @property
    def held_out(self) -> list[Role]:
        return [role for role in self.positions if role > Role.VALIDATION]

    def training_set(self, model: str, folder: Location) -> Inputs:
        table, roles = (
            self.encoded.read([input_column(model), "theta"]).combine_chunks(),
            (Role.TRAIN, Role.VALIDATION),
        )
        for role in roles:
            for start in range(0, len(rows := self.positions[role]), FILE_ROWS):
                with (folder / f"{role}/part-{start:09d}.parquet").staged() as path:
                    pq.write_table(
                        table.take(rows[start : start + FILE_ROWS]), path, GROUP_ROWS, **QUICK_TO_READ
                    )
        return Inputs({role: Dataset.open(folder / str(role)) for role in roles}, {})

    def chunks(self, role: Role) -> list[ChosenRows]:
        is_chosen = np.full(self.encoded.rows, False)
        is_chosen[self.positions[role]] = True
        chunks = self.encoded.chunks(FILE_ROWS)
        masks = np.split(is_chosen, np.cumsum([chunk.rows for chunk in chunks[:-1]], dtype=np.int64))
        return [(chunk, mask) for chunk, mask in zip(chunks, masks, strict=True) if mask.any()]

    def carried(self, role: Role) -> list[str]:
        return ["theta"]

    def theta(self, role: Role) -> NDArray[np.float64]:
        return to_array(self.encoded.read(["theta"])["theta"])[self.positions[role]]
