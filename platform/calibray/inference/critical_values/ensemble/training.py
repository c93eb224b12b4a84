"""Composite quantile regression (Zou and Yuan, 2008) by networks with one hidden layer.

With inputs x, which end in a 1, a member's quantiles are q = x S + hardswish(x A) B. It minimises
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

from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.soap import Soap

# A batch is an eighth of a member's rows, within these limits. It grows past them to give this many epochs.
BATCH_ROWS, FEWEST_EPOCHS = (32, 384), 4
WARM_UP_STEPS, DECAY_SHARE = 30, 0.7
# The kink of the pinball loss is smoothed over this many standard deviations.
SMOOTHING = 0.04
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Members:
    """Trained networks, with the member along the first axis of each matrix.

    Attributes:
        hidden: A beside S, from the inputs to the hidden units and to the quantiles.
        output: B, from the hidden units to the quantiles.
        held_out: each row's quantiles, averaged over the members that were not trained on it.
    """

    hidden: np.ndarray
    output: np.ndarray
    held_out: np.ndarray


def train_members(
    inputs: np.ndarray,
    response: np.ndarray,
    probits: np.ndarray,
    steps: int,
    constants: Constants,
    item: tuple[int, np.random.SeedSequence],
) -> Members:
    """Train some pairs of members side by side. The two of a pair share no row."""
    pairs, rng = item[0], np.random.default_rng(item[1])
    rows, size = inputs.shape
    halves = np.vstack([rng.permutation(rows)[: rows // 2 * 2].reshape(2, -1) for _ in range(pairs)])
    batch = max(int(np.clip(rows // 16, *BATCH_ROWS)), FEWEST_EPOCHS * rows // (2 * steps))
    # The outputs are a location, a scale, and a small shift of each quantile, so the levels share strength.
    location = max(np.ptp(np.quantile(response, [0.05, 0.95])) / 3.3, 1)
    shapes = np.vstack([location + 0 * probits, 0.4 * probits, constants.shape_share * np.eye(len(probits))])
    x, y, z, mixing = (
        torch.tensor(each, dtype=torch.float32) for each in (inputs, response, probits, shapes)
    )
    levels = torch.tensor(special.ndtr(probits), dtype=torch.float32)
    spacing = torch.tensor(np.gradient(probits), dtype=torch.float32)

    first, second = (
        torch.tensor(rng.normal(0, deviation, (2 * pairs, *shape)), dtype=torch.float32, requires_grad=True)
        for deviation, shape in [
            (1 / np.sqrt(size), (size, constants.width)),
            (0.02, (constants.width + size, len(shapes))),
        ]
    )

    def matrices() -> tuple[Tensor, Tensor]:
        output, skip = (second @ mixing).split([constants.width, size], dim=1)
        return output, skip

    def quantiles(points: Tensor) -> Tensor:
        output, skip = matrices()
        return z.baddbmm(torch.nn.functional.hardswish(points @ first), output).baddbmm(points, skip)

    with _one_thread():
        optimisers = [Soap(first), Soap(second)]
        for step, chosen in zip(range(steps), _batches(halves, batch, rng), strict=False):
            fitted = quantiles(x.index_select(0, chosen.ravel()).view(*chosen.shape, size))
            above = torch.sigmoid((fitted.detach() - y[chosen, None]) / SMOOTHING)
            gradients = torch.autograd.grad(fitted, [first, second], (above - levels) * spacing / batch)
            rate = constants.learning_rate * min(
                1, (step + 1) / WARM_UP_STEPS, (1 - step / steps) / DECAY_SHARE
            )
            for optimiser, weights, gradient in zip(optimisers, (first, second), gradients, strict=True):
                optimiser.step(
                    gradient.add(weights.detach(), alpha=constants.penalty / halves.shape[1]), rate
                )

        with torch.no_grad():
            unseen = np.ones((2 * pairs, rows), bool)
            np.put_along_axis(unseen, halves, False, axis=1)
            shares = torch.tensor(unseen / unseen.sum(axis=0), dtype=torch.float32)
            blocks = zip(x.split(ROWS_AT_ONCE), shares.split(ROWS_AT_ONCE, dim=1), strict=True)
            held_out = [
                (quantiles(part.expand(2 * pairs, -1, -1)) * share[..., None]).sum(0)
                for part, share in blocks
            ]
            output, skip = matrices()
            skip[:, -1] += z
            return Members(
                torch.cat([first, skip], dim=2).numpy(), output.numpy(), torch.cat(held_out).numpy()
            )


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
