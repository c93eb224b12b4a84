"""The events of a job on muons: simulated for it, or given."""

import zlib
from functools import partial

from calibray.errors import InputError
from calibray.muon.files import detector_of
from calibray.muon.jobs.campaign import simulate
from calibray.muon.jobs.settings import MuonJob
from calibray.muon.task import MuonTask
from calibray.pipeline.setups import CalibratingSetup, StoredTask
from calibray.pipeline.sources import Source
from calibray.pipeline.tasks import Task
from calibray.storage.datasets import Dataset


class MuonSetup(CalibratingSetup[MuonJob]):
    """All of a job's sources are from one `detector`."""

    def __init__(self, job: MuonJob, stored_task: StoredTask) -> None:
        given = job.data_paths
        self.detector = detector_of(Dataset.open(*given)) if given else job.simulation.detector
        if job.data.path:
            source = Source.at(job.data.path)
        else:
            if self.detector != job.simulation.detector and not job.reuse:
                raise InputError(
                    f"{given[0]}: is from another detector ({self.detector}) than the job's "
                    f"simulation.detector ({job.simulation.detector})"
                )
            job.simulation.check()
            # Users test on the events that `data simulate` gives for a small seed, so no job trains on them.
            seed = (job.seed << 32) + zlib.crc32(f"job {job.simulation.seed}".encode())
            campaign = partial(simulate, job.simulation.model_copy(update={"seed": seed}))
            source = Source.simulated(
                "simulation.events", job.simulation.events, "simulate", "data", campaign
            )
        super().__init__(
            job, source, Source.at(job.calibration.path) if job.calibration.path else None, stored_task
        )

    @property
    def task(self) -> Task:
        return MuonTask(detector=self.detector, bounds=self.job.bounds, models=self.job.models)
