"""Schedules, Muon, and steps that do not depend on the number of workers."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from calibray.training.history import Epoch
from calibray.training.networks.optimisers import optimisers_for, orthogonalised
from calibray.training.networks.schedules import learning_rate
from calibray.training.settings import TrainingSettings


@given(st.lists(st.integers(0, 6), max_size=30), st.integers(1, 4))
def test_the_plateau_schedule_is_that_of_pytorch(losses, patience):
    settings = TrainingSettings(schedule="plateau", plateau_epochs=patience, warm_up=0, learning_rate=1)
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    # PyTorch waits for one epoch more than its patience.
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "min", 0.3, patience - 1, eps=0)
    for loss in losses:
        reference.step(loss)
    epochs = [Epoch(training_loss=0, validation_loss=loss, seconds=0) for loss in losses]
    assert learning_rate(settings, 0.5, epochs) == pytest.approx(optimiser.param_groups[0]["lr"])


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_orthogonalising_keeps_the_singular_vectors(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalised(matrices) @ right.mT
    torch.testing.assert_close(values, values.diagonal(dim1=1, dim2=2).diag_embed(), atol=1e-3, rtol=0)
    assert ((values.diagonal(dim1=1, dim2=2) - 0.9).abs() < 0.3).all()


def test_muon_takes_the_steps_of_pytorchs():
    torch.manual_seed(0)
    layer = nn.Linear(32, 16)
    start, twin = layer.weight.detach().clone(), nn.Parameter(layer.weight.detach().clone())
    _, ours = optimisers_for(layer, TrainingSettings(optimiser="muon", weight_decay=0.5))
    ours.param_groups[0]["lr"] = 0.05
    reference = torch.optim.Muon([twin], lr=0.05, weight_decay=0.5, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        twin.grad = torch.randn_like(twin)
        layer.weight.grad = twin.grad.clone()
        ours.step()
        reference.step()
    # PyTorch's is in bfloat16.
    assert (layer.weight - twin).norm() < 0.03 * (twin - start).norm()


WORKER = """
import sys, numpy, torch, torch.distributed as distributed
from calibray.training.networks.workers import BatchNorm, summed

folder, rank = sys.argv[1], int(sys.argv[2])
distributed.init_process_group("gloo", f"file://{folder}/meeting", world_size=2, rank=rank)
rows, upstream = torch.tensor(numpy.load(f"{folder}/given.npy"))[:, [slice(3), slice(3, None)][rank]]
norm = BatchNorm(4)
output = norm(rows.requires_grad_())
output.backward(upstream)
parts = [output, rows.grad, summed(norm.weight.grad), norm.running_mean, norm.running_var]
numpy.savez(f"{folder}/{rank}.npz", *(part.detach() for part in parts))
distributed.destroy_process_group()
"""


def test_two_workers_normalise_a_batch_as_one_does(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    given = np.random.default_rng(0).normal(3, 2, (2, 8, 4)).astype(np.float32)
    np.save(tmp_path / "given.npy", given)
    workers = [subprocess.Popen([sys.executable, "-c", WORKER, tmp_path, rank]) for rank in "01"]
    rows, norm = torch.tensor(given[0], requires_grad=True), nn.BatchNorm1d(4)
    output = norm(rows)
    output.backward(torch.tensor(given[1]))
    assert [worker.wait(120) for worker in workers] == [0, 0]
    for rank, own in enumerate([slice(3), slice(3, None)]):
        expected = [output[own], rows.grad[own], norm.weight.grad, norm.running_mean, norm.running_var]
        for found, part in zip(np.load(tmp_path / f"{rank}.npz").values(), expected, strict=True):
            np.testing.assert_allclose(found, part.detach(), atol=1e-5)
