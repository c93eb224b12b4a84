"""The paper's CNN, written plainly and tuned, side by side.

    python benchmarks/cnn_speed.py [--compile] [--device cuda]

A step is the gradient of one batch. Time is the processor's on one core, and the clock's on a GPU.
± is the spread of the steps.
"""

import argparse
import time
from functools import partial
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional as F

from calibray.muon.networks import cnn
from calibray.muon.networks.folding import FoldedConvolution
from calibray.muon.simulation import Simulation
from calibray.muon.task import MuonTask
from calibray.storage.columns import to_column
from calibray.training.networks.gradients import backpropagation


def plain_block(block, state, energy):
    weight = torch.cat([block.first.weight, block.from_energy.weight], 1)
    hidden = F.conv3d(torch.cat([F.silu(state), energy], 1), weight, block.first.bias, padding=1)
    change = block.second(F.silu(hidden))
    gate = block.excite(F.silu(block.squeeze(change.mean((2, 3, 4))))).sigmoid()
    return state + gate[..., None, None, None] * change


def rate(label, step, events, device):
    clock, rates = time.process_time if device == "cpu" else time.perf_counter, []
    for _ in range(7):
        start = clock()
        step()
        torch.zeros((), device=device).item()
        rates.append(events / (clock() - start))
    print(f"{label}: {np.median(rates[2:]):,.1f} ± {np.std(rates[2:], ddof=1):,.1f} events/s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--compile", action="store_true", help="also try torch.compile, which takes minutes")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    options = parser.parse_args()
    device, rows = options.device, 32 if options.device == "cpu" else 256
    torch.set_num_threads(1)
    [events] = Simulation(events=rows).batches(rows=rows)
    theta = to_column(events.energy[:, None])

    def step_of(layout=torch.channels_last_3d, replay=False, mixed=False, **settings):
        model = MuonTask(detector=events.detector, bounds=(50, 8000), models={"cnn": settings}).model("cnn")
        network = model.learner.build().to(device, memory_format=layout)
        network.is_static, network.is_mixed = replay, mixed
        return network, partial(
            backpropagation(network, rows), pa.table({"inputs": model.encode(events), "theta": theta})
        )

    with mock.patch.object(FoldedConvolution, "forward", torch.nn.Conv3d.forward):
        with (
            mock.patch.object(cnn.ResidualBlock, "forward", plain_block),
            mock.patch.object(cnn, "_channels_last", lambda tensor: tensor),
        ):
            rate("written plainly", step_of(torch.contiguous_format)[1], rows, device)
        tuned, step = step_of()
        rate("with channels last and the energy's convolution apart", step, rows, device)
    if device == "cuda":
        rate("folded too", step, rows, device)
        rate("folded and replayed", step_of(replay=True)[1], rows, device)
    published = {"replay": True, "batch_norm": True, "features": True}
    rate("with batch_norm and features", step_of(**published)[1], rows, device)
    if device == "cuda" or torch.cpu.get_capabilities().get("avx512_bf16"):
        rate("the same in bfloat16", step_of(mixed=True, **published)[1], rows, device)
    dense, first = cnn._channels_last(torch.rand(rows, 1, *tuned.cells, device=device)), tuned.stages[0].halve
    rate(
        "the first layer alone, which a sparse one could save",
        lambda: first(dense).sum().backward(),
        rows,
        device,
    )
    if options.compile:
        for stage in tuned.stages:
            stage.compile(dynamic=False)
        rate("compiled", step, rows, device)
