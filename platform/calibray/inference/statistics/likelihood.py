"""Likelihood ratios from a learnt posterior and its prior, by L(θ) ∝ p(θ | D) / π(θ).

- "maximised": τ = log [max L / L(θ)], with the maximum over the bounds. That is the ordering of Feldman and
  Cousins (1998), and ACORE (Dalmasso, Izbicki and Lee, 2020).
- "averaged": τ = log [∫ L dπ / L(θ)] = log [π(θ) / p(θ | D)], minus the logarithm of the Bayes factor. That
  is BFF (Dalmasso, Masserano, Zhao, Izbicki and Lee, 2021).

The numerator does not depend on θ, so `pack` finds it once, and puts its logarithm at the end of each row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from calibray.errors import InputError
from calibray.inference.checks import as_numbers, as_rows
from calibray.inference.sets.search.lattice import lattice
from calibray.inference.space import Space
from calibray.inference.statistics.posterior import MixtureDensity, TabulatedDensity
from calibray.inference.statistics.prior import Prior
from calibray.inference.statistics.protocol import Components, Statistic, evaluate

Kind = Literal["maximised", "averaged"]

# A user's maximum is sought from the best of so many points. A compass search has this many rounds.
STARTS, ROUNDS = 61, 24


class LikelihoodRatio(BaseModel, frozen=True):
    """From one of the built-in posteriors. It is stored with its calibration.

    >>> ratio = LikelihoodRatio(posterior=MixtureDensity(), prior=Prior.even((0, 10)))
    >>> data = ratio.pack(MixtureDensity.pack([[1.0]], [[[-1.0]]], [[[[1.0]]]]))
    >>> ratio(data, np.array([1.0])).round(6)  # ((1 + 1)² − (0 + 1)²) / 2
    array([1.5])
    """

    name: Literal["ratio"] = "ratio"
    posterior: Annotated[MixtureDensity | TabulatedDensity, Field(discriminator="name")]
    prior: Prior
    kind: Kind = "maximised"

    def pack(self, data: ArrayLike) -> np.ndarray:
        """Rows for this statistic, from those that the posterior reads."""
        rows, space = as_rows(data, "data"), self.prior.space
        evaluate(self.posterior, rows, space.bounds[:, 0])
        if isinstance(self.posterior, TabulatedDensity):
            starts = np.union1d(self.posterior.knots, self.prior.knots[0])[:, None]
        else:
            starts = self.posterior.components(rows, len(space)).means.swapaxes(0, 1)
        return _packed(self, rows, space, self.kind, starts)

    def location(self, data: np.ndarray) -> np.ndarray:
        return self.posterior.location(data[:, :-1])

    def components(self, data: np.ndarray, parameters: int) -> Components:
        """A mixture's Gaussians, each as high as if the prior were level at its value there."""
        means, whiteners, peaks = MixtureDensity.components(data[:, :-1], parameters)
        return Components(means, whiteners, peaks - self.prior(means) - data[:, -1:])

    def __call__(self, data: np.ndarray, theta: np.ndarray, /) -> np.ndarray:
        points = _checked(data, theta, self.prior)
        return data[:, -1] + self.posterior(data[:, :-1], theta) + self.prior(points)


@dataclass(frozen=True)
class LogProbRatio:
    """From any posterior. It is code, so a stored calibration needs it again: `calibray.load(path, ratio)`.

    Attributes:
        log_prob: from data `(n, d)` and θ `(n, p)` to log p(θ | D), for each row. It may return a tensor.

    >>> ratio = LogProbRatio(lambda x, theta: -((x - theta)[:, 0] ** 2) / 2, Prior.even((0, 10)))
    >>> ratio(ratio.pack([-1.0]), np.array([1.0])).round(6)
    array([1.5])
    """

    log_prob: Callable[[np.ndarray, np.ndarray], ArrayLike]
    prior: Prior
    kind: Kind = "maximised"

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise InputError(f"kind is {self.kind!r}, but must be 'maximised' or 'averaged'")

    def pack(self, data: ArrayLike) -> np.ndarray:
        """Rows for this statistic, from observations shaped `(n,)` or `(n, d)`."""
        space = self.prior.space
        starts = space.from_unit(lattice(STARTS, len(space)))
        return _packed(self, as_rows(data, "data"), space, self.kind, starts)

    def __call__(self, data: np.ndarray, theta: np.ndarray, /) -> np.ndarray:
        points = _checked(data, theta, self.prior)
        logs = as_numbers(self.log_prob(np.array(data[:, :-1]), np.array(points)), "log_prob")
        if logs.size != len(data):
            raise InputError(f"log_prob must give one number for each of {len(data)} rows, not {logs.shape}")
        return data[:, -1] - logs.ravel() + self.prior(points)


def density_of(statistic: Statistic) -> Statistic:
    """The posterior within a built-in ratio, and any other statistic itself."""
    return statistic.posterior if isinstance(statistic, LikelihoodRatio) else statistic


def _checked(data: np.ndarray, theta: np.ndarray, prior: Prior) -> np.ndarray:
    """θ, shaped `(n, p)`."""
    points = theta if theta.ndim == 2 else theta[:, None]
    if data.ndim != 2 or data.shape[1] < 2:
        raise InputError("a likelihood ratio reads the rows that its own `pack` gives")
    if points.shape[1] != len(prior.knots):
        raise InputError(f"θ has {points.shape[1]} parameters, but the prior has {len(prior.knots)}")
    return points


def _packed(ratio: Statistic, rows: np.ndarray, space: Space, kind: Kind, starts: np.ndarray) -> np.ndarray:
    packed = np.column_stack([rows, np.zeros(len(rows))])
    if kind == "maximised":
        packed[:, -1] = -_least(ratio, np.asfortranarray(packed), space, starts)
    return packed


def _least(statistic: Statistic, data: np.ndarray, space: Space, starts: np.ndarray) -> np.ndarray:
    """Each row's least value within the bounds. Each of `starts` is one θ, or a θ for every row."""
    size = len(space)
    best, least = np.zeros((len(data), size)), np.full(len(data), np.inf)

    def visit(theta: np.ndarray) -> np.ndarray:
        theta = space.nearest(theta)
        values = evaluate(statistic, data, theta)
        is_lower = values < least
        np.copyto(best, space.to_unit(theta), where=is_lower[:, None])
        np.minimum(least, values, out=least)
        return is_lower

    for theta in (*starts, *space.bounds.T):
        visit(theta)
    steps = np.full(best.shape, STARTS ** (-1 / size) / 2)
    for axis in list(range(size)) * ROUNDS:
        smallest = 1 / (len(values) - 1) if (values := space.parameters[axis].values) else 0
        move = np.eye(size)[axis] * np.maximum(steps, smallest)
        gains = [visit(space.from_unit(each.clip(0, 1))) for each in (best + move, best - move)]
        steps[:, axis] *= np.where(gains[0] | gains[1], 1.5, 0.4)
    return least
