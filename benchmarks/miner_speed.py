"""CICYMiner's training speed against the same network on plain `conv2d`, side by side in float32.

    python benchmarks/miner_speed.py [--device cuda]

A step is the gradient of a batch of 64. Time is the processor's on one core, and the clock's on a GPU.
± is the spread of the steps.
"""

import argparse
import time
import warnings
from unittest import mock

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional as F

from calibray.cicy.networks import miner
from calibray.cicy.networks.settings import PADDED, MinerSettings
from calibray.storage.columns import to_column
from calibray.training.networks.gradients import backpropagation

BATCH = 64


def plain_module(module, state):
    """The module as anyone would write it, on states of `(matrices, channels, rows, columns)`."""
    down, along = module.down.weight.permute(2, 1, 0), module.along.weight.permute(2, 1, 0)
    if state.shape[-1] == 1:
        state = state.permute(2, 3, 0, 1)
    both = [
        F.conv2d(state, down[..., None], module.down.bias, padding="same"),
        F.conv2d(state, along[:, :, None], module.along.bias, padding="same"),
    ]
    norm = module.norm
    return F.batch_norm(
        torch.cat(both, 1).relu(), norm.running_mean, norm.running_var, norm.weight, norm.bias, True
    ).relu()


def rate(label, dimension, device, replay):
    rng = np.random.default_rng(0)
    matrices = rng.integers(0, 3, (BATCH, *PADDED[dimension]), np.int8)
    batch = pa.table(
        {"inputs": to_column(matrices), "theta": to_column(rng.random((BATCH, 2 * dimension - 4)))}
    )
    network = MinerSettings().build(dimension).to(device)
    network.is_static = replay
    step, rates = backpropagation(network, BATCH), []
    clock, warm, steps = (time.process_time, 1, 3) if device == "cpu" else (time.perf_counter, 3, 20)
    for _ in range(warm + steps):
        start = clock()
        step(batch).item()
        rates.append(BATCH / (clock() - start))
    rates = rates[warm:]
    print(f"{dimension}-folds, {label}: {np.median(rates):,.1f} ± {np.std(rates, ddof=1):,.1f} matrices/s")
    return np.median(rates)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Using padding='same'")
    torch.backends.cudnn.allow_tf32 = False
    for dimension in PADDED:
        ours = rate("calibray", dimension, device, replay=True)
        with (
            mock.patch.object(miner.Inception, "forward", plain_module),
            mock.patch.object(miner.Output, "forward", lambda output, state: output.layers(state.flatten(1))),
        ):
            plain = rate("conv2d", dimension, device, replay=False)
            if device == "cuda":
                rate("conv2d, with its step recorded too", dimension, device, replay=True)
        print(f"{dimension}-folds: {ours / plain:.1f}× conv2d", flush=True)
