"""The job on Hodge numbers: each model is trained and scored on each point and split."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from calibray.cicy.learning.catalogue import extent_of
from calibray.cicy.learning.report import hodge_report, summary_table
from calibray.cicy.learning.results import PooledResult, SplitResult, headline
from calibray.cicy.learning.scores import Score
from calibray.cicy.learning.settings import HodgeJob, Point
from calibray.cicy.learning.setup import HodgeSetup, experiment_name
from calibray.cicy.sets.assessment import SetsAssessment, worst_diagnosis
from calibray.cicy.sets.calibration import HodgeCalibration, confidence_sets
from calibray.cicy.sets.extent import Extent
from calibray.cluster.executor import Site, Work, execute
from calibray.guards.verdicts import KeptVerdict
from calibray.inference.critical_values.protocol import rows_for
from calibray.inference.gaps import FEWEST_ROWS
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.splits import Role
from calibray.runs.stages import Run
from calibray.storage.columns import to_array
from calibray.storage.locations import Location
from calibray.studies.findings import Findings
from calibray.training.predictions import Predictions


class HodgeStudy:
    def __init__(self, job: HodgeJob) -> None:
        self.job, self.setup = job, HodgeSetup(job)

    def run(self, run: Run) -> Findings:
        job, names, results = self.job, self.job.models.names, []
        for name in names:
            self.setup.provide(name)
        catalogue = self.setup.catalogue(run)
        selections = self.setup.selections(
            catalogue, [Role.TRAIN, Role.VALIDATION, Role.CALIBRATION, Role.TEST]
        )
        extent = extent_of(self.setup.task, catalogue)
        for name in names:
            experiments = {
                key: self.setup.experiment(run, name, rows, experiment_name(name, *key), number=key[1])
                for key, rows in selections.items()
            }
            works = [
                Work(f"train-{each.name}", each.needs, partial(_scored, each, point, extent, job.level))
                for (point, _), each in experiments.items()
            ]
            by_key = dict(zip(experiments, execute(run, f"train-{name}", SplitResult, works), strict=True))
            for point in job.points:
                splits = [by_key[point, split] for split in range(job.splits)]
                results.append(PooledResult(name, point, splits, catalogue.counts.labelled))
            main = headline(results, name).point, 0
            for key, each in experiments.items():
                folder = run.stage_folder(f"train-{each.name}")
                predictor, calibration = (
                    each.learner.read(folder / "predictor"),
                    HodgeCalibration.read(folder),
                )
                named = replace(each, name=name) if key == main else each
                named.save(predictor, calibration=calibration)
                if sets := by_key[key].sets:
                    KeptVerdict.keep(worst_diagnosis(sets), named.folder())
        models = {
            name: headline(results, name).metrics()
            | {"points": {each.point.name: each.metrics() for each in results if each.model == name}}
            for name in names
        }
        data = catalogue.counts.model_dump() | {"fingerprint": catalogue.origin.fingerprint}
        return Findings(
            {"dimension": job.dimension, "models": models, "data": data},
            summary_table(job, results),
            hodge_report(job, results, catalogue.counts),
        )


def _scored(
    experiment: Experiment, point: Point, extent: Extent, level: float, site: Site, folder: Location
) -> SplitResult:
    """Train in the stage's folder, and leave the predictor and its calibration there."""
    predictor, epochs = experiment.fit(site, folder)
    predictor.write(folder / "predictor")
    tables = experiment.predict(predictor, site, Role.CALIBRATION, Role.TEST)
    names = [each.name for each in experiment.task.parameters]
    calibration = _calibrated(names, tables[Role.CALIBRATION], point, extent)
    calibration.write(folder)
    true, predictions = _true(tables[Role.TEST]), Predictions.from_table(tables[Role.TEST])
    seen, predicted = experiment.split.theta(Role.TRAIN).astype(np.int64), predictions.mean
    modes = [int(np.bincount(values).argmax()) for values in seen.T]
    beyond = ~point.bound.holds(true) if point.bound else None
    result = SplitResult(
        training_rows=len(seen),
        validation_rows=len(experiment.split.theta(Role.VALIDATION)),
        calibration_rows=calibration.rows,
        epochs=epochs,
        test=Score.of(names, true, predicted, modes),
        excluded=None if beyond is None else Score.of(names, true[beyond], predicted[beyond], modes),
        why_no_sets=calibration.refusal or "",
    )
    if calibration.rows >= rows_for(level):
        classes = calibration.classes(level)
        for (name, sets), values in zip(confidence_sets(classes, predictions).items(), true.T, strict=True):
            result.sets[name] = SetsAssessment.of(name, values, sets, classes[name], level)
    elif calibration.numbers:
        result.why_no_sets = (
            f"level {level:g} takes {rows_for(level):,} calibration rows, and it has {calibration.rows:,}, "
            "which serve lower levels"
        )
    return result


def _calibrated(names: list[str], table: pa.Table, point: Point, extent: Extent) -> HodgeCalibration:
    if point.bound:
        why = f"it has met only matrices with {point.bound}, and cannot tell which others are like them"
        return HodgeCalibration(extent=extent, refusal=why)
    if len(table) < FEWEST_ROWS:
        why = f"its data left {len(table)} rows to calibrate on, and that takes {FEWEST_ROWS}"
        return HodgeCalibration(extent=extent, refusal=why)
    return HodgeCalibration.of(names, _true(table), Predictions.from_table(table), extent)


def _true(table: pa.Table) -> np.ndarray:
    return to_array(table["theta"]).astype(np.int64)
