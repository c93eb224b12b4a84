"""Algorithm 1 of Masserano et al. (2022), as stages: train on T, calibrate on T′, diagnose on T″."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from calibray.cluster.pool import ActorPool
from calibray.cluster.resources import provide
from calibray.inference.critical_values.precision import Precision
from calibray.inference.neyman import Neyman
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.commits import read_record
from calibray.storage.locations import Location
from calibray.studies.assessment import Assessment, Errors, Predicted
from calibray.studies.inputs import Inputs, simulators_of
from calibray.studies.job_settings import CalibratingJob
from calibray.studies.outcomes import ModelOutcome, Outcome, SetsOutcome
from calibray.studies.predictors import Trained, predict, train
from calibray.studies.saved_models import PredictorRecord, reused_predictor, write_model
from calibray.studies.sources import Sources
from calibray.studies.splits import Role
from calibray.training.predictions import Predictor
from calibray.training.problems import Problem
from calibray.training.regressors.learners import RegressionLearner


def run_algorithm(run: Run, problem: Problem, sources: Sources) -> Outcome:
    job = sources.job
    reused = {name: _reused(job, problem, name) for name in problem.model_names} if job.reuse else {}
    for name in problem.model_names:
        learner = problem.model(name).learner
        if not isinstance(learner, RegressionLearner) and not reused and not run.is_done(f"train-{name}"):
            provide(learner.settings)
    inputs = sources.prepare(run, problem)
    fitted = {}
    for name in problem.model_names:
        predictor, trained = reused.get(name) or train(run, name, problem.model(name), inputs, job.seed)
        predicted = Predicted(predict(run, name, predictor, inputs), problem.parameters, job)
        fitted[name] = Fitted(name, problem, inputs, predictor, trained, predicted)
    with ActorPool() as pool:
        models = {name: each.judge(run, pool) for name, each in fitted.items()}
    return Outcome(job, problem.parameters, inputs.origins, models)


@dataclass(frozen=True)
class Fitted:
    """A trained model, with its predictions. A user's estimator that was not stored has no `predictor`."""

    name: str
    problem: Problem
    inputs: Inputs
    predictor: Predictor | None
    trained: Trained
    predicted: Predicted

    def judge(self, run: Run, pool: ActorPool) -> ModelOutcome:
        statistics: Mapping[str, Statistic | None] = {
            "waldo": WaldoRoot(),
            "posterior": self.predictor.posterior if self.predictor else None,
        }
        sets = {
            kind: self._sets(run, pool, kind, each) for kind, each in statistics.items() if each is not None
        }
        errors = run.stage(
            f"intervals-{self.name}",
            Errors,
            lambda _, advance: self.predicted.errors(partial(pool.map, progress=advance)),
        )
        return ModelOutcome(self.trained.epochs, errors, sets)

    def _sets(self, run: Run, pool: ActorPool, kind: str, statistic: Statistic) -> SetsOutcome:
        name = self.name if kind == "waldo" else f"{self.name}-{kind}"
        model = run.folder / "models" / name

        def calibrate(_: Location, advance: Advance) -> Precision:
            mapper = partial(pool.map, progress=advance)
            neyman = self.predicted.calibrate(statistic, mapper)
            simulators = simulators_of(self.inputs.origins, Role.CALIBRATION)
            record = PredictorRecord.of(self.predicted.job.problem, self.problem, self.name, simulators)
            write_model(model, neyman, record, self.predictor)
            return self.predicted.precision(neyman, mapper)

        def diagnose(_: Location, advance: Advance) -> Assessment:
            # The model is read back, so the sets that are judged are those that users will get.
            return self.predicted.assess(Neyman.load(model), partial(pool.map, progress=advance))

        precision = run.stage(f"calibrate-{name}", Precision, calibrate)
        return SetsOutcome(precision, run.stage(f"diagnose-{name}", Assessment, diagnose))


def _reused(job: CalibratingJob, problem: Problem, name: str) -> tuple[Predictor, Trained]:
    earlier = Location.of(job.reuse[0])
    predictor = reused_predictor(job.problem, problem, name, earlier / "models" / name)
    return predictor, read_record(Trained, earlier / "stages" / f"train-{name}" / "record.json")
