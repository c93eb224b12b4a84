"""What a segmentation job may say."""

import math
from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from calibray.muon.jobs.settings import MuonJob
from calibray.muon.readout import Readout
from calibray.studies.jobs import MOST_VARIANTS, ComparisonJob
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


class SegmentationJob(ComparisonJob, MuonJob):
    """A comparison of designs, with one model.

    Attributes:
        range_edges: the energies, in GeV, at which one range of the report ends and the next begins.
    """

    study_class = "calibray.muon.segmentation.report:SegmentationStudy"
    learning_keys = (*MuonJob.learning_keys, "designs")

    study: Literal["segmentation"]
    designs: list[Design] = Field(min_length=1, max_length=MOST_VARIANTS)
    readout: Readout = Readout()
    range_edges: list[float] = Field(default=[1000.0, 3000.0], max_length=10)

    @property
    def variant_values(self) -> dict[str, dict[str, Any]]:
        designs = sorted(self.designs, key=lambda design: design.channels)
        return {design.name: {"designs": [{"cells": design.cells}]} for design in designs}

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
        if not self.readout.ideal and self.simulation.is_cut:
            raise ValueError(
                "simulation: has noise or a threshold, which `readout` would add a second time; "
                "set them there alone, or set readout.ideal"
            )
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"designs: {repeated[0]} is listed twice")
        if len({design.cost is None for design in self.designs}) > 1:
            raise ValueError("designs: give every design a cost, or none")
        if any(low >= high for low, high in self.ranges):
            raise ValueError("range_edges: must ascend, within the bounds")
        return self
