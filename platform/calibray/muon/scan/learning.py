"""Networks that only a scan uses: their rows are made and encoded in one step, and they are never saved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from calibray.cluster.executor import Site, Work, execute
from calibray.cluster.pool import ActorPool
from calibray.inference.parameters import Parameter
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.pipeline.assessment import CalibrationPlan, Predicted
from calibray.pipeline.inputs import GROUP_ROWS, QUICK_TO_READ
from calibray.pipeline.splits import Role
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.compare.repeats import Scoring
from calibray.training.learners import Fit, Learner
from calibray.training.predictions import Predictions, Predictor
from calibray.training.scales import LINEAR

SHARD_EVENTS = 1000
VALIDATION_SHARE = 0.02

Encode = Callable[[range], tuple[NDArray, NDArray]]
"""From the indices of some events, to rows of true energies and of a network's inputs."""


def stored_rows(run: Run, stage: str, encode: Encode, events: int) -> Location:
    """The stage's folder, with a data set to train on and one to validate on."""
    spared = max(int(VALIDATION_SHARE * events), 1)
    roles = {Role.VALIDATION: range(spared), Role.TRAIN: range(spared, events)}
    shards = {
        f"{role}/part-{start:09d}.parquet": indices[start : start + SHARD_EVENTS]
        for role, indices in roles.items()
        for start in range(0, len(indices), SHARD_EVENTS)
    }

    def work(folder: Location, advance: Advance) -> Done:
        missing = [(folder / name, shards[name]) for name in sorted(set(shards) - set(folder.files()))]
        with ActorPool() as pool:
            pool.map(partial(_write, encode), missing, advance)
        return Done()

    run.stage(stage, Done, work)
    return run.stage_folder(stage)


def train(run: Run, label: str, learners: Mapping[str, Learner], rows: Location, seed: int) -> None:
    """Each learner's predictor ends in the stage of its name."""
    works = [
        Work(
            stage, each.training_settings, partial(_fit, each, rows, seed, run.folder / "tensorboard" / stage)
        )
        for stage, each in learners.items()
    ]
    execute(run, label, Done, works)


@dataclass(frozen=True)
class Judge:
    """Takes the job's measure in each range, on the very rows that it calibrates on."""

    scoring: Scoring
    plan: CalibrationPlan

    def __call__(self, predictor: Predictor, predictions: list[Predictions], energy: NDArray) -> list[float]:
        table = pa.concat_tables(each.to_table() for each in predictions)
        table = table.append_column("theta", to_column(energy[:, None]))
        assert predictor.posterior is not None
        predicted = Predicted(
            {Role.CALIBRATION: table, Role.TEST: table},
            [Parameter("energy", self.scoring.ranges[0])],
            {"waldo": WaldoRoot(), "posterior": predictor.posterior},
            self.plan,
        )
        return self.scoring.values(predicted)


def _write(encode: Encode, shard: tuple[Location, range]) -> None:
    file, (energy, inputs) = shard[0], encode(shard[1])
    table = pa.table({"theta": to_column(np.reshape(energy, (-1, 1))), "inputs": to_column(inputs)})
    with file.staged() as path:
        pq.write_table(table, path, GROUP_ROWS, **QUICK_TO_READ)


def _fit(learner: Learner, rows: Location, seed: int, curves: Location, site: Site, folder: Location) -> Done:
    train, validation = (Dataset.open(rows / str(role)) for role in (Role.TRAIN, Role.VALIDATION))
    fit = Fit(train, validation, "inputs", LINEAR, seed, False, folder, curves)
    learner.learn(fit, site.map, site.train)[0].write(folder)
    return Done()
