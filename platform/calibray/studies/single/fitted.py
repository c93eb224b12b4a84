"""One model of a job, as stages: its training, its predictions, its calibration and its diagnosis."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from calibray.cluster.executor import Site, whole_cluster
from calibray.cluster.pool import ActorPool
from calibray.inference.critical_values.precision import Precision
from calibray.pipeline.assessment import Assessment, Errors, Predicted, model_folder
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.inputs import REPLAY_ROWS, Inputs
from calibray.pipeline.replays import watch_predictions, watch_training
from calibray.pipeline.saved.calibrated_model import CalibratedModel
from calibray.pipeline.saved.folders import read_predictor
from calibray.pipeline.saved.of_experiment import saved_model
from calibray.pipeline.splits import Role
from calibray.pipeline.statistics import OwnStatistic
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.commits import is_committed, read_record
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.single.outcomes import ModelOutcome, SetsOutcome
from calibray.training.history import Epoch
from calibray.training.predictions import Predictor

_OF_CALIBRATION = "stages/calibrate-", "stages/diagnose-", "stages/toys-", "models/"

SiteMaker = Callable[[Advance], AbstractContextManager[Site]]


class Trained(BaseModel):
    """A network's learning curve; nothing for other models."""

    epochs: list[Epoch] = []


@dataclass(frozen=True)
class Fitted:
    """A trained model, with its predictions. A user's estimator that was not stored has no `predictor`."""

    experiment: Experiment
    predictor: Predictor | None
    trained: Trained
    predicted: Predicted

    @staticmethod
    def of(run: Run, experiment: Experiment, awaits_rows: bool) -> "Fitted":
        """`awaits_rows`: whether a later round has yet to be predicted."""
        name, later = experiment.name, after_training(experiment.name)
        watch_training(run, name, [experiment], [f"stages/train-{name}", f"tensorboard/{name}", *later])
        if not experiment.learner.can_store and (awaits_rows or not run.is_done(f"predict-{name}")):
            # It is fitted again, perhaps a little differently, and one calibration takes only one fit.
            run.forget([f"stages/train-{name}", *later])
        predictor, trained = _trained(run, experiment)
        if predictor is not None:
            watch_predictions(run, experiment, predictor, later)
        site = partial(whole_cluster, experiment.needs)
        tables = _predictions(run, f"predict-{name}", experiment, predictor, site)
        predicted = experiment.predicted(predictor, tables)
        for kind, statistic in predicted.statistics.items():
            if isinstance(statistic, OwnStatistic):
                folder, rows = model_folder(name, kind), predicted.data(Role.TEST, statistic)[:REPLAY_ROWS]
                results = [*(each + folder for each in _OF_CALIBRATION), f"stages/toys/{folder}.*"]
                probed = partial(statistic.probed, rows, predicted.space)
                run.watch(f"statistic-{folder}", f"the statistic {kind}", probed, results)
        return Fitted(experiment, predictor, trained, predicted)

    def with_round(self, run: Run, label: str, rows: Inputs, site: SiteMaker) -> "Fitted":
        """With more rows of T′."""
        experiment, role, tables = self.experiment, Role.CALIBRATION, dict(self.predicted.tables)
        assert isinstance(experiment.split, Inputs)
        stage = f"predict-{experiment.name}-{label}"
        more = _predictions(run, stage, replace(experiment, split=rows), self.predictor, site)
        tables[role] = pa.concat_tables([tables[role], more[role]])
        return replace(
            self,
            experiment=replace(experiment, split=experiment.split | rows),
            predicted=replace(self.predicted, tables=tables),
        )

    def judge(self, run: Run, pool: ActorPool) -> ModelOutcome:
        sets = {kind: self._sets(run, pool, kind) for kind in self.predicted.statistics}
        errors = run.stage(
            f"intervals-{self.experiment.name}",
            Errors,
            lambda _, advance: self.predicted.errors(partial(pool.map, progress=advance)),
            is_current=lambda found: found.intervals.diagnosis.level == self.predicted.level,
        )
        return ModelOutcome(self.trained.epochs, errors, sets)

    def readers(self) -> dict[str, Callable[[], CalibratedModel]]:
        """What reads each of its saved models, by the name of its folder."""
        name, read = self.experiment.name, partial(saved_model, self.experiment, self.predictor)
        return {model_folder(name, kind): partial(read, kind) for kind in self.predicted.statistics}

    def _sets(self, run: Run, pool: ActorPool, kind: str) -> SetsOutcome:
        experiment, predicted, level = self.experiment, self.predicted, self.predicted.level
        name, rows = model_folder(experiment.name, kind), len(predicted.tables[Role.CALIBRATION])
        if run.is_done(stage := f"calibrate-{name}") and (
            run.record(stage, Precision).rows != rows or not is_committed(experiment.folder(kind))
        ):
            run.forget(after_calibration(experiment.name))
        is_saved = run.is_done(stage)
        stored = partial(experiment.calibration, kind)

        def calibrate(_: Location, advance: Advance) -> Precision:
            mapper = partial(pool.map, progress=advance)
            # Where only the level is new, this method's calibration serves it too.
            if not is_saved or (neyman := stored()).settings.method != "adaptive":
                experiment.save(self.predictor, kind, neyman := predicted.calibrate(kind, mapper))
            return predicted.precision(neyman, mapper)

        def diagnose(_: Location, advance: Advance) -> Assessment:
            return experiment.assess(predicted, kind, partial(pool.map, progress=advance))

        precision = run.stage(stage, Precision, calibrate, is_current=lambda it: it.level == level)
        assessment = run.stage(
            f"diagnose-{name}", Assessment, diagnose, is_current=lambda it: it.diagnosis.level == level
        )
        neyman = stored()
        return SetsOutcome(precision, assessment, predicted.more_rows(neyman, precision), neyman.difference)


def after_training(name: str) -> list[str]:
    """The folders of a run that depend on a trained model's predictions."""
    own = f"stages/predict-{name}", f"stages/predict-{name}-round-*", f"stages/intervals-{name}"
    toys = f"stages/toys/{name}.*", f"stages/toys/{name}-*"
    return [*own, *toys, f"replays/statistic-{name}-*", *after_calibration(name)]


def after_calibration(name: str) -> list[str]:
    """Those that depend on all of T′. A model's name has no hyphen, so what follows one is a statistic."""
    return [folder + name + statistic for folder in _OF_CALIBRATION for statistic in ("", "-*")]


def _predictions(
    run: Run, stage: str, experiment: Experiment, predictor: Predictor | None, make_site: SiteMaker
) -> dict[Role, pa.Table]:
    roles = experiment.split.held_out

    def predict(folder: Location, advance: Advance) -> Done:
        assert predictor is not None
        with make_site(advance) as site:
            tables = experiment.predict(predictor, site, *roles, advance=advance)
        for role, table in tables.items():
            with (folder / f"{role}.parquet").staged() as path:
                pq.write_table(table, path, use_dictionary=False, row_group_size=10_000)
        return Done()

    run.stage(stage, Done, predict)
    return {role: Dataset.open(run.stage_folder(stage) / f"{role}.parquet").read() for role in roles}


def _trained(run: Run, experiment: Experiment) -> tuple[Predictor | None, Trained]:
    learner, stage, fresh = experiment.learner, f"train-{experiment.name}", []
    if (reused := experiment.reused) is not None:
        record = reused.parent.parent / "stages" / stage / "record.json"
        return read_predictor(experiment.task, experiment.model, reused), read_record(Trained, record)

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
