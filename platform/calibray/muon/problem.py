"""Muon energy from a calorimeter, as a job names it: `problem: muons`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from calibray.errors import InputError
from calibray.muon.jobs.settings import MuonJob
from calibray.muon.segmentation.settings import SegmentationJob
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.pipeline.problems import ProblemDefinition
from calibray.pipeline.saved.folders import PredictorRecord, described
from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location

if TYPE_CHECKING:
    from calibray.pipeline.setups import Setup
    from calibray.pipeline.sources import ForwardModel


class MuonProblem(ProblemDefinition):
    def job_class(self, content: Mapping[str, Any]) -> type[MuonJob]:
        has_designs = content.get("study") == "segmentation" or {"designs", "scan"} & set(content)
        return SegmentationJob if has_designs else MuonJob

    def setup(self, job: MuonJob) -> "Setup":
        from calibray.muon.jobs.setup import MuonSetup
        from calibray.muon.segmentation.setup import SegmentationSetup

        if isinstance(job, SegmentationJob):
            return SegmentationSetup(job, self.stored_task)
        return MuonSetup(job, self.stored_task)

    def stored_task(self, record: PredictorRecord, folder: Location) -> MuonTask:
        return described(MuonTask, record, folder)

    def forward_model(self, record: PredictorRecord, folder: Location) -> "ForwardModel":
        from calibray.muon.jobs.forward import MuonForwardModel

        if record.simulation is None:
            raise InputError(f"{folder}: does not say how to simulate its events: test it on a table instead")
        return MuonForwardModel(JobFile("", str(folder), record.simulation).as_job(Simulation))


problem = MuonProblem()
