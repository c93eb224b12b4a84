"""A network on a matrix's non-zero entries, whose answer does not depend on the order of rows or columns.

Each entry has a state. In every block it hears from other entries, along the channels of `circuit`. Each
row and each column then adds a term to each Hodge number, so larger matrices need nothing new. Some of a
term's units are exponentials of sums, which lets it learn products over its entries.
"""

import warnings
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from calibray.cicy.networks.circuit import CHANNELS, FEATURES, LOCAL_FEATURES, circuits
from calibray.cicy.networks.heads import EquivariantHead
from calibray.training.networks.network import Network

PRODUCTS = 16

warnings.filterwarnings("ignore", "Sparse (CSR tensor support is in beta|invariant checks are implicitly)")


class _Hear(torch.autograd.Function):
    """A product with a symmetric sparse matrix, which is its own gradient."""

    @staticmethod
    def forward(context: Any, channels: Tensor, said: Tensor) -> Tensor:
        context.channels = channels
        return _heard(channels, said)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _heard(context.channels, gradient)


def _heard(channels: Tensor, said: Tensor) -> Tensor:
    return (channels @ said.reshape(len(channels), -1)).reshape(said.shape)


class EquivariantBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        messages = CHANNELS * width // 4
        self.say, self.think = nn.Linear(width, messages), nn.Linear(width + messages, width)
        self.change = nn.Linear(width, width)
        self.change.weight.data *= 0.5

    def forward(self, state: Tensor, channels: Tensor) -> Tensor:
        own = F.layer_norm(state, state.shape[1:])
        heard = _Hear.apply(channels, self.say(own))
        return state + self.change(F.silu(self.think(torch.cat([own, heard], 1))))


class Terms(nn.Module):
    """What each row, or each column, adds to the Hodge numbers."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, width + PRODUCTS), nn.Linear(width, width)
        self.factors, self.last = nn.Linear(LOCAL_FEATURES, PRODUCTS), nn.Linear(width + PRODUCTS, outputs)
        self.last.weight.data *= 0.3

    def forward(self, state: Tensor, local: Tensor, line: Tensor, lines: int) -> Tensor:
        hidden, correction = self.first(_sums(state, line, lines)).tensor_split([state.shape[1]], 1)
        logarithms = _sums(self.factors(local) + 0.3, line, lines) + 0.1 * correction
        return self.last(torch.cat([F.silu(self.second(F.silu(hidden))), logarithms.clamp(max=8).exp()], 1))


class Equivariant(Network):
    prediction_rows = 1024

    def __init__(self, head: EquivariantHead, width: int, blocks: int) -> None:
        super().__init__(head)
        self.embed = nn.Linear(FEATURES, width)
        self.embed.weight.data *= 2
        self.blocks = nn.ModuleList(EquivariantBlock(width) for _ in range(blocks))
        self.rows, self.columns = Terms(width, head.width), Terms(width, head.width)

    def collate(self, inputs: pa.Array) -> list[Tensor]:
        return [torch.zeros(len(inputs), self.head.width), *map(torch.from_numpy, circuits(inputs))]

    def outputs(self, *tensors: Tensor) -> Tensor:
        totals, features, row, column, row_owner, column_owner, starts, senders, weights = tensors
        size = (len(starts) - 1,) * 2
        channels = torch.sparse_csr_tensor(starts, senders, weights, size, check_invariants=False)
        state, local = self.embed(features), features[:, :LOCAL_FEATURES]
        for block in self.blocks:
            state = block(state, channels)
        for terms, line, owner in ((self.rows, row, row_owner), (self.columns, column, column_owner)):
            totals = totals.index_add(0, owner, terms(state, local, line, len(owner)))
        return totals


def _sums(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups, values.shape[1]).index_add_(0, group, values)
