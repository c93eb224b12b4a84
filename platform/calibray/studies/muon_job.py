"""The muon job: Algorithm 1 on calorimeter events."""

import zlib
from functools import cache, partial

from calibray.cluster.pool import ActorPool
from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.files import detector_of, read_events
from calibray.muon.task import MuonTask
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.algorithm import run_algorithm
from calibray.studies.job_settings import MuonJob, MuonSourceJob
from calibray.studies.muon_report import muon_report
from calibray.studies.simulation import simulate
from calibray.studies.sources import Source, Sources
from calibray.studies.study import Findings


class MuonStudy:
    def __init__(self, job: MuonJob) -> None:
        self.sources, detector = muon_sources(job)
        self.problem = MuonTask(detector=detector, bounds=job.bounds, models=job.models)

    def run(self, run: Run) -> Findings:
        outcome = run_algorithm(run, self.problem, self.sources)
        shown = (self.sources.calibration or self.sources.usual).open(run)
        return Findings(
            outcome.metrics(),
            outcome.table(),
            muon_report(outcome, next(read_events(shown, columns=["cell", "deposit", "energy"]))),
        )


def muon_sources(job: MuonSourceJob) -> tuple[Sources, Detector]:
    """A job's sources, and the one detector that they are all from."""
    given = [*job.data.path, *job.calibration.path]
    detector = detector_of(Dataset.open(*given)) if given else job.simulation.detector
    if job.data.path:
        usual = Source.at(job.data.path)
    else:
        if detector != job.simulation.detector and not job.reuse:
            raise InputError(
                f"{given[0]}: is from another detector ({detector}) than the job's simulation.detector "
                f"({job.simulation.detector})"
            )
        job.simulation.check()
        usual = Source("simulation.events", job.simulation.events, cache(partial(_simulated, job)))
    return Sources(job, usual, Source.at(job.calibration.path) if job.calibration.path else None), detector


def _simulated(job: MuonSourceJob, run: Run) -> Dataset:
    # A job must not train on the events that `data simulate` gives for a small seed: users test on those.
    seed = (job.seed << 32) + zlib.crc32(f"job {job.simulation.seed}".encode())
    simulation = job.simulation.model_copy(update={"seed": seed})

    def work(_: Location, advance: Advance) -> Done:
        with ActorPool() as pool:
            simulate(simulation, run.folder / "data", partial(pool.map, progress=advance))
        return Done()

    run.stage("simulate", Done, work)
    return Dataset.open(run.folder / "data")
