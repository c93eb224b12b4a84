"""The three-dimensional CNN of Kieseler et al. (Eur. Phys. J. C 82, 79), which the WALDO paper uses.

Four stages halve the grid (50×32×32 → 26×17×17 → 14×9×9 → 8×5×5 → 5×3×3), each with three pre-activation
residual blocks and squeeze-and-excitation. A fixed channel, the energy summed to each stage's grid, goes into
every block. Each block starts as the identity, so the network also trains without batch normalisation.
"""

import math
from itertools import pairwise

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from calibray.muon.detector import Detector
from calibray.muon.features import NAMES
from calibray.muon.networks.folding import FoldedConvolution
from calibray.storage.columns import to_array
from calibray.training.networks.heads import Head
from calibray.training.networks.network import Network
from calibray.training.networks.workers import BatchNorm

CHANNELS = (8, 12, 18, 27)
BLOCKS = 3
DENSE_WIDTH = 80
SQUEEZE_RATIO = 4
# Deposits span eight decades. They enter as log(1 + E / this), which leaves an empty cell at zero.
DEPOSIT_SCALE_GEV = 1e-3


class ChannelNorm(BatchNorm):
    """Batch normalisation of each channel of `(events, channels, z, x, y)`."""

    def forward(self, state: Tensor) -> Tensor:
        return super().forward(state.movedim(1, -1)).movedim(-1, 1)


class ResidualBlock(nn.Module):
    """A convolution over the state and the energy side by side is the sum of one over each.

    Kept apart, the state's channels fill the processor's vectors, and no gradient is taken for the energy.
    """

    def __init__(self, channels: int, batch_norm: bool) -> None:
        super().__init__()
        norm = ChannelNorm if batch_norm else nn.Identity
        self.first_norm, self.second_norm = norm(channels), norm(channels)
        # The normalisation that follows would take a bias away again.
        self.first = FoldedConvolution(channels, channels, 3, padding=1, bias=not batch_norm)
        self.from_energy = FoldedConvolution(1, channels, 3, padding=1, bias=False)
        self.second = FoldedConvolution(channels, channels, 3, padding=1)
        self.squeeze = nn.Linear(channels, channels // SQUEEZE_RATIO)
        self.excite = nn.Linear(channels // SQUEEZE_RATIO, channels)
        nn.init.kaiming_normal_(self.first.weight)
        nn.init.zeros_(self.second.weight)

    def forward(self, state: Tensor, energy: Tensor) -> Tensor:
        hidden = self.first(F.silu(self.first_norm(state))) + self.from_energy(energy)
        change = self.second(F.silu(self.second_norm(hidden)))
        # With channels last, this is a plain sum over rows, and its gradient keeps the layout.
        mean = change.permute(0, 2, 3, 4, 1).flatten(1, 3).mean(1)
        gate = torch.sigmoid(self.excite(F.silu(self.squeeze(mean))))
        return state + change * gate[..., None, None, None]


class Stage(nn.Module):
    def __init__(self, inputs: int, channels: int, batch_norm: bool) -> None:
        super().__init__()
        self.halve = FoldedConvolution(inputs, channels, 4, stride=2, padding=2)
        self.blocks = nn.ModuleList(ResidualBlock(channels, batch_norm) for _ in range(BLOCKS))

    def forward(self, state: Tensor, energy: Tensor) -> Tensor:
        state = self.halve(_channels_last(state))
        for block in self.blocks:
            state = block(state, energy)
        return state


class CalorimeterCNN(Network):
    """Its rows have the lists `cell` and `deposit`, and `features` if its dense layers take those too."""

    is_static = True

    def __init__(self, detector: Detector, head: Head, batch_norm: bool, takes_features: bool) -> None:
        super().__init__(head)
        self.cells = grid = detector.cells
        self.stages = nn.ModuleList(Stage(*sizes, batch_norm) for sizes in pairwise((1, *CHANNELS)))
        for _ in CHANNELS:
            grid = (grid[0] // 2 + 1, grid[1] // 2 + 1, grid[2] // 2 + 1)
        self.standardise = BatchNorm(len(NAMES)) if takes_features else None
        inputs = (CHANNELS[-1] + 1) * math.prod(grid) + takes_features * len(NAMES)
        widths = (inputs, DENSE_WIDTH, DENSE_WIDTH)
        dense = (layer for width in widths for layer in (nn.Linear(width, DENSE_WIDTH), nn.SiLU()))
        self.dense = nn.Sequential(*dense, nn.Linear(DENSE_WIDTH, head.width))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    @property
    def prediction_rows(self) -> int:  # type: ignore[override]
        """Few enough for a processor's cache, or enough to fill a GPU."""
        return 32 if self.device.type == "cpu" else 512

    def collate(self, inputs: pa.Array) -> list[Tensor]:
        """Events become dense on the network's device, since their hits are much less to send."""
        cells, deposits, *features = inputs.flatten()
        counts, cell, deposit, *rest = (
            torch.tensor(to_array(part), device=self.device)
            for part in (cells.value_lengths(), cells.flatten(), deposits.flatten(), *features)
        )
        energy = deposit.new_zeros(len(inputs), math.prod(self.cells))
        energy[torch.repeat_interleave(counts, output_size=len(cell)), cell.long()] = deposit
        return [energy.view(-1, 1, *self.cells), *rest]

    def outputs(self, *tensors: Tensor) -> Tensor:
        energy, *features = tensors
        state = _compressed(energy)
        for stage in self.stages:
            energy = _summed_in_pairs(energy)
            with self.reduced_precision():
                state = stage(state, _channels_last(_compressed(energy)))
        summary = torch.cat([state.to(energy.dtype), _compressed(energy)], 1).flatten(1)
        if self.standardise is not None:
            # The features have long tails, and some have a sign.
            summary = torch.cat([summary, self.standardise(torch.asinh(*features))], 1)
        return self.dense(summary)


def _channels_last(tensor: Tensor) -> Tensor:
    """One channel fits either layout: only strides that say "channels last" keep a convolution to it."""
    return tensor.to(memory_format=torch.channels_last_3d, copy=tensor.shape[1] == 1)


def _compressed(energy: Tensor) -> Tensor:
    return torch.log1p(energy / DEPOSIT_SCALE_GEV) / 3


def _summed_in_pairs(energy: Tensor) -> Tensor:
    """Each cell's energy in the one cell of the next grid whose kernel has it in its middle."""
    return F.avg_pool3d(F.pad(energy, (1,) * 6), 2, divisor_override=1)
