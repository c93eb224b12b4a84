"""What a segmentation job may say."""

import math
from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from calibray.muon.readout import Readout
from calibray.muon.task import MuonModels
from calibray.studies.job_settings import MuonSourceJob
from calibray.training.settings import Settings


class Design(Settings):
    """Cells along z, x and y, and what they cost, in any unit."""

    cells: tuple[PositiveInt, PositiveInt, PositiveInt]
    cost: float | None = Field(default=None, gt=0)

    @property
    def name(self) -> str:
        return "x".join(map(str, self.cells))

    @property
    def channels(self) -> int:
        return math.prod(self.cells)


class SegmentationJob(MuonSourceJob):
    """One model, trained, calibrated and diagnosed for each design.

    Attributes:
        training_seeds: how many times each design is trained.
        resamples: of the paired bootstrap, each of which calibrates every design again.
        range_edges: the energies, in GeV, at which one range of the report ends and the next begins.
    """

    study: Literal["segmentation"]
    designs: list[Design] = Field(min_length=1, max_length=200)
    readout: Readout = Readout()
    models: MuonModels
    training_seeds: int = Field(default=2, ge=2, le=100)
    resamples: int = Field(default=20, ge=10, le=10_000)
    range_edges: list[float] = Field(default=[1000.0, 3000.0], max_length=10)

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """The whole range, then its parts."""
        parts = pairwise([self.bounds[0], *self.range_edges, self.bounds[1]])
        return [self.bounds, *(parts if self.range_edges else ())]

    def continues(self, earlier: dict[str, Any]) -> bool:
        """No design depends on another, so the list may change."""
        return super().continues(earlier | {"designs": self.designs})

    @model_validator(mode="after")
    def _is_comparable(self) -> Self:
        names = [design.name for design in self.designs]
        if len(self.models.names) != 1:
            raise ValueError("models: name exactly one, and set the others to null")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"designs: {repeated[0]} is listed twice")
        if len({design.cost is None for design in self.designs}) > 1:
            raise ValueError("designs: give every design a cost, or none")
        if any(low >= high for low, high in self.ranges):
            raise ValueError("range_edges: must ascend, within the bounds")
        return self
