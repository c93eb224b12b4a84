"""CICYMiner (Erbin, Finotello, Schneider and Tamaazousti, 2021): Inception modules in a branching tree.

States are `(rows, columns, matrices, channels)`, so that both convolutions are products of whole blocks.
"""

from collections.abc import Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from calibray.cicy.networks.convolution import WholeAxisConvolution
from calibray.cicy.networks.heads import MinerHead
from calibray.training.networks.network import Network
from calibray.training.networks.workers import BatchNorm

# The filters of each module. A branch's first module feeds both its main and its auxiliary part.
TRUNK = (128, 128)
BRANCHES = {
    "h11": (64, (32,), (16,)),
    "h21": (128, (64, 64, 32), (128, 64, 32)),
    "h31": (128, (64, 32), (32, 32)),
    "h22": (128, (128, 64, 32), (128, 32)),
}
DROPOUT = 0.2
DENSE_WIDTH = 4

# The constants are those of Keras.
_batch_norm = partial(BatchNorm, eps=1e-3, momentum=0.01)


class Inception(nn.Module):
    """One convolution down the whole height and one along the whole width, side by side."""

    def __init__(self, shape: tuple[int, int], inputs: int, filters: int) -> None:
        super().__init__()
        self.down, self.along = (WholeAxisConvolution(length, inputs, filters) for length in shape)
        self.norm = _batch_norm(2 * filters)

    def forward(self, state: Tensor) -> Tensor:
        both = torch.cat([self.down(state), self.along(state.transpose(0, 1)).transpose(0, 1)], 3)
        return self.norm(both.relu_()).relu()


class Output(nn.Module):
    """One Hodge number, which cannot be negative."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        dense, last = nn.Linear(inputs, DENSE_WIDTH), nn.Linear(DENSE_WIDTH, 1)
        self.layers = nn.Sequential(nn.Dropout(DROPOUT), dense, _batch_norm(DENSE_WIDTH), last, nn.ReLU())
        for layer in (dense, last):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, state: Tensor) -> Tensor:
        return self.layers(state.permute(2, 0, 1, 3).flatten(1))


class Miner(Network):
    is_static = True
    prediction_rows = 128

    def __init__(self, head: MinerHead, shape: tuple[int, int], largest_entry: int, share: float) -> None:
        super().__init__(head)
        self.largest_entry = largest_entry

        def chain(inputs: int, filters: Sequence[int]) -> tuple[nn.Sequential, int]:
            modules = nn.Sequential()
            for count in (max(1, round(share * published)) for published in filters):
                modules.append(Inception(shape, inputs, count))
                inputs = 2 * count
            return modules, inputs

        self.trunk, trunk_channels = chain(1, TRUNK)
        self.forks, self.main, self.auxiliary = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for first, *parts in (BRANCHES[name] for name in head.names):
            fork, fork_channels = chain(trunk_channels, [first])
            self.forks.append(fork)
            for branches, filters in zip((self.main, self.auxiliary), parts, strict=True):
                modules, channels = chain(fork_channels, filters)
                branches.append(modules.append(Output(shape[0] * shape[1] * channels)))

    def outputs(self, *tensors: Tensor) -> Tensor:
        [matrices] = tensors
        branches = [cast(nn.Sequential, each) for each in (*self.main, *self.auxiliary)]
        with self.reduced_precision():
            trunk = self.trunk((matrices / self.largest_entry).permute(1, 2, 0)[..., None])
            forks = [fork(trunk) for fork in self.forks]
            states = [branch[:-1](state) for branch, state in zip(branches, 2 * forks, strict=True)]
        ends = zip(branches, states, strict=True)
        return torch.cat([branch[-1](state.to(matrices.dtype)) for branch, state in ends], 1)
