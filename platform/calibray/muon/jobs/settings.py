"""What a job on muons may say."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

from pydantic import model_validator

from calibray.muon.jobs.models import MuonModels
from calibray.muon.simulation import Simulation
from calibray.pipeline.jobs import CalibratingJob
from calibray.studies.jobs import ComparisonJob, StudyJob

if TYPE_CHECKING:
    from calibray.studies.findings import Study

# They take about 2 GB.
MOST_EVENTS_KEPT = 200_000


class MuonJob(CalibratingJob, StudyJob):
    """A job on muons.

    Attributes:
        simulation: the built-in source. Its seed is combined with the job's.
        bounds: of the energy, in GeV.
        keep_raw: store the simulated events, though they are too many for that by default.
    """

    study_class = "calibray.muon.jobs.report:MuonStudy"
    task_keys = ("bounds",)

    simulation: Simulation = Simulation(events=20_000)
    bounds: tuple[float, float] = (50.0, 8000.0)
    models: MuonModels
    keep_raw: bool = False

    @property
    def keeps_events(self) -> bool:
        """Geant4's are dear, and a search or a comparison may read its events many times."""
        is_single = not (self.search or isinstance(self, ComparisonJob))
        is_bulky = self.simulation.engine == "fast" and self.simulation.events > MOST_EVENTS_KEPT
        return self.keep_raw or not (is_single and is_bulky)

    def start(self) -> "Study":
        """A search ends by starting its winner's job."""
        study = super().start()
        return study if self.search else resolve_name("calibray.muon.shifts.study:WithShifts")(study)

    @property
    def needs_installed_simulator(self) -> bool:
        return self.simulation.engine == "geant4"

    @model_validator(mode="after")
    def _bounds_hold_the_source(self) -> Self:
        low, high = self.simulation.energy_gev
        if not self.bounds[0] < self.bounds[1]:
            raise ValueError("bounds: the lower one comes first")
        if not self.data.path and not self.bounds[0] <= low <= high <= self.bounds[1]:
            raise ValueError(f"simulation.energy_gev: reaches outside the bounds, {list(self.bounds)}")
        return self
