"""Hodge numbers of Calabi-Yau manifolds, as a job names them: `problem: cicy`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from calibray.cicy.learning.settings import HodgeJob
from calibray.cicy.task import CicyTask
from calibray.pipeline.problems import ProblemDefinition
from calibray.pipeline.saved.folders import PredictorRecord, described, read_predictor
from calibray.storage.locations import Location

if TYPE_CHECKING:
    from calibray.cicy.learning.prediction import HodgeModel
    from calibray.cicy.learning.setup import HodgeSetup


class CicyProblem(ProblemDefinition):
    def job_class(self, content: Mapping[str, Any]) -> type[HodgeJob]:
        return HodgeJob

    def setup(self, job: HodgeJob) -> "HodgeSetup":
        from calibray.cicy.learning.setup import HodgeSetup

        return HodgeSetup(job)

    def stored_task(self, record: PredictorRecord, folder: Location) -> CicyTask:
        return described(CicyTask, record, folder)

    def stored_model(self, record: PredictorRecord, folder: Location) -> "HodgeModel":
        from calibray.cicy.learning.prediction import HodgeModel
        from calibray.cicy.sets.calibration import HodgeCalibration

        task = self.stored_task(record, folder)
        predictor = read_predictor(task, record.model, folder).on(None)
        return HodgeModel(folder, record, task, predictor, HodgeCalibration.read(folder))


problem = CicyProblem()
