"""What each kind of job may say."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.stored import Method
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonModels
from calibray.runs.jobs import Job, Paths
from calibray.studies.search.settings import Search
from calibray.studies.splits import Split
from calibray.training.settings import Settings, TrainingSettings


class Data(Settings):
    """`path` takes the place of the built-in source."""

    path: Paths = Field(default_factory=list)


class Calibration(Settings):
    """`path` supplies T′ and T″, which leaves all of the usual source to T."""

    path: Paths = Field(default_factory=list)
    method: Method = "adaptive"


class SearchableJob(Job):
    search: Search | None = None

    def continues(self, earlier: dict[str, Any]) -> bool:
        """A search may go on with fewer trials at a time, as one must that has run out of memory."""
        if self.search is not None and isinstance(search := earlier.get("search"), dict):
            earlier = earlier | {"search": search | {"concurrency": self.search.concurrency}}
        return super().continues(earlier)


class CalibratingJob(SearchableJob):
    """A job that runs Algorithm 1 of the WALDO paper.

    Attributes:
        reuse: a finished run whose trained models are calibrated anew, on `calibration.path`.
    """

    level: float = Field(default=DEFAULT_LEVEL, gt=0, lt=1)
    data: Data = Data()
    split: Split = Split()
    calibration: Calibration = Calibration()
    reuse: Paths = Field(default_factory=list, max_length=1)

    @model_validator(mode="after")
    def _reuse_needs_data(self) -> Self:
        if self.reuse and not self.calibration.path:
            raise ValueError("reuse: needs calibration.path, the data to calibrate on")
        return self


class MuonSourceJob(CalibratingJob):
    """A job on muons.

    Attributes:
        simulation: the built-in source. Its seed is combined with the job's.
        bounds: of the energy, in GeV.
    """

    problem: Literal["muons"]
    simulation: Simulation = Simulation(events=20_000)
    bounds: tuple[float, float] = (50.0, 8000.0)

    @model_validator(mode="after")
    def _bounds_hold_the_source(self) -> Self:
        low, high = self.simulation.energy_gev
        if not self.bounds[0] < self.bounds[1]:
            raise ValueError("bounds: the lower one comes first")
        if not self.data.path and not self.bounds[0] <= low <= high <= self.bounds[1]:
            raise ValueError(f"simulation.energy_gev: reaches outside the bounds, {list(self.bounds)}")
        return self


class MuonJob(MuonSourceJob):
    models: MuonModels


class OwnSimulation(Settings):
    rows: int = Field(default=30_000, ge=1, le=1_000_000_000)
    shard_rows: int = Field(default=10_000, ge=1, le=1_000_000)


class OwnJob(CalibratingJob):
    """A job on a user's problem.

    Attributes:
        simulation: how many rows the problem's simulator makes, for T, T′ and T″ together.
        models: which of the problem's models to run; by default all.
        training: of its PyTorch modules.
    """

    simulation: OwnSimulation = OwnSimulation()
    models: list[str] | None = Field(default=None, min_length=1)
    training: TrainingSettings = TrainingSettings()
