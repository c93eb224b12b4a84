"""What a segmentation job may say."""

from collections.abc import Iterable
from itertools import pairwise
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from calibray.muon.conditions import OF_CHANNELS, Conditions
from calibray.muon.jobs.given import conditions_of
from calibray.muon.jobs.settings import MuonJob
from calibray.muon.readout import Readout
from calibray.muon.segmentation.designs import OF_READOUT, OF_SOURCE, Design
from calibray.runs.jobs import leaves, listed, read_yaml
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.jobs import MOST_VARIANTS, ComparisonJob
from calibray.training.settings import Settings, TrainingSettings

if TYPE_CHECKING:
    from calibray.studies.findings import Study

SPREAD, REAL_SPREAD_MRAD = "simulation.angle_spread_mrad", 1.0
CHANNELS = "channels"
FINALISTS = "finalists.yaml"


class Scan(Settings):
    """Designs that the job makes up, and screens with one network for all.

    Attributes:
        budget: one or several, in the unit of the cost. Without any, the scan spans the whole range.
        finalists: the best so many within each budget are trained in full.
        variations: also train the chosen design with one thing changed at a time.
        events, training: for the shared network.
        scored_events: on which the designs are screened.
    """

    designs: int = Field(default=300, ge=2, le=5000)
    budget: Annotated[list[PositiveFloat], BeforeValidator(listed)] = Field(default=[], max_length=10)
    finalists: int = Field(default=2, ge=1, le=10)
    variations: bool = True
    events: int = Field(default=100_000, ge=500, le=10_000_000)
    training: TrainingSettings = TrainingSettings(epochs=4, batch_size=256, learning_rate=0.005, workers=1)
    scored_events: int = Field(default=10_000, ge=500, le=200_000)


class SegmentationJob(ComparisonJob, MuonJob):
    """A comparison of designs, with one model.

    Attributes:
        cost: a formula, for the designs that state none.
        range_edges: the energies, in GeV, at which one range of the report ends and the next begins.
    """

    study_class = "calibray.muon.segmentation.study:SegmentationStudy"
    learning_keys = (*MuonJob.learning_keys, "designs", "cost", "scan")

    study: Literal["segmentation"]
    designs: list[Design] = Field(default=[], max_length=MOST_VARIANTS)
    scan: Scan | None = None
    cost: str = Field(default=CHANNELS, min_length=1, max_length=1000)
    readout: Readout = Readout()
    range_edges: list[float] = Field(default=[1000.0, 3000.0], max_length=10)

    @property
    def variant_values(self) -> dict[str, dict[str, Any]]:
        return {
            design.label: {"designs": [design.model_dump(exclude={"cost"})]} | self.source_of(design)
            for design in sorted(self.designs, key=lambda design: design.channels)
        }

    def source_of(self, design: Design) -> dict[str, Any]:
        """Events that are given are the same for all."""
        return {} if self.data_paths else design.source(self.simulation, self.readout)

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """The whole range, then its parts."""
        parts = pairwise([self.bounds[0], *self.range_edges, self.bounds[1]])
        return [self.bounds, *(parts if self.range_edges else ())]

    def beside(self, designs: Iterable[Design]) -> Self:
        """With a scan's `designs` before those that it lists."""
        named = {design.label: design for design in (*designs, *self.designs)}
        return self.model_copy(update={"designs": list(named.values())})

    def start(self) -> "Study":
        if self.scan is None or self.reuse:
            return super().start()
        scan = resolve_name("calibray.muon.scan.study:ScanStudy")(self)
        return resolve_name("calibray.muon.shifts.study:WithShifts")(scan)

    @property
    def left_open(self) -> dict[str, Any]:
        unstated = {"angle_spread_mrad"} - self.simulation.model_fields_set
        return {"simulation": unstated} if unstated else {}

    def implied(self) -> dict[str, Any]:
        """A real beam, unless its models or its events are from another."""
        if not self.left_open:
            return {}
        if self.reused_run:
            return _beam_of(read_yaml(Location.of(self.reused_run) / "job.yaml"))
        if self.data_paths:
            return {SPREAD: conditions_of(Dataset.open(*self.data_paths), Conditions()).angle_spread_mrad}
        return {SPREAD: REAL_SPREAD_MRAD}

    def earlier_design(self, earlier: dict[str, Any]) -> dict[str, Any]:
        return super().earlier_design(earlier) | _beam_of(earlier)

    def continues(self, earlier: dict[str, Any]) -> bool:
        """No design depends on another, so the list may change. So may the costs, unless a scan used them."""
        free = {"designs": self.designs} | ({} if self.scan else {"cost": self.cost})
        if self.scan and earlier.get("scan"):
            free["scan"] = earlier["scan"] | self.scan.model_dump(include={"finalists", "variations"})
        return super().continues(earlier | free)

    @model_validator(mode="after")
    def _is_comparable(self) -> Self:
        names = [design.label.casefold() for design in self.designs]
        if not self.designs and not self.scan:
            raise ValueError("designs: list at least one, or ask for a scan")
        if len(self.models.names) != 1:
            raise ValueError("models: name exactly one, and set the others to null")
        if not self.readout.ideal and self.simulation.is_cut:
            raise ValueError(
                "simulation: has noise or a threshold, which `readout` would add a second time; "
                "set them there alone, or set readout.ideal"
            )
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"designs: {repeated[0]} is listed twice")
        if self.scan and (misnamed := [design.name for design in self.designs if design.is_misnamed]):
            raise ValueError(f"designs: {misnamed[0]} is what a scan calls other cells; choose another name")
        stated = {design.cost is not None for design in self.designs} | ({False} if self.scan else set())
        if len(stated) > 1 and self.cost == CHANNELS:
            raise ValueError(
                "designs: give every design a cost, or none, or give the job a formula as `cost`"
            )
        if any(low >= high for low, high in self.ranges):
            raise ValueError("range_edges: must ascend, within the bounds")
        if self.scan and (self.search or not self.models.track):
            raise ValueError("scan: needs the model track, and cannot be part of a search")
        return self

    @model_validator(mode="after")
    def _can_be_simulated(self) -> Self:
        for design in self.designs:
            name, own = f"designs: {design.label}", list(design.stated(OF_SOURCE))
            if not self.models.track and (not design.is_uniform or design.tracker_mrad is not None):
                raise ValueError(f"{name} has unequal cells or a tracker, which only the model track reads")
            if self.readout.ideal and design.stated(OF_READOUT):
                raise ValueError(f"{name} has a readout of its own, but readout.ideal is set")
            if own and self.data_paths:
                raise ValueError(f"{name} has its own {own[0]}, so it needs other events than those given")
            if self.search and self.source_of(design):
                raise ValueError(f"{name} needs events of its own, which a search does not simulate")
            faults = [each for each in self.simulation.imperfections if each in OF_CHANNELS]
            if faults and "simulation.detector.cells" in self.source_of(design):
                raise ValueError(
                    f"{name} is simulated in cells of its own, where simulation.{faults[0]} would mean "
                    "something else; set simulation.detector.cells to a grid that all designs divide"
                )
            if "angle_spread_mrad" in set(own) & set(self.simulation.nuisance):
                raise ValueError(f"{name} fixes angle_spread_mrad, which is a nuisance parameter of the job")
        return self


def _beam_of(job: dict[str, Any]) -> dict[str, Any]:
    """A job.yaml that states none is from a parallel beam."""
    return {SPREAD: dict(leaves(job)).get(SPREAD, 0.0)}
