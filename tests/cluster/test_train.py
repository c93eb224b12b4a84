"""The CNN under Ray Train, against the same network in this process."""

import os
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch
import torch.distributed as distributed

from calibray.cluster.resources import live_nodes, place
from calibray.cluster.train import run_on_workers, train
from calibray.muon.detector import Detector
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.storage.columns import to_column
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.networks import loop
from calibray.training.networks.checkpoints import read_outcome
from calibray.training.networks.gradients import backpropagation

DETECTOR = Detector(cells=(10, 8, 8))
# A GPU's convolutions round to TensorFloat-32.
DEVICES = pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({"device": "cpu", "workers": 2}, 1e-4), pytest.param({"device": "gpu"}, 2e-2, marks=pytest.mark.gpu)],
    ids=["two CPUs", "GPUs"],
)


def cnn_training(folder, settings):
    # An odd batch, so that the workers' shares are unequal.
    training = {"epochs": 2, "batch_size": 15, "learning_rate": 1e-3} | settings
    cnn = {"batch_norm": True, "features": True, "training": training}
    model = MuonTask(detector=DETECTOR, bounds=(50, 8000), models={"cnn": cnn}).model("cnn")
    [events] = Simulation(events=60, detector=DETECTOR).batches()
    table = pa.table({"hits": model.encode(events), "theta": to_column(events.energy[:, None])})
    pq.write_table(table, folder / "rows.parquet", row_group_size=16)
    data = Dataset.open(folder / "rows.parquet")
    return model.learner.training(data, data, "hits", 0, Location.of(folder))


@DEVICES
def test_workers_together_get_the_gradient_of_one(cluster, tmp_path, settings, tolerance):
    training = cnn_training(tmp_path, settings)
    placement = place(training.settings, live_nodes())

    def gradients(rank=0, workers=1, device="cpu", is_mixed=False):
        torch.manual_seed(0)
        network = training.build()
        network.is_mixed = is_mixed
        # Blocks start as the identity, which would leave most gradients at zero.
        for parameter in network.parameters():
            parameter.data += 0.05 * torch.randn(parameter.shape)
        [batch] = training.feed.batches(range(1), rank, workers)
        backpropagation(network.to(device), training.feed.batch_rows)(batch)
        return {name: each.grad.cpu().contiguous().clone() for name, each in network.named_parameters()}

    def work():
        rank = distributed.get_rank()
        for is_mixed in False, True:
            found = gradients(rank, placement.workers, "cuda" if placement.gpu else "cpu", is_mixed)
            safetensors.torch.save_file(found, tmp_path / f"{rank}-{is_mixed}.safetensors")

    run_on_workers(work, placement)
    for rank in range(placement.workers):
        files = (tmp_path / f"{rank}-{is_mixed}.safetensors" for is_mixed in (False, True))
        found, mixed = map(safetensors.torch.load_file, files)
        for name, expected in gradients().items():
            assert (found[name] - expected).norm() < tolerance * expected.norm(), name
        whole, rounded = (torch.cat([each[name].flatten() for name in found]) for each in (found, mixed))
        assert 0 < (rounded - whole).norm() < 0.05 * whole.norm()


@DEVICES
def test_training_outlives_a_worker_and_ends_where_one_process_does(cluster, tmp_path, settings, tolerance):
    training = cnn_training(tmp_path, settings)

    def mortal():
        loop.CHECKPOINT_SECONDS = -1

        def die(*_):
            if training.checkpoint.is_file() and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)

        network = training.build()
        network.dense.register_forward_pre_hook(die)
        return network

    alone = replace(training, checkpoint=Location.of(tmp_path / "alone")).run()
    train(replace(training, build=mortal))
    _, together = read_outcome(training.checkpoint)
    assert (tmp_path / "died").exists()
    expected = [epoch.validation_loss for epoch in alone.epochs]
    assert [epoch.validation_loss for epoch in together.epochs] == pytest.approx(expected, rel=10 * tolerance)
    assert expected[1] < expected[0]
