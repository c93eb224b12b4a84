"""A design: a detector's cells, and whatever else it does not share with the job."""

import math
import re
import zlib
from typing import Any, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from calibray.muon.detector import MAX_CELLS
from calibray.muon.merging import divides
from calibray.muon.readout import Readout
from calibray.muon.sections import Axis, Cells, Section, channel_count, grid_of, layer_count
from calibray.muon.simulation import Simulation
from calibray.studies.jobs import FOLDER_NAME
from calibray.training.settings import Settings

OF_READOUT = {"noise_gev", "gain_spread", "misalignment_mm"}
OF_SOURCE = {"field_tesla", "length_mm", "angle_spread_mrad"}


class Design(Settings):
    """Either `cells` along z, x and y, or `sections` from front to back. What is null is the job's.

    Attributes:
        cost: in any unit.
        tracker_mrad: the resolution of a tracker in front, which measures each muon's angle in x.
    """

    name: str | None = Field(default=None, pattern=f"^{FOLDER_NAME}$")
    cells: tuple[Axis, Axis, Axis] | None = None
    sections: tuple[Section, ...] | None = Field(default=None, min_length=1, max_length=1000)
    cost: float | None = Field(default=None, gt=0)
    noise_gev: float | None = Field(default=None, gt=0)
    gain_spread: float | None = Field(default=None, ge=0, le=0.5)
    misalignment_mm: float | None = Field(default=None, ge=0, le=10)
    field_tesla: float | None = Field(default=None, ge=-50, le=50)
    length_mm: float | None = Field(default=None, gt=0, le=100_000)
    angle_spread_mrad: float | None = Field(default=None, ge=0, le=10)
    tracker_mrad: float | None = Field(default=None, ge=0, le=10)

    @model_validator(mode="after")
    def _has_cells(self) -> Self:
        if (self.cells is None) == (self.sections is None):
            raise ValueError("give either cells or sections")
        if math.prod(self.grid) > MAX_CELLS:
            raise ValueError(f"needs deposits in {list(self.grid)} cells; the limit is {MAX_CELLS:,} in all")
        return self

    @model_serializer(mode="wrap")
    def _stated(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None or key == "cost"}

    @property
    def parts(self) -> tuple[Section, ...]:
        return self.sections or (Section(cells=self.cells),)  # type: ignore[arg-type]

    @property
    def grid(self) -> Cells:
        return grid_of(self.parts)

    @property
    def channels(self) -> int:
        return channel_count(self.parts)

    @property
    def layers(self) -> int:
        return layer_count(self.parts)

    @property
    def is_uniform(self) -> bool:
        return self.channels == math.prod(self.grid)

    @property
    def label(self) -> str:
        """Its name; or its layers and its most cells in x and y, with a digest of whatever else it states.

        >>> Design(cells=(10, 8, 8), cost=3).label, Design(cells=(10, (3, 1, 1, 3), 8)).label[:7]
        ('10x8x8', '10x4x8-')
        """
        if self.name:
            return self.name
        across = (max(part.counts[axis] for part in self.parts) for axis in (1, 2))
        plain = "x".join(map(str, (self.layers, *across)))
        if self.is_uniform and not self.stated(OF_READOUT | OF_SOURCE | {"tracker_mrad"}):
            return plain
        return f"{plain}-{zlib.crc32(self.model_dump_json(exclude={'cost'}).encode()) >> 8:06x}"

    @property
    def is_misnamed(self) -> bool:
        """Whether its name is the label of some other design that has none.

        >>> [Design(name=name, cells=(5, 8, 1)).is_misnamed for name in ("5x8x1", "25X8x1", "5x8x1-quiet")]
        [False, True, False]
        """
        name, own = self.label.lower(), self.model_copy(update={"name": None}).label
        return name != own and bool(re.fullmatch(r"\d+x\d+x\d+(-[0-9a-f]{6})?", name))

    def stated(self, keys: set[str]) -> dict[str, Any]:
        return {key: value for key, value in self if key in keys and value is not None}

    def readout(self, shared: Readout) -> Readout:
        return shared.model_copy(update=self.stated(OF_READOUT))

    def source(self, shared: Simulation, readout: Readout) -> dict[str, Any]:
        """By dotted key, the settings in which the events that it needs differ from the `shared` ones."""
        block, values = shared.detector, dict[str, Any]()
        cells = block.cells if divides(self.grid, block.cells) else self.grid
        cells = fine_enough(cells, block.size_mm[1], self.readout(readout))
        size = self.length_mm or block.size_mm[0], *block.size_mm[1:]
        for key, own in ("cells", cells), ("size_mm", size), ("field_tesla", self.field_tesla):
            if own not in (None, getattr(block, key)):
                values[f"simulation.detector.{key}"] = own
        if self.angle_spread_mrad not in (None, shared.angle_spread_mrad):
            paired = shared.paired_spread_mrad
            values["simulation.angle_spread_mrad"] = self.angle_spread_mrad
            values["simulation.paired_spread_mrad"] = shared.angle_spread_mrad if paired is None else paired
        return values


def fine_enough(cells: Cells, width_mm: float, readout: Readout) -> Cells:
    """Layers move by whole cells, so these are cut until they are at most half as wide as a typical move.

    >>> fine_enough((50, 32, 32), 120, Readout(misalignment_mm=1))
    (50, 256, 32)
    """
    if readout.ideal or not readout.misalignment_mm:
        return cells
    return cells[0], cells[1] * math.ceil(2 * width_mm / cells[1] / readout.misalignment_mm), cells[2]
