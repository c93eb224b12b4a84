"""Algorithm 1 of Masserano et al. (2022), as stages: train on T, calibrate on T′, diagnose on T″."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import pyarrow.parquet as pq
from pydantic import BaseModel

from calibray.cluster.executor import whole_cluster
from calibray.cluster.pool import ActorPool
from calibray.inference.critical_values.precision import Precision
from calibray.inference.neyman import Neyman
from calibray.pipeline.assessment import Assessment, Errors, Predicted, model_folder
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.jobs import CalibratingJob
from calibray.pipeline.problems import find_problem
from calibray.pipeline.replays import watch_predictions, watch_training
from calibray.pipeline.saved.folders import read_predictor
from calibray.pipeline.saved.of_experiment import saved_model
from calibray.pipeline.setups import CalibratingSetup
from calibray.reports.page import Report
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.commits import read_record
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.findings import Findings
from calibray.studies.single.outcomes import ModelOutcome, Outcome, SetsOutcome
from calibray.studies.single.report import job_report
from calibray.studies.single.sets_report import sets_section
from calibray.training.history import Epoch
from calibray.training.predictions import Predictor


class Trained(BaseModel):
    """A network's learning curve; nothing for other models."""

    epochs: list[Epoch] = []


class SingleStudy:
    def __init__(self, job: CalibratingJob) -> None:
        self.job, self.setup = job, cast(CalibratingSetup, find_problem(job.problem).setup(job))

    def run(self, run: Run) -> Findings:
        setup, names = self.setup, self.setup.task.model_names
        for name in names:
            if not run.is_done(setup.training_stage(name)):
                setup.provide(name)
        inputs = setup.prepare(run)
        experiments = [setup.experiment(run, name, inputs) for name in names]
        fitted = [_fitted(run, each) for each in experiments]
        with ActorPool() as pool:
            models = {name: each.judge(run, pool) for name, each in zip(names, fitted, strict=True)}
        outcome = Outcome(self.job, setup.task.parameters, inputs.origins, models)
        saved = {
            model_folder(each.experiment.name, kind): partial(
                saved_model, each.experiment, each.predictor, kind
            )
            for each in fitted
            for kind in each.predicted.statistics
        }
        return Findings(
            outcome.metrics(), outcome.table(), self.report(run, outcome), outcome.figures(), saved
        )

    def report(self, run: Run, outcome: Outcome) -> Report:
        return job_report(f"Confidence sets for {self.job.problem}", outcome, [sets_section(outcome)])


@dataclass(frozen=True)
class Fitted:
    """A trained model, with its predictions. A user's estimator that was not stored has no `predictor`."""

    experiment: Experiment
    predictor: Predictor | None
    trained: Trained
    predicted: Predicted

    def judge(self, run: Run, pool: ActorPool) -> ModelOutcome:
        sets = {kind: self._sets(run, pool, kind) for kind in self.predicted.statistics}
        errors = run.stage(
            f"intervals-{self.experiment.name}",
            Errors,
            lambda _, advance: self.predicted.errors(partial(pool.map, progress=advance)),
            is_current=lambda found: found.intervals.diagnosis.level == self.predicted.level,
        )
        return ModelOutcome(self.trained.epochs, errors, sets)

    def _sets(self, run: Run, pool: ActorPool, kind: str) -> SetsOutcome:
        name, level = model_folder(self.experiment.name, kind), self.predicted.level
        is_saved = run.is_done(f"calibrate-{name}")

        def calibrate(_: Location, advance: Advance) -> Precision:
            mapper = partial(pool.map, progress=advance)
            # Only the level is new, and this method's calibration serves them all.
            if (
                is_saved
                and (neyman := Neyman.load(self.experiment.folder(kind))).settings.method == "adaptive"
            ):
                return self.predicted.precision(neyman, mapper)
            neyman = self.predicted.calibrate(kind, mapper)
            self.experiment.save(self.predictor, kind, neyman)
            return self.predicted.precision(neyman, mapper)

        def diagnose(_: Location, advance: Advance) -> Assessment:
            return self.experiment.assess(self.predicted, kind, partial(pool.map, progress=advance))

        return SetsOutcome(
            run.stage(f"calibrate-{name}", Precision, calibrate, is_current=lambda it: it.level == level),
            run.stage(
                f"diagnose-{name}", Assessment, diagnose, is_current=lambda it: it.diagnosis.level == level
            ),
        )


def after_training(name: str) -> list[str]:
    """The folders of a run that depend on a trained model's predictions."""
    folders = "stages/predict-", "stages/intervals-", "stages/calibrate-", "stages/diagnose-", "models/"
    return [folder + model_folder(name, kind) for folder in folders for kind in ("waldo", "posterior")]


def _fitted(run: Run, experiment: Experiment) -> Fitted:
    name = experiment.name
    watch_training(
        run, name, [experiment], [f"stages/train-{name}", f"tensorboard/{name}", *after_training(name)]
    )
    (predictor, trained), stage = _trained(run, experiment), f"predict-{name}"
    if predictor is not None:
        watch_predictions(run, experiment, predictor, after_training(name))
    roles = experiment.split.held_out

    def predict(folder: Location, advance: Advance) -> Done:
        assert predictor is not None
        with whole_cluster(experiment.needs, advance) as site:
            tables = experiment.predict(predictor, site, *roles, advance=advance)
        for role, table in tables.items():
            with (folder / f"{role}.parquet").staged() as path:
                pq.write_table(table, path, use_dictionary=False, row_group_size=10_000)
        return Done()

    run.stage(stage, Done, predict)
    tables = {role: Dataset.open(run.stage_folder(stage) / f"{role}.parquet").read() for role in roles}
    return Fitted(experiment, predictor, trained, experiment.predicted(predictor, tables))


def _trained(run: Run, experiment: Experiment) -> tuple[Predictor | None, Trained]:
    """An estimator that cannot be stored is fitted again if its predictions are still wanted."""
    learner, stage, fresh = experiment.learner, f"train-{experiment.name}", []
    if (reused := experiment.reused) is not None:
        record = reused.parent.parent / "stages" / stage / "record.json"
        return read_predictor(experiment.task, experiment.model, reused), read_record(Trained, record)
    if not learner.can_store and not run.is_done(f"predict-{experiment.name}"):
        run.stage_folder(stage).delete()

    def train(folder: Location, advance: Advance) -> Trained:
        with whole_cluster(experiment.needs, advance) as site:
            predictor, epochs = experiment.fit(site, folder)
        predictor.write(folder / "predictor")
        fresh.append(predictor)
        return Trained(epochs=epochs)

    trained = run.stage(stage, Trained, train)
    if fresh or not learner.can_store:
        return next(iter(fresh), None), trained
    return learner.read(run.stage_folder(stage) / "predictor"), trained
