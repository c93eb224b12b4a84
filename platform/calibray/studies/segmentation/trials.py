"""One design with one training seed: all of Algorithm 1, in one actor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.inference.neyman import Neyman
from calibray.inference.parameters import Parameter
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.inference.stored import FORMAT
from calibray.muon.events import Events
from calibray.muon.readout import Readout, merged
from calibray.muon.task import MuonTask
from calibray.storage.datasets import Batch
from calibray.storage.locations import Location
from calibray.studies.assessment import Assessment, Predicted
from calibray.studies.inputs import Inputs, chunks_of, simulators_of
from calibray.studies.predictors import fit, predict_chunk
from calibray.studies.saved_models import PredictorRecord, reused_predictor, write_model
from calibray.studies.segmentation.settings import SegmentationJob
from calibray.studies.splits import Role
from calibray.training.problems import Model
from calibray.training.seeds import derived_seed

FEWEST_IN_RANGE = 20


@dataclass(frozen=True)
class DesignProblem:
    """The muon problem of the `design`, fed with the events of the `data`, merged and read out."""

    data: MuonTask
    design: MuonTask
    readout: Readout
    seed: int

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.design.parameters

    @property
    def model_names(self) -> Sequence[str]:
        return self.design.model_names

    def observe(self, batch: Batch) -> Events:
        return self.data.observe(batch)

    def identify(self, observations: Events) -> NDArray[np.uint64]:
        return self.data.identify(observations)

    def model(self, name: str) -> Model:
        model = self.design.model(name)
        return Model(partial(self._encode, model), model.learner)

    def description(self, name: str) -> dict[str, Any]:
        """That of the design alone: its saved model reads events that such a detector has recorded."""
        return self.design.description(name)

    def _encode(self, model: Model, events: Events) -> pa.Array:
        return model.encode(self.readout.read(merged(events, self.design.detector.cells), self.seed))


class Trial(BaseModel):
    """What one training of one design gave.

    Attributes:
        lengths: the mean length of the sets in each range of energy.
        resampled: the same for each resample of T′ and T″. Every design meets the same resamples.
        calibration_format: lengths are comparable only within one, since format 1 has no safety margin.
    """

    assessment: Assessment
    rmse: float
    lengths: list[float]
    resampled: list[list[float]]
    calibration_format: int = 1

    def is_current(self) -> bool:
        return self.calibration_format == FORMAT


def run_trial(
    job: SegmentationJob,
    problem: DesignProblem,
    inputs: Inputs,
    repeat: int,
    model: Location,
    folder: Location,
) -> Trial:
    """Train in the stage's `folder`, and save the calibrated model as `model`."""
    [name] = problem.model_names
    if job.reuse:
        predictor = reused_predictor(
            job.problem, problem, name, Location.of(job.reuse[0]) / "models" / model.name
        )
    else:
        predictor, _ = fit(name, problem.model(name), inputs, derived_seed(job.seed, repeat), folder)
    tables = {
        role: pa.concat_tables(
            predict_chunk(predictor, name, chunk) for chunk in chunks_of(inputs.datasets[role])
        )
        for role in (Role.CALIBRATION, Role.TEST)
    }
    predicted, statistic = Predicted(tables, problem.parameters, job), WaldoRoot()
    neyman = predicted.calibrate(statistic)
    simulators = simulators_of(inputs.origins, Role.CALIBRATION)
    write_model(model, neyman, PredictorRecord.of(job.problem, problem, name, simulators), predictor)
    resamples = (
        _resampled(predicted, np.random.default_rng([job.seed, index])) for index in range(job.resamples)
    )
    return Trial(
        assessment=predicted.assess(neyman, map),
        rmse=predicted.rmse()[0],
        lengths=_mean_lengths(job, predicted, neyman),
        resampled=[_mean_lengths(job, each, each.calibrate(statistic)) for each in resamples],
        calibration_format=neyman.settings.format,
    )


def check_ranges(job: SegmentationJob, inputs: Inputs) -> None:
    energy = inputs.theta(Role.TEST)
    for low, high in job.ranges:
        if (rows := np.count_nonzero((low <= energy) & (energy <= high))) < FEWEST_IN_RANGE:
            raise InputError(
                f"range_edges: only {rows} test events lie from {low:g} to {high:g} GeV; "
                f"a range needs {FEWEST_IN_RANGE}"
            )


def _resampled(predicted: Predicted, rng: np.random.Generator) -> Predicted:
    tables = {
        role: table.take(rng.integers(len(table), size=len(table)))
        for role, table in predicted.tables.items()
    }
    return Predicted(tables, predicted.parameters, predicted.job)


def _mean_lengths(job: SegmentationJob, predicted: Predicted, neyman: Neyman) -> list[float]:
    energy = predicted.theta(Role.TEST)[:, 0]
    length = neyman.confidence_sets(predicted.data(Role.TEST, neyman.statistic), job.level).length
    return [float(length[(low <= energy) & (energy <= high)].mean()) for low, high in job.ranges]
