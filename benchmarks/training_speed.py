"""Training speed, side by side: track against the CNN, Ray against a bare loop, and two workers against one.

    python benchmarks/training_speed.py

Rates are in steady state: a training's first epoch is left out, and ± is the spread of the others.
"""

import tempfile
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from calibray.cicy.lists import cached_list
from calibray.cicy.reading.validation import valid_batch
from calibray.cluster.resources import Placement
from calibray.cluster.session import connect
from calibray.cluster.train import train
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.runs.jobs import JobFile
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.loading import job_of
from calibray.training.networks.checkpoints import read_outcome
from calibray.training.networks.learner import NetworkLearner

EPOCHS = 4
LARGE_BATCH = 1024
ROWS = {"track": 16_384, "cnn": 192, "equivariant": 12_288}


def subjects():
    """The CNN, and the networks of `muon-best` and `cicy4-best`, each with some inputs and their θ."""
    models = job_of(JobFile.read("muon-best", ["models.cnn.training.batch_size=32"])).models
    [events] = Simulation(events=512).batches(rows=512)
    problem = MuonTask(detector=events.detector, bounds=(50, 8000), models=models)
    for name in ("track", "cnn"):
        yield name, problem.model(name).learner, problem.model(name).encode(events), events.energy[:, None]
    model = job_of(JobFile.read("cicy4-best")).models.equivariant
    listed = Dataset.open(cached_list(4)).read(["matrix", "h11", "h21", "h31", "h22"]).drop_null()
    sample = listed.take(np.random.default_rng(0).integers(len(listed), size=ROWS["equivariant"]))
    inputs, theta = model.encode(valid_batch(sample["matrix"]), 4), np.array(sample.columns[1:], float).T
    yield "equivariant", NetworkLearner(partial(model.build, 4), model.training), inputs, theta


def trainings(folder):
    """With stored inputs. Rows repeat, which costs the same."""
    for name, learner, inputs, theta in subjects():
        table, data = pa.table({"x": inputs, "theta": to_column(theta)}), []
        for part, count in (("train", ROWS[name]), ("validation", 8)):
            with (folder / f"{name}-{part}.parquet").staged() as path:
                rows = table.take(np.arange(count) % len(table))
                pq.write_table(rows, path, 250, compression="lz4", use_dictionary=False)
            data.append(Dataset.open(folder / f"{name}-{part}.parquet"))
        yield name, learner.training(*data, "x", 0, folder / name)
        if name != "cnn":
            large = replace(learner, settings=learner.settings.model_copy(update={"batch_size": LARGE_BATCH}))
            yield f"{name}, batches of {LARGE_BATCH}", large.training(*data, "x", 0, folder / name)


def rate(training, label, workers=None, cores=1):
    """Through Ray Train with this many workers, or with none in this process."""
    settings = training.settings.model_copy(update={"epochs": EPOCHS, "epoch_rows": None})
    checkpoint = training.checkpoint.parent / label / "checkpoint"
    training = replace(training, settings=settings, checkpoint=checkpoint)
    if workers:
        train(training, placement=Placement(workers, cores, gpu=False))
    else:
        torch.set_num_threads(cores)
        training.run()
    rates = [training.feed.train.rows / epoch.seconds for epoch in read_outcome(checkpoint)[1].epochs[1:]]
    print(f"{label}: {np.mean(rates):,.0f} ± {np.std(rates, ddof=1):,.0f} rows/s", flush=True)
    return np.mean(rates)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        each, one, two = dict(trainings(Location.of(scratch))), {}, {}
        bare = rate(each["track"], "track, bare loop, two threads", cores=2)
        with connect():
            on_ray = rate(each["track"], "track, Ray Train, one worker with two threads", 1, cores=2)
            for name in (name for name in each if name != "cnn"):
                one[name] = rate(each[name], f"{name}, Ray Train, one worker on one core", 1)
                two[name] = rate(each[name], f"{name}, Ray Train, two workers", 2)
            dense = rate(each["cnn"], "cnn, Ray Train, two workers", 2)
    print(f"track against the CNN: {two['track'] / dense:.0f}×")
    print(f"Ray against the bare loop, on the same two cores: {on_ray / bare - 1:+.0%}")
    for name in one:
        print(f"{name}, two workers against one: {two[name] / one[name]:.2f}×")
