"""Composite quantile regression (Zou and Yuan, 2008) by networks with one hidden layer.

With inputs x, which end in a 1, a member's quantiles are q = z + x S + hardswish(x A) B. It minimises
Σᵢ Σₖ ρₖ(yᵢ − qₖ(xᵢ)) over its half of the rows, where ρₖ is the pinball loss at level Φ(zₖ), under a Gaussian
prior on the weights. This is the only part of inference that needs PyTorch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from scipy import special
from torch import Tensor

from calibray.inference.critical_values.ensemble.basis import Splines
from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.soap import Soap

# A batch is an eighth of a member's rows, within these limits. It grows past them to give this many epochs.
BATCH_ROWS, FEWEST_EPOCHS = (32, 384), 4
WARM_UP_STEPS, DECAY_SHARE = 30, 0.7
# The kink of the pinball loss is smoothed over this many standard deviations.
SMOOTHING = 0.04


@dataclass(frozen=True)
class Members:
    """Trained networks, with the arrays of `Networks`.

    Attributes:
        unseen: by member and row, whether the row was kept from the member.
    """

    terms: np.ndarray
    output: np.ndarray
    unseen: np.ndarray


class Stack:
    """Members that are trained side by side. Their weights are scaled so that all have the same prior."""

    def __init__(
        self,
        members: int,
        inputs: int,
        directions: np.ndarray,
        constants: Constants,
        rng: np.random.Generator,
    ) -> None:
        self._directions, self._gain, self._width = _tensor(directions), constants.gain, constants.width
        self.weights = [
            _tensor(rng.normal(0, inputs**-0.5, (members, inputs, self._width))).requires_grad_(),
            _tensor(rng.normal(0, 0.02, (members, self._width + inputs, len(directions)))).requires_grad_(),
        ]

    def matrices(self) -> tuple[Tensor, Tensor, Tensor]:
        """A, B and S."""
        first, second = self.weights[0], self.weights[1] @ self._directions
        return self._gain * first, second[:, : self._width] / self._gain, second[:, self._width :]

    def __call__(self, inputs: Tensor) -> Tensor:
        hidden, output, skip = self.matrices()
        return torch.baddbmm(inputs @ skip, torch.nn.functional.hardswish(inputs @ hidden), output)


def train_members(
    theta: np.ndarray,
    response: np.ndarray,
    probits: np.ndarray,
    steps: int,
    penalty: float,
    constants: Constants,
    item: tuple[int, np.random.SeedSequence, list[Splines]],
) -> Members:
    """Train a number of pairs of members, from a seed, on some splines. The two of a pair share no row."""
    pairs, rng, splines, rows = item[0], np.random.default_rng(item[1]), item[2], len(theta)
    columns = [each.at(column).astype(np.float32) for each, column in zip(splines, theta.T, strict=True)]
    inputs = np.hstack([*columns, np.ones((rows, 1), np.float32)])
    halves = np.vstack([rng.permutation(rows)[: rows // 2 * 2].reshape(2, -1) for _ in range(pairs)])
    batch = max(int(np.clip(rows // 16, *BATCH_ROWS)), FEWEST_EPOCHS * rows // (2 * steps))
    x, y, z, levels = map(_tensor, (inputs, response, probits, special.ndtr(probits)))
    # Weights that follow the spacing of the probits are efficient for the location of a Gaussian. The tail
    # needs more, or its few rows would not move it against the prior.
    emphasis = _tensor(np.gradient(probits) * np.maximum(probits, 1) / batch)
    with _one_thread():
        stack = Stack(len(halves), inputs.shape[1], _directions(response, probits, constants), constants, rng)
        optimisers, decay = list(map(Soap, stack.weights)), penalty / halves.shape[1]
        for step, chosen in zip(range(steps), _batches(halves, batch, rng), strict=False):
            fitted = stack(x.index_select(0, chosen.ravel()).unflatten(0, chosen.shape))
            above = torch.sigmoid((z + fitted.detach() - y[chosen, None]) / SMOOTHING)
            gradients = torch.autograd.grad(fitted, stack.weights, (above - levels) * emphasis)
            schedule = min(1, (step + 1) / WARM_UP_STEPS, (1 - step / steps) / DECAY_SHARE)
            for optimiser, weights, gradient in zip(optimisers, stack.weights, gradients, strict=True):
                pull = weights.detach() / (1 + (weights.detach() / constants.heavy_from) ** 2)
                optimiser.step(gradient.add(pull, alpha=decay), schedule * constants.learning_rate)
        hidden, output, skip = (each.detach().numpy() for each in stack.matrices())
    skip[:, -1] += probits
    unseen = np.ones((len(halves), rows), bool)
    np.put_along_axis(unseen, halves, False, axis=1)
    return Members(_tabulated(np.dstack([hidden, skip]), splines), output.mT.copy(), unseen)


def _tabulated(first_layer: np.ndarray, splines: list[Splines]) -> np.ndarray:
    """The first layer is linear in splines that are linear between nodes, so it is a table over the nodes."""
    *blocks, biases = np.split(
        first_layer.swapaxes(0, 1), np.cumsum([each.values.shape[1] for each in splines])
    )
    terms = [np.tensordot(each.values, block, 1) for each, block in zip(splines, blocks, strict=True)]
    terms[0] += biases
    return np.concatenate(terms, dtype=np.float32)


def _directions(response: np.ndarray, probits: np.ndarray, constants: Constants) -> np.ndarray:
    """How each output moves the quantiles: a location and a scale, which all levels share, and a shape.

    A change of shape moves one central quantile, or all of the upper tail from one quantile on.
    """
    location = max(np.ptp(np.quantile(response, [0.05, 0.95])) / 3.3, 1)
    in_tail = probits[:, None] > 1
    shapes = np.where(in_tail, probits[:, None] * (probits >= probits[:, None]), np.eye(len(probits)))
    return np.vstack([np.full(len(probits), location), 0.4 * probits, constants.shape_share * shapes])


def _tensor(array: np.ndarray) -> Tensor:
    return torch.tensor(array, dtype=torch.float32, device="cpu")


def _batches(halves: np.ndarray, batch: int, rng: np.random.Generator) -> Iterator[Tensor]:
    while True:
        epoch = torch.tensor(rng.permuted(halves, axis=1))
        yield from epoch[:, : epoch.shape[1] // batch * batch].split(batch, dim=1)


@contextmanager
def _one_thread() -> Iterator[None]:
    """The matrices are too small to share, and the result must not depend on the number of threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)
