"""The events of a job on muons: simulated for it, or given."""

from dataclasses import replace
from functools import partial

from calibray.errors import InputError
from calibray.inference.nuisance.space import JointSpace
from calibray.muon.files import detector_of
from calibray.muon.jobs.campaign import simulate
from calibray.muon.jobs.forward import MuonForwardModel
from calibray.muon.jobs.settings import MuonJob
from calibray.muon.task import MuonTask
from calibray.pipeline.rounds.design import Design
from calibray.pipeline.setups import CalibratingSetup, StoredTask
from calibray.pipeline.sources import Source, stream_seed
from calibray.pipeline.tasks import Task
from calibray.storage.datasets import Dataset


class MuonSetup(CalibratingSetup[MuonJob]):
    """All of a job's sources are from one `detector`."""

    def __init__(self, job: MuonJob, stored_task: StoredTask) -> None:
        given = job.data_paths
        self.detector = detector_of(Dataset.open(*given)) if given else job.simulation.detector
        self.job, design = job, None
        if job.data.path:
            source = Source.at(job.data.path)
        else:
            if self.detector != job.simulation.detector and not job.reuse:
                raise InputError(
                    f"{given[0]}: is from another detector ({self.detector}) than the job's "
                    f"simulation.detector ({job.simulation.detector})"
                )
            job.simulation.check()
            space, label = JointSpace.of([*self.task.parameters, *self.task.nuisance]), "simulation.events"
            seed = stream_seed(job.seed, f"job {job.simulation.seed}")
            simulation = job.simulation.model_copy(update={"seed": seed})
            design = Design.of(job, space, MuonForwardModel(job.simulation), simulation.events, label)
            if job.calibration.cheap_rows is None and not self._is_cheap:
                design = replace(design, budget=replace(design.budget, cheap=0))
            campaign = partial(simulate, simulation.model_copy(update={"events": design.budget.source}))
            source = Source.simulated(label, design.budget.source, "simulate", "data", campaign)
        calibration = Source.at(job.calibration.path) if job.calibration.path else None
        super().__init__(job, source, calibration, stored_task, design)

    @property
    def _is_cheap(self) -> bool:
        """Whether the job's simulator is a quick likeness of its data."""
        return self.job.simulation.engine == "fast" and self.job.simulation.detector == self.detector

    @property
    def task(self) -> Task:
        return MuonTask(detector=self.detector, bounds=self.job.bounds, models=self.job.models)
