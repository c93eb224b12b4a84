"""The track network: convolutions along z over an event in the frame of its track.

It measures the two things that tell a muon's energy. The mean of its layers' states is a learnt spectrum of
the deposits. And each layer says where in its cell the track lies, and how surely, from which a weighted
least-squares fit inside the network takes the bend.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from calibray.muon.detector import Detector
from calibray.muon.networks import frame
from calibray.training.heads import Head
from calibray.training.network import Network

FIT_NUMBERS = 4
SUMMARY_WIDTH = 128


class AlongZ(nn.Module):
    """A convolution over three layers, `spacing` apart, as one matrix product on `(events, layers, channels)`."""

    def __init__(self, inputs: int, outputs: int, spacing: int = 1) -> None:
        super().__init__()
        self.linear, self.spacing = nn.Linear(3 * inputs, outputs), spacing

    def forward(self, state: Tensor) -> Tensor:
        padded = F.pad(state, (0, 0, self.spacing, self.spacing))
        return self.linear(torch.cat([padded[:, : state.shape[1]], state, padded[:, 2 * self.spacing :]], 2))


class TrackNetwork(Network):
    depth: Tensor
    cell_mm: Tensor

    def __init__(self, detector: Detector, head: Head, width: int = 48, blocks: int = 2) -> None:
        super().__init__(head)
        self.register_buffer("depth", torch.tensor(detector.centres_mm(0) / detector.size_mm[0]).float())
        self.register_buffer("cell_mm", torch.tensor(detector.cell_size_mm[1:]))
        self.stem = AlongZ(frame.DRIFT + 1, width)
        self.blocks = nn.ModuleList(AlongZ(width, width, 2**block) for block in range(blocks))
        self.places = nn.Linear(width, 4)
        self.summary = nn.Sequential(
            nn.Linear(width + frame.RINGS + 2 * FIT_NUMBERS, SUMMARY_WIDTH),
            nn.SiLU(),
            nn.Linear(SUMMARY_WIDTH, SUMMARY_WIDTH),
            nn.SiLU(),
            nn.Linear(SUMMARY_WIDTH, head.width),
        )
        nn.init.zeros_(self.places.weight)

    def outputs(self, *tensors: Tensor) -> Tensor:
        [layers] = tensors
        energies, counts = layers[..., : frame.COUNT], layers[..., frame.COUNT : frame.IMBALANCE]
        depth = self.depth.expand(len(layers), -1)[..., None]
        inputs = [
            energies / 2 + 0.5,
            counts / 2 - 1.5,
            3 * layers[..., frame.IMBALANCE : frame.DRIFT],
            2 * depth - 1,
        ]
        state = F.silu(self.stem(torch.cat(inputs, 2)))
        for block in self.blocks:
            state = state + F.silu(block(state))
        shift, sureness = self.places(state).chunk(2, 2)
        position = layers[..., frame.DRIFT :] + layers[..., frame.CENTROID : frame.DRIFT] + shift / 4
        bend = _parabola(self.depth[:, None] ** 2, self.cell_mm * position, F.softplus(2 * sureness) + 1e-3)
        totals = energies[..., : frame.RINGS].exp().mean(1).log() / 2
        return self.summary(torch.cat([2 * state.mean(1), totals, bend], 1))


def _parabola(square: Tensor, position: Tensor, weight: Tensor) -> Tensor:
    """Fit position = a + c · depth², in x and in y: the bend c, in two forms, its information, and the misfit."""
    total = weight.sum(1, keepdim=True)
    square = square - (weight * square).sum(1, keepdim=True) / total
    position = position - (weight * position).sum(1, keepdim=True) / total
    information = (weight * square**2).sum(1, keepdim=True) + 1e-4
    bend = (weight * square * position).sum(1, keepdim=True) / information
    misfit = (weight * (position - bend * square) ** 2).sum(1, keepdim=True) / total
    numbers = [
        torch.asinh(2 * bend),
        (bend**2 + 0.01).log() / 2,
        information.log() / 2,
        (misfit + 0.01).log() / 2,
    ]
    return torch.cat(numbers, 1).flatten(1)
