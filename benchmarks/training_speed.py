"""Training speed, side by side: track against the CNN, Ray against a bare loop, and the CNN's tuning.

    python benchmarks/training_speed.py [--compile]

Rates are in steady state: a training's first epoch is left out, and ± is the spread of the others.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch.nn import functional as F

from calibray.cluster.session import connect
from calibray.cluster.train import train
from calibray.muon.networks import cnn
from calibray.muon.problem import MuonProblem
from calibray.muon.simulation import Simulation
from calibray.runs.jobs import JobFile
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.job_settings import MuonJob
from calibray.training.checkpoints import read_outcome

EPOCHS = 4
ROWS = {"track": 16_384, "cnn": 192}


def trainings(folder):
    """`muon-best`'s track network and the CNN, with stored inputs. Rows repeat, which costs the same."""
    models = JobFile.read("muon-best", ["models.cnn.training.batch_size=32"]).as_job(MuonJob).models
    [events] = Simulation(events=512).batches(rows=512)
    problem = MuonProblem(detector=events.detector, bounds=(50, 8000), models=models)
    for name, rows in ROWS.items():
        model = problem.model(name)
        table = pa.table({"x": model.encode(events), "theta": to_column(events.energy[:, None])})
        for part, count in (("train", rows), ("validation", 8)):
            with (folder / f"{name}-{part}.parquet").staged() as path:
                pq.write_table(
                    table.take(np.arange(count) % len(table)),
                    path,
                    250,
                    compression="lz4",
                    use_dictionary=False,
                )
        data = [Dataset.open(folder / f"{name}-{part}.parquet") for part in ("train", "validation")]
        yield name, model.learner.training(*data, "x", 0, folder)


def rate(training, label, workers):
    """Through Ray Train with this many workers, or with none in this process."""
    settings = training.settings.model_copy(update={"epochs": EPOCHS, "workers": workers, "device": "cpu"})
    training = replace(
        training, settings=settings, checkpoint=training.checkpoint.parent / label / "checkpoint"
    )
    train(training) if workers else training.run()
    rates = [
        training.feed.train.rows / epoch.seconds for epoch in read_outcome(training.checkpoint)[1].epochs[1:]
    ]
    print(f"{label}: {np.mean(rates):,.0f} ± {np.std(rates, ddof=1):,.0f} events/s", flush=True)
    return np.mean(rates)


def plain_block(block, state, energy):
    weight = torch.cat([block.first.weight, block.from_energy.weight], 1)
    hidden = F.conv3d(torch.cat([F.silu(state), energy], 1), weight, block.first.bias, padding=1)
    change = block.second(F.silu(hidden))
    gate = block.excite(F.silu(block.squeeze(change.mean((2, 3, 4))))).sigmoid()
    return state + gate[..., None, None, None] * change


def step_seconds(step):
    step()
    times = []
    for _ in range(5):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return np.median(times)


def cnn_variants(training, compiled):
    [batch] = training.feed.batches(range(1))
    tuned, plain = training.build(), training.build().to(memory_format=torch.contiguous_format)
    seconds = {"tuned": step_seconds(lambda: tuned(batch).sum().backward())}
    with (
        mock.patch.object(cnn.Block, "forward", plain_block),
        mock.patch.object(cnn, "_channels_last", lambda x: x),
    ):
        seconds["plain"] = step_seconds(lambda: plain(batch).sum().backward())
    dense = cnn._channels_last(torch.zeros(len(batch), 1, *tuned.cells))
    first = step_seconds(lambda: tuned.stages[0].halve(dense).sum().backward())
    print(f"the first layer is {first / seconds['tuned']:.1%} of a step: all that a sparse one could save")
    if compiled:
        for stage in tuned.stages:
            stage.compile(dynamic=False)
        seconds["tuned and compiled"] = step_seconds(lambda: tuned(batch).sum().backward())
    for name, value in seconds.items():
        print(f"CNN, {name}, one core: {len(batch) / value:.1f} events/s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--compile", action="store_true", help="also try torch.compile, which takes minutes")
    compiled = parser.parse_args().compile
    with tempfile.TemporaryDirectory() as scratch:
        subjects = dict(trainings(Location.of(scratch)))
        torch.set_num_threads(1)
        cnn_variants(subjects["cnn"], compiled)
        one_core = rate(subjects["track"], "track, bare loop, one core", None)
        torch.set_num_threads(2)
        two_threads = rate(subjects["track"], "track, bare loop, two threads", None)
        with connect():
            one_worker = rate(subjects["track"], "track, Ray Train, one worker", 1)
            track, dense = (rate(subjects[name], f"{name}, Ray Train, two workers", 2) for name in ROWS)
    print(f"track against the CNN: {track / dense:.0f}×")
    print(f"one worker against the bare loop on the same cores: {one_worker / two_threads - 1:+.0%}")
    print(f"two workers against the bare loop on one core: {track / one_core:.2f}×")
