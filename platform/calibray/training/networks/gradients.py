"""The gradient of a batch's mean loss: computed afresh, or replayed on a GPU."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import torch
from torch import Tensor, nn

from calibray.training.networks.network import Network
from calibray.training.networks.workers import place, replicate

Backpropagate = Callable[[pa.Table], Tensor]
"""Sets the gradients to those of the global batch's mean loss, given this worker's part of that batch.

Returns the mean loss of this part.
"""


def backpropagation(network: Network, global_rows: int) -> Backpropagate:
    if network.is_static and network.device.type == "cuda" and place()[1] == 1:
        return _Replayed(network)
    return partial(_backpropagate, replicate(network), global_rows)


def _backpropagate(replica: nn.Module, global_rows: int, batch: pa.Table) -> Tensor:
    replica.zero_grad()
    losses = replica(batch)
    # Gradients are averaged over workers, whose parts need not be equal.
    (losses.sum() * (place()[1] / global_rows)).backward()
    return losses.detach().mean()


class _Replayed:
    """A CUDA graph of the forward and backward passes: Python starts small kernels slower than they run."""

    def __init__(self, network: Network) -> None:
        self._network, self._graph = network, torch.cuda.CUDAGraph()
        self._arguments: list[Tensor] = []

    def __call__(self, batch: pa.Table) -> Tensor:
        arguments = self._network.arguments(batch)
        if not self._arguments:
            self._arguments = arguments
            self._record()
        for recorded, argument in zip(self._arguments, arguments, strict=True):
            recorded.copy_(argument)
        self._graph.replay()
        return self._loss

    def _record(self) -> None:
        """Libraries set themselves up in a first pass, which must leave no trace on the training."""
        buffers = [(buffer, buffer.clone()) for buffer in self._network.buffers()]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.random.fork_rng([self._network.device]):
            with torch.cuda.stream(stream):
                self._pass()
            stream.synchronize()
            self._network.zero_grad()
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._loss = self._pass()
        for buffer, before in buffers:
            buffer.copy_(before)

    def _pass(self) -> Tensor:
        loss = self._network.weighted_losses(*self._arguments).mean()
        loss.backward()
        return loss.detach()
