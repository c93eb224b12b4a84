"""The job on Hodge numbers: each model is trained and scored on each point and split."""

from dataclasses import replace
from functools import partial

import numpy as np

from calibray.cicy.learning.report import hodge_report, summary_table
from calibray.cicy.learning.results import PooledResult, SplitResult, headline
from calibray.cicy.learning.scores import Score
from calibray.cicy.learning.settings import HodgeJob, Point
from calibray.cicy.learning.setup import HodgeSetup, experiment_name
from calibray.cluster.executor import Site, Work, execute
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.splits import Role
from calibray.runs.stages import Run
from calibray.storage.columns import to_array
from calibray.storage.locations import Location
from calibray.studies.findings import Findings


class HodgeStudy:
    def __init__(self, job: HodgeJob) -> None:
        self.job, self.setup = job, HodgeSetup(job)

    def run(self, run: Run) -> Findings:
        job, names, results = self.job, self.job.models.names, []
        for name in names:
            self.setup.provide(name)
        catalogue = self.setup.catalogue(run)
        selections = self.setup.selections(catalogue)
        for name in names:
            experiments = {
                key: self.setup.experiment(run, name, rows, experiment_name(name, *key), number=key[1])
                for key, rows in selections.items()
            }
            works = [
                Work(f"train-{each.name}", each.needs, partial(_scored, each, point))
                for (point, _), each in experiments.items()
            ]
            found = iter(execute(run, f"train-{name}", SplitResult, works))
            for point in job.points:
                splits = [next(found) for _ in range(job.splits)]
                results.append(PooledResult(name, point, splits, catalogue.counts.labelled))
            main = headline(results, name).point, 0
            for key, each in experiments.items():
                predictor = each.learner.read(run.stage_folder(f"train-{each.name}") / "predictor")
                (replace(each, name=name) if key == main else each).save(predictor)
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


def _scored(experiment: Experiment, point: Point, site: Site, folder: Location) -> SplitResult:
    """Train in the stage's folder, and leave the predictor there."""
    predictor, epochs = experiment.fit(site, folder)
    predictor.write(folder / "predictor")
    [table] = experiment.predict(predictor, site, Role.TEST).values()
    true, predicted = to_array(table["theta"]).astype(np.int64), to_array(table["mean"])
    seen = experiment.split.theta(Role.TRAIN).astype(np.int64)
    names = [each.name for each in experiment.task.parameters]
    modes = [int(np.bincount(values).argmax()) for values in seen.T]
    beyond = ~point.bound.holds(true) if point.bound else None
    return SplitResult(
        training_rows=len(seen),
        validation_rows=len(experiment.split.theta(Role.VALIDATION)),
        epochs=epochs,
        test=Score.of(names, true, predicted, modes),
        excluded=None if beyond is None else Score.of(names, true[beyond], predicted[beyond], modes),
    )
