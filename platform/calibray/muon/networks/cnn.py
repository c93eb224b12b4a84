"""The three-dimensional CNN of Kieseler et al. (Eur. Phys. J. C 82, 79), which the WALDO paper uses.

Four stages halve the grid (50×32×32 → 26×17×17 → 14×9×9 → 8×5×5 → 5×3×3), each with three pre-activation
residual blocks and squeeze-and-excitation. A fixed channel, the energy summed to each stage's grid, goes into
every block. There is no batch normalisation, which would tie a row's loss to the number of workers: each
block starts as the identity instead.
"""

import math

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from calibray.muon.detector import Detector
from calibray.training.networks.heads import Head
from calibray.training.networks.network import Network

CHANNELS = (8, 12, 18, 27)
BLOCKS = 3
DENSE_WIDTH = 80
SQUEEZE_RATIO = 4
# Deposits span eight decades. They enter as log(1 + E / this), which leaves an empty cell at zero.
DEPOSIT_SCALE_GEV = 1e-3


class Block(nn.Module):
    """A convolution over the state and the energy side by side is the sum of one over each.

    Kept apart, the state's channels fill the processor's vectors, and no gradient is taken for the energy.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv3d(channels, channels, 3, padding=1)
        self.from_energy = nn.Conv3d(1, channels, 3, padding=1, bias=False)
        self.second = nn.Conv3d(channels, channels, 3, padding=1)
        self.squeeze = nn.Linear(channels, channels // SQUEEZE_RATIO)
        self.excite = nn.Linear(channels // SQUEEZE_RATIO, channels)
        nn.init.kaiming_normal_(self.first.weight)
        nn.init.zeros_(self.second.weight)

    def forward(self, state: Tensor, energy: Tensor) -> Tensor:
        change = self.second(F.silu(self.first(F.silu(state)).add_(self.from_energy(energy))))
        # With channels last, this is a plain sum over rows, and its gradient keeps the layout.
        mean = change.permute(0, 2, 3, 4, 1).flatten(1, 3).mean(1)
        gate = torch.sigmoid(self.excite(F.silu(self.squeeze(mean))))
        return state + change * gate[..., None, None, None]


class Stage(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.halve = nn.Conv3d(inputs, channels, 4, stride=2, padding=2)
        self.blocks = nn.ModuleList(Block(channels) for _ in range(BLOCKS))

    def forward(self, state: Tensor, energy: Tensor) -> Tensor:
        state = self.halve(_channels_last(state))
        for block in self.blocks:
            state = block(state, energy)
        return state


class CalorimeterCNN(Network):
    prediction_rows = 32

    def __init__(self, detector: Detector, head: Head) -> None:
        super().__init__(head)
        self.cells = grid = detector.cells
        self.stages = nn.ModuleList(map(Stage, (1, *CHANNELS), CHANNELS))
        for _ in CHANNELS:
            grid = (grid[0] // 2 + 1, grid[1] // 2 + 1, grid[2] // 2 + 1)
        widths = ((CHANNELS[-1] + 1) * math.prod(grid), DENSE_WIDTH, DENSE_WIDTH)
        dense = (layer for width in widths for layer in (nn.Linear(width, DENSE_WIDTH), nn.SiLU()))
        self.dense = nn.Sequential(*dense, nn.Linear(DENSE_WIDTH, head.width))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def collate(self, inputs: pa.Array) -> list[Tensor]:
        cell, deposit = inputs.flatten()
        hits = [cell.value_lengths(), cell.flatten()]
        return [
            *(torch.from_numpy(np.array(part, np.int64)) for part in hits),
            torch.tensor(deposit.flatten().to_numpy()),
        ]

    def outputs(self, *tensors: Tensor) -> Tensor:
        counts, cell, deposit = tensors
        energy = deposit.new_zeros(len(counts), math.prod(self.cells))
        energy[torch.repeat_interleave(counts), cell] = deposit
        energy = energy.view(-1, 1, *self.cells)
        state = _compressed(energy)
        for stage in self.stages:
            energy = _summed_in_pairs(energy)
            state = stage(state, _channels_last(_compressed(energy)))
        return self.dense(torch.cat([state, _compressed(energy)], 1).flatten(1))


def _channels_last(tensor: Tensor) -> Tensor:
    """One channel fits either layout: only strides that say "channels last" keep a convolution to it."""
    return tensor.to(memory_format=torch.channels_last_3d, copy=tensor.shape[1] == 1)


def _compressed(energy: Tensor) -> Tensor:
    return torch.log1p(energy / DEPOSIT_SCALE_GEV) / 3


def _summed_in_pairs(energy: Tensor) -> Tensor:
    """Each cell's energy in the one cell of the next grid whose kernel has it in its middle."""
    return F.avg_pool3d(F.pad(energy, (1,) * 6), 2, divisor_override=1)
