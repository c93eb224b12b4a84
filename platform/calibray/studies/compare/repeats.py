"""One repeat of a comparison: an experiment from its training to its score, and that score's bootstrap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from calibray.cluster.executor import Site
from calibray.errors import CalibrayError, naming
from calibray.inference.stored import FORMAT
from calibray.pipeline.assessment import Assessment, Predicted
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.measures import Measure
from calibray.pipeline.replays import check_predictor
from calibray.pipeline.splits import Role
from calibray.storage.locations import Location
from calibray.training.tensorboard import write_result


class Repeat(BaseModel):
    """What one training gave.

    Attributes:
        assessment, posterior: of its sets under WALDO's statistic and under its posterior, if it has those.
        values: the measure in each range.
        resampled: the same for each resample of T′ and T″. Every repeat meets the same resamples.
        calibration_format: lengths are comparable only within one, since format 1 has no safety margin.
    """

    assessment: Assessment | None
    posterior: Assessment | None = None
    rmse: float | list[float]
    values: list[float] = Field(validation_alias=AliasChoices("values", "lengths"))
    resampled: list[list[float]]
    calibration_format: int = 1

    def is_current(self) -> bool:
        return self.calibration_format == FORMAT

    def sets(self, statistic: str) -> Assessment | None:
        return self.assessment if statistic == "waldo" else self.posterior


@dataclass(frozen=True)
class Scoring:
    """How all the repeats of a comparison are scored: in which `ranges`, and on which resamples."""

    measure: Measure
    ranges: Sequence[tuple[float, float]]
    resamples: int
    seed: int

    def run(
        self, experiment: Experiment, settings: Mapping[str, Any], site: Site, folder: Location
    ) -> Repeat:
        predictor, epochs = experiment.fit(site, folder)
        check_predictor(experiment, predictor)
        tables = experiment.predict(predictor, site, *experiment.split.held_out)
        predicted = experiment.predicted(predictor, tables)
        sets = {}
        for kind in predicted.statistics:
            with naming(experiment.name):
                experiment.save(predictor, kind, predicted.calibrate(kind, site.map))
                sets[kind] = experiment.assess(predicted, kind, site.map)
        if not sets:
            experiment.save(predictor)
        values, rmse = self.values(predicted), predicted.rmse()
        if not np.isfinite(values).all():
            raise CalibrayError(f"{experiment.name}: its {self.measure.label} is {values[0]}")
        write_result(experiment.curves, settings, f"test/{self.measure.name}", values[0], len(epochs))
        return Repeat(
            assessment=sets.get("waldo"),
            posterior=sets.get("posterior"),
            rmse=rmse[0] if len(rmse) == 1 else rmse,
            values=values,
            resampled=list(site.map(partial(self.resampled, predicted), range(self.resamples))),
            calibration_format=FORMAT,
        )

    def resampled(self, predicted: Predicted, index: int) -> list[float]:
        return self.values(predicted.resampled(np.random.default_rng([self.seed, index])))

    def values(self, predicted: Predicted) -> list[float]:
        theta, rows = predicted.theta(Role.TEST)[:, 0], self.measure.by_row(predicted)
        population = predicted.population(Role.TEST)
        ranges = ((low <= theta) & (theta <= high) for low, high in self.ranges)
        return [self.measure.summary(rows[inside], population[inside]).value for inside in ranges]
