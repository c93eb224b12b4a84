"""The calorimeter: a block of one material in a magnetic field, cut into cells."""

from __future__ import annotations

import math
from typing import Annotated

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field, ValidationError, model_validator

from calibray.errors import InputError, first_fault
from calibray.muon.sections import Section, channel_count, grid_of, layer_count, layer_cuts
from calibray.training.settings import Settings

MAX_CELLS = 1 << 26

Count = Annotated[int, Field(ge=1)]
Length = Annotated[float, Field(gt=0, le=100_000)]


class Detector(Settings):
    """A homogeneous calorimeter. The default is that of Kieseler et al. (Eur. Phys. J. C 82, 79).

    Triples are in the order z, x, y. The front face is at z = 0, the block is centred on x = y = 0,
    and the field points along y. A cell's number is (z · nx + x) · ny + y.

    With `sections`, `cells` counts their layers, and a grid of equal cells across each. A channel is then a
    whole number of those, any of which may stand for it in an event.

    >>> Detector().cell_size_mm
    (40.64, 3.75, 3.75)
    """

    cells: tuple[Count, Count, Count] = (50, 32, 32)
    size_mm: tuple[Length, Length, Length] = (2032.0, 120.0, 120.0)
    material: str = Field(default="PbWO4", min_length=1)
    field_tesla: float = Field(default=2.0, ge=-50, le=50)
    sections: tuple[Section, ...] = Field(default=(), exclude_if=lambda sections: not sections)

    @model_validator(mode="after")
    def _is_possible(self) -> Detector:
        if self.cell_count > MAX_CELLS:
            raise ValueError(f"has {self.cell_count:,} cells; the limit is {MAX_CELLS:,}")
        if self.sections and (
            self.cells[0] != layer_count(self.sections)
            or np.mod(self.cells, grid_of(self.sections))[1:].any()
        ):
            raise ValueError("cells: must count the layers of the sections, and hold their walls in x and y")
        return self

    @staticmethod
    def from_schema(schema: pa.Schema, source: str) -> Detector:
        """The geometry that a table's metadata names. No part of it is assumed."""
        text = (schema.metadata or {}).get(b"detector")
        if text is None:
            raise InputError(f"{source}: does not name its detector; `calibray data import` adds it")
        try:
            detector = Detector.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"{source}: detector metadata: {first_fault(error)}") from None
        if missing := sorted(set(Detector.model_fields) - {"sections"} - detector.model_fields_set):
            raise InputError(f"{source}: detector metadata: {missing[0]} is missing")
        return detector

    def metadata(self) -> dict[str, str]:
        return {"detector": self.model_dump_json()}

    def __str__(self) -> str:
        cells = " × ".join(map(str, self.cells))
        if self.sections:
            cells = f"{channel_count(self.sections):,} channels in {len(self.sections)} sections of {cells}"
        size = " × ".join(f"{length:g}" for length in self.size_mm)
        return f"{cells} cells, {size} mm of {self.material}, {self.field_tesla:g} T"

    @property
    def cell_count(self) -> int:
        return math.prod(self.cells)

    @property
    def cell_size_mm(self) -> tuple[float, float, float]:
        z, x, y = (length / count for length, count in zip(self.size_mm, self.cells, strict=True))
        return z, x, y

    @property
    def thickness_mm(self) -> NDArray[np.float64]:
        """Of each layer."""
        if not self.sections:
            return np.full(self.cells[0], self.cell_size_mm[0])
        return self.size_mm[0] * np.diff(np.array(layer_cuts(self.sections), float))

    def centres_mm(self, axis: int) -> NDArray[np.float64]:
        """The cells' centres along z (0), x (1) or y (2).

        >>> Detector(cells=(2, 2, 2)).centres_mm(1)
        array([-30.,  30.])
        """
        if self.sections and axis == 0:
            return np.cumsum(thickness := self.thickness_mm) - thickness / 2
        start = 0.0 if axis == 0 else -self.size_mm[axis] / 2
        return start + (np.arange(self.cells[axis]) + 0.5) * self.cell_size_mm[axis]
