"""The rows of a job on Hodge numbers: the list is encoded once, and each point and split selects from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.learning.catalogue import Catalogue, catalogue_of, check_paths
from calibray.cicy.learning.settings import HodgeJob, Point
from calibray.cicy.learning.splits import Folds
from calibray.cicy.task import CicyTask
from calibray.pipeline.assessment import Predicted
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.measures import Measure
from calibray.pipeline.selections import Selection, Split
from calibray.pipeline.setups import Setup
from calibray.pipeline.splits import Role
from calibray.runs.stages import Run
from calibray.training.seeds import derived_seed

# Searches and comparisons rank by accuracy, which takes no calibration.
RANKING_ROLES = Role.TRAIN, Role.VALIDATION, Role.TEST


@dataclass(frozen=True)
class Accuracy(Measure):
    """The share that is exactly right, of the Hodge number that has its name, or else of all."""

    is_higher_better = True
    factor = 100

    def by_row(self, predicted: Predicted) -> NDArray[np.float64]:
        counted = [self.name in ("accuracy", parameter.name) for parameter in predicted.parameters]
        return (predicted.residuals()[:, counted] == 0).mean(axis=1)


class HodgeSetup(Setup[HodgeJob]):
    def __init__(self, job: HodgeJob) -> None:
        super().__init__(job)
        check_paths(job.data.path)

    @property
    def task(self) -> CicyTask:
        return CicyTask(dimension=self.job.dimension, models=self.job.models)

    @property
    def measures(self) -> list[Measure]:
        single = (Accuracy(name, f"accuracy of {name} (%)") for name in HODGE_NAMES[self.job.dimension])
        return [Accuracy("accuracy", "mean accuracy (%)"), *single]

    def catalogue(self, run: Run, suffix: str = "") -> Catalogue:
        return catalogue_of(run, self.task, self.job.data.path, suffix)

    def selections(self, catalogue: Catalogue, roles: Sequence[Role]) -> dict[tuple[Point, int], Selection]:
        folds, found = Folds(self.job, catalogue.labels), {}
        for point in self.job.points:
            for split in range(self.job.splits):
                rows = folds.division(point, split)
                positions = {role: catalogue.positions[getattr(rows, str(role))] for role in roles}
                found[point, split] = Selection(catalogue.encoded, {"inputs": catalogue.origin}, positions)
        return found

    def prepare(self, run: Run, suffix: str = "") -> Selection:
        [only] = self.selections(self.catalogue(run, suffix), RANKING_ROLES).values()
        return only

    def experiment(
        self, run: Run, model: str, split: Split, name: str | None = None, number: int = 0
    ) -> Experiment:
        """The seed follows from the split's `number`."""
        return replace(super().experiment(run, model, split, name), seed=derived_seed(self.job.seed, number))

    def training_stage(self, model: str) -> str:
        return f"train-{experiment_name(model, self.job.points[0], 0)}"


def experiment_name(model: str, point: Point, split: int) -> str:
    return f"{model}-{point.name}-split{split}"
