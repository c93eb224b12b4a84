"""The stages that train a model on T and apply it to T′ and T″."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from calibray.cluster.pool import ActorPool
from calibray.cluster.streams import stream
from calibray.errors import InputError
from calibray.inference.sharing import Mapper
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.columns import to_array
from calibray.storage.datasets import Chunk, Dataset
from calibray.storage.locations import Location
from calibray.studies.inputs import Inputs, chunks_of, input_column
from calibray.studies.splits import Role
from calibray.training.history import Epoch
from calibray.training.predictions import Predictor
from calibray.training.problems import Model
from calibray.training.regressors.learners import RegressionLearner

if TYPE_CHECKING:
    from calibray.training.networks.loop import Training

TrainNetwork = Callable[["Training"], object]
"""Takes a training to its last checkpoint."""


class Trained(BaseModel):
    """A network's learning curve; nothing for other models."""

    epochs: list[Epoch] = []


def train(
    run: Run, name: str, model: Model, inputs: Inputs, seed: int, train_network: TrainNetwork | None = None
) -> tuple[Predictor | None, Trained]:
    """Train a model, by default a network with Ray Train, or read back the trained one.

    A user's estimator that cannot be stored is fitted again if its predictions are still wanted, and
    otherwise is None.
    """
    learner, stage, fresh = model.learner, f"train-{name}", []
    is_lost = isinstance(learner, RegressionLearner) and not learner.can_store
    if is_lost and not run.is_done(f"predict-{name}"):
        run.stage_folder(stage).delete()

    def work(folder: Location, advance: Advance) -> Trained:
        with ActorPool() as pool:
            mapper, on_ray = partial(pool.map, progress=advance), partial(on_ray_train, advance)
            predictor, epochs = fit(name, model, inputs, seed, folder, mapper, train_network or on_ray)
        predictor.write(folder / "predictor")
        fresh.append(predictor)
        return Trained(epochs=epochs)

    trained = run.stage(stage, Trained, work)
    if fresh or is_lost:
        return next(iter(fresh), None), trained
    return learner.read(run.stage_folder(stage) / "predictor"), trained


def predict(run: Run, name: str, predictor: Predictor | None, inputs: Inputs) -> dict[Role, pa.Table]:
    """Tables of `theta` and the `Predictions` for T′ and for T″."""
    roles = Role.CALIBRATION, Role.TEST

    def work(folder: Location, advance: Advance) -> Done:
        assert predictor is not None
        chunks = [chunk for role in roles for chunk in chunks_of(inputs.datasets[role])]
        tables, done, total = [], 0, sum(chunk.rows for chunk in chunks)
        for table in stream(partial(predict_chunk, predictor, name), chunks):
            tables.append(table)
            advance(done := done + len(table), total)
        table, boundary = pa.concat_tables(tables), inputs.datasets[Role.CALIBRATION].rows
        for role, part in zip(roles, (table[:boundary], table[boundary:]), strict=True):
            with (folder / f"{role}.parquet").staged() as path:
                pq.write_table(part, path, use_dictionary=False, row_group_size=10_000)
        return Done()

    run.stage(f"predict-{name}", Done, work)
    return {
        role: Dataset.open(run.stage_folder(f"predict-{name}") / f"{role}.parquet").read() for role in roles
    }


def predict_chunk(predictor: Predictor, name: str, chunk: Chunk) -> pa.Table:
    column = input_column(name)
    tables = [batch.table for batch in chunk.batches(1024, [column, "theta"])]
    return pa.concat_tables(
        predictor.predict(table[column].combine_chunks()).to_table().append_column("theta", table["theta"])
        for table in tables
    )


def fit(
    name: str,
    model: Model,
    inputs: Inputs,
    seed: int,
    folder: Location,
    mapper: Mapper = map,
    train_network: TrainNetwork = lambda training: training.run(),
) -> tuple[Predictor, list[Epoch]]:
    """Fit a model to T, by default in this process. A network keeps its checkpoint in `folder`."""
    learner, column = model.learner, input_column(name)
    if isinstance(learner, RegressionLearner):
        table = inputs.joined(Role.TRAIN, Role.VALIDATION).read([column, "theta"])
        return learner.fit(table[column], to_array(table["theta"]), seed, mapper, model.scales), []
    training = learner.training(
        inputs.datasets[Role.TRAIN], inputs.datasets[Role.VALIDATION], column, seed, folder
    )
    try:
        learner.build()(next(training.feed.validation_batches()).slice(0, 2))
    except (RuntimeError, TypeError, ValueError) as error:
        # Under Ray Train the same fault would come minutes later, after every restart.
        raise InputError(f"model {name} cannot run on the data: {error}") from None
    train_network(training)
    predictor, history = learner.finish(training)
    return predictor, history.epochs


def on_device(predictor: Predictor, device: str) -> Predictor:
    """The predictor, with its network moved there if it has one."""
    if network := getattr(predictor, "network", None):
        network.to(device)
    return predictor


def train_here(device: str, training: Training) -> None:
    training.run(device)


def on_ray_train(advance: Advance, training: Training) -> None:
    """Ray Train and PyTorch load only when a job has a network."""
    from calibray.cluster.train import train

    train(training, advance)
