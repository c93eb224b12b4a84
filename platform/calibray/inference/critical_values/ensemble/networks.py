"""Trained networks as plain arrays, which are evaluated without PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

POINTS_AT_ONCE = 512


@dataclass(frozen=True)
class Networks:
    """Members with one hidden layer, whose units are sums of a piecewise linear term for each parameter.

    Attributes:
        axes: the nodes along each parameter.
        terms: by node, with one parameter after another; member; and hidden unit, then quantile.
        output: by member, quantile and hidden unit.
    """

    axes: tuple[np.ndarray, ...]
    terms: np.ndarray
    output: np.ndarray

    def quantiles(self, theta: np.ndarray) -> np.ndarray:
        """By member, quantile and point."""
        sums = additive(self.axes, self.terms.reshape(len(self.terms), -1), theta, self.is_hidden)
        return self._last_layer @ sums.reshape(len(theta), *self.terms.shape[1:]).transpose(1, 2, 0)

    def held_out(self, theta: np.ndarray, unseen: np.ndarray) -> np.ndarray:
        """By quantile and row, the mean of the members that were not trained on the row."""
        shares = (unseen / unseen.sum(axis=0)).astype(np.float32)
        parts = in_parts(len(theta))
        return np.hstack([np.einsum("mqn,mn->qn", self.quantiles(theta[at]), shares[:, at]) for at in parts])

    @cached_property
    def is_hidden(self) -> np.ndarray:
        members, quantiles, width = self.output.shape
        return np.tile(np.arange(width + quantiles) < width, members)

    @cached_property
    def readout(self) -> np.ndarray:
        """The weight of each unit of each member in the mean of all their quantiles."""
        return self._last_layer.mean(axis=1).ravel() / len(self.output)

    def member(self, number: int) -> "Networks":
        return Networks(self.axes, self.terms[:, [number]].copy(), self.output[[number]])

    @cached_property
    def _last_layer(self) -> np.ndarray:
        members, quantiles, _ = self.output.shape
        return np.dstack([self.output, np.tile(np.eye(quantiles, dtype=np.float32), (members, 1, 1))])


@dataclass(frozen=True)
class QuantileFit:
    """The networks of the quantiles at `probits`.

    Attributes:
        held_out: by quantile and row of T′, the mean of the members that were not trained on the row.
        unseen: by member and row, whether it is one of those.
    """

    networks: Networks
    probits: np.ndarray
    held_out: np.ndarray
    unseen: np.ndarray


def in_parts(points: int) -> list[slice]:
    return [slice(start, start + POINTS_AT_ONCE) for start in range(0, points, POINTS_AT_ONCE)]


def additive(
    axes: Sequence[np.ndarray], terms: np.ndarray, theta: np.ndarray, is_hidden: np.ndarray | None = None
) -> np.ndarray:
    """Σⱼ fⱼ(θⱼ) for each column of `terms`, which holds f at the nodes; hardswish of it for hidden units."""
    starts = np.cumsum([0, *map(len, axes)])
    is_hidden = np.zeros(terms.shape[1], bool) if is_hidden is None else is_hidden
    return _additive(np.concatenate(axes), starts, terms, np.ascontiguousarray(theta, float), is_hidden)


@njit(cache=True, fastmath=True, error_model="numpy")
def _additive(
    nodes: np.ndarray, starts: np.ndarray, terms: np.ndarray, theta: np.ndarray, is_hidden: np.ndarray
) -> np.ndarray:
    zero, one = np.float32(0), np.float32(1)
    sums = np.zeros((len(theta), terms.shape[1]), np.float32)
    for row in range(len(theta)):
        total = sums[row]
        for j in range(theta.shape[1]):
            cell, span = starts[j], starts[j + 1] - starts[j] - 1
            while span > 1:
                cell += span // 2 * (nodes[cell + span // 2] <= theta[row, j])
                span -= span // 2
            along = np.float32((theta[row, j] - nodes[cell]) / (nodes[cell + 1] - nodes[cell]))
            left, right = terms[cell], terms[cell + 1]
            for i in range(len(total)):
                total[i] += left[i] + along * (right[i] - left[i])
        for i in range(len(total)):
            gate = min(max(total[i] * np.float32(1 / 6) + np.float32(0.5), zero), one)
            total[i] *= gate if is_hidden[i] else one
    return sums
