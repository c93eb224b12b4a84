"""The layers as the track network meets them: all alike, or each row's own.

With its own, a row may end in layers of zeros, so that rows of different detectors share a batch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import torch
from torch import Tensor

# A channel's size enters as its logarithm, relative to a typical one: a tenth of the length, or four cells.
TYPICAL_SHARE, TYPICAL_CELLS = 0.1, 4.0


@dataclass(frozen=True)
class EqualLayers:
    """`depth` is as `frame.depths` gives it, and `width` that of the track's channel, in cells."""

    depth: Tensor
    counts: ClassVar[float] = 1

    @property
    def width(self) -> Tensor:
        return self.depth.new_ones(())

    @property
    def inputs(self) -> list[Tensor]:
        return []

    def steps(self, drift: Tensor) -> Tensor:
        """From each layer to the next, in channels."""
        return drift.diff(dim=1)

    def masked(self, values: Tensor) -> Tensor:
        return values

    def mean(self, values: Tensor) -> Tensor:
        """Along z, of `(events, layers, numbers)`."""
        return values.mean(1)


@dataclass(frozen=True)
class UnequalLayers:
    """The same, from the `frame.GEOMETRY` of each event and layer."""

    INPUTS: ClassVar[int] = 3

    share: Tensor
    depth: Tensor
    across: Tensor
    up: Tensor

    @cached_property
    def counts(self) -> Tensor:
        return (self.share > 0).float()

    @cached_property
    def width(self) -> Tensor:
        return self.across.clamp(min=1)

    @property
    def inputs(self) -> list[Tensor]:
        sizes = self.share / TYPICAL_SHARE, self.across / TYPICAL_CELLS, self.up / TYPICAL_CELLS
        return [torch.stack(sizes, 2).clamp(min=1e-4).log()]

    def steps(self, drift: Tensor) -> Tensor:
        wider = torch.maximum(self.width[:, 1:], self.width[:, :-1])
        return drift.diff(dim=1) * (self.counts[:, 1:] / wider)[..., None]

    def masked(self, values: Tensor) -> Tensor:
        return values * self.counts[..., None].to(values.dtype)

    def mean(self, values: Tensor) -> Tensor:
        return (self.share[:, None] @ values)[:, 0]


Geometry = EqualLayers | UnequalLayers
