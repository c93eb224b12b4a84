"""A network for observations that are any number of events."""

from collections.abc import Iterator

import pyarrow as pa
import torch
from torch import Tensor, nn

from calibray.errors import InputError
from calibray.storage.event_lists import EventLists
from calibray.training.networks.heads import Head
from calibray.training.networks.network import Network

HIDDEN = 64


class SetNetwork(Network):
    """Deep sets (Zaheer et al., 2017): ρ(Σ φ(event), their mean, their number, the context).

    The log likelihood of independent events is such a sum, and the mean serves where the number says nothing.
    φ is the user's `body`, and ρ has two hidden layers.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, body: nn.Module, features: int, context: int, head: Head) -> None:
        super().__init__(head)
        self.body, self.features, self.context = body, features, context
        width, hidden = 2 * features + 2 + context, max(HIDDEN, features)
        self.rest = nn.Sequential(
            nn.Linear(width, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, head.width),
        )
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def collate(self, inputs: pa.Array) -> list[Tensor]:
        lists = EventLists.unpacked(inputs)
        if lists.context.shape[1] != self.context:
            raise InputError(
                f"observations have {lists.context.shape[1]} numbers of context, so give the SetModule "
                f"context={lists.context.shape[1]}"
            )
        numbers = lists.values, lists.counts, lists.context
        return [*(torch.tensor(each, dtype=torch.float32) for each in numbers), torch.from_numpy(lists.rows)]

    def outputs(self, *tensors: Tensor) -> Tensor:
        return self.rest((self._pooled(*tensors) - self.centre) / self.scale)

    @torch.no_grad()
    def adapt(self, batches: Iterator[pa.Table]) -> None:
        """A thousand events ± 30 would otherwise be lost in their own size, and take long to learn."""
        self.eval()
        pooled = self._pooled(*self._moved(self.collate(next(batches)["inputs"].combine_chunks())))
        self.train()
        self.centre, scale = pooled.mean(0), pooled.std(0, correction=0)
        # A feature that is flat by chance must not be magnified, so those of one pool share a scale.
        for pool in scale[: 2 * self.features].split(self.features):
            pool.fill_(pool.square().mean().sqrt())
        self.scale = torch.where(scale > 1e-6 * self.centre.abs(), scale, 1)

    def _pooled(self, events: Tensor, counts: Tensor, context: Tensor, rows: Tensor) -> Tensor:
        each, counts = self.body(events), counts[:, None]
        if each.shape != (len(events), self.features):
            raise InputError(
                f"the SetModule turns events of shape {tuple(events.shape)} into {tuple(each.shape)}, "
                f"not into {self.features} features for each"
            )
        sums = each.new_zeros(len(counts), self.features).index_add(0, rows, each)
        return torch.cat([sums, sums / counts.clamp(min=1), counts, counts.log1p(), context], 1)
