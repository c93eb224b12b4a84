"""The density of θ in the rows that a posterior was learnt from."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, FiniteFloat, model_validator

from calibray.errors import InputError
from calibray.inference.checks import as_numbers, as_rows, as_weights
from calibray.inference.parameters import Parameter
from calibray.inference.space import Bounds, Space

KNOTS = 129
# Draws are counted in so many bins of each parameter, and the logarithms are smoothed by a polynomial.
BINS, DEGREE = 24, 4


class Prior(BaseModel, frozen=True):
    """A product of one density for each parameter, whose logarithm is linear between its `knots`.

    An error in it lengthens the sets of a likelihood ratio, and never spoils their coverage.

    >>> Prior.even(Parameter("mass", (1, 100), scale="log"))(np.array([[1.0], [10.0]])).round(2)
    array([-1.53, -3.83])
    """

    parameters: tuple[Parameter, ...]
    knots: tuple[tuple[FiniteFloat, ...], ...]
    logs: tuple[tuple[FiniteFloat, ...], ...]

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for _, knots, logs in zip(self.space.parameters, self.knots, self.logs, strict=True):
            if not 2 <= len(knots) == len(logs) or not all(low < high for low, high in pairwise(knots)):
                raise ValueError("needs two or more knots, in ascending order, and a density at each")
        return self

    @staticmethod
    def even(bounds: Bounds) -> Prior:
        """Uniform between the bounds, or in the logarithm of a `Parameter` with that scale."""
        space = _space(bounds)
        return Prior._of(space, [_log_slope(each) for each in space.parameters])

    @staticmethod
    def of_draws(theta: ArrayLike, bounds: Bounds, weights: ArrayLike | None = None) -> Prior:
        """From the θ of the training rows. Those on a bound are there on purpose, and are left out."""
        points = as_rows(theta, "theta")
        space, worth = Space.of(bounds, points), as_weights(weights, len(points))
        logs = []
        for parameter, unit in zip(
            space.parameters, space.to_unit(space.check_inside(points)).T, strict=True
        ):
            if count := len(parameter.values or ()):
                counts = np.bincount(np.rint(unit * (count - 1)).astype(int), worth, count).clip(0)
                logs.append(np.log(counts / counts.sum() + 0.5 / len(points)))
                continue
            counts = np.histogram(unit, BINS, (0, 1), weights=worth * (unit % 1 > 0))[0].clip(0)
            counts += 0.5 * np.abs(worth).mean()
            centres, density = (np.arange(BINS) + 0.5) / BINS, BINS * counts / counts.sum()
            fit = np.polynomial.Polynomial.fit(centres, np.log(density), DEGREE, w=np.sqrt(counts))
            logs.append(fit(parameter.to_unit(_knots(parameter))) + _log_slope(parameter))
        return Prior._of(space, logs)

    @staticmethod
    def of_log_prob(log_prob: Callable[[np.ndarray], ArrayLike], bounds: Bounds) -> Prior:
        """From a function of θ `(n, p)`, under which the parameters are independent."""
        space = _space(bounds)
        middle = space.nearest(space.from_unit(np.full((1, len(space)), 0.5)))

        def at(theta: np.ndarray) -> np.ndarray:
            # A library's uniform law may leave out its own bounds.
            inside = space.nearest(space.from_unit(space.to_unit(theta).clip(1e-6, 1 - 1e-6)))
            logs = as_numbers(log_prob(inside), "the prior").ravel()
            if logs.shape != (len(theta),) or not np.isfinite(logs).all():
                raise InputError("the prior must give one finite log density for each θ within the bounds")
            return logs

        lines = [
            at(np.where(np.arange(len(space)) == axis, _knots(each)[:, None], middle))
            for axis, each in enumerate(space.parameters)
        ]
        prior = Prior._of(space, [line - at(middle) * (1 - 1 / len(space)) for line in lines])
        rng = np.random.default_rng(0)
        probes = np.column_stack([rng.choice(knots, 50) for knots in prior.knots])
        if np.abs(prior(probes) - at(probes)).max() > 0.01:
            raise InputError(
                "the prior is not a product of one density for each parameter: take it from your posterior's "
                "log_prob yourself, and give Prior.even"
            )
        return prior

    @staticmethod
    def _of(space: Space, logs: list[np.ndarray]) -> Prior:
        knots = tuple(tuple(_knots(each).tolist()) for each in space.parameters)
        return Prior(
            parameters=space.parameters, knots=knots, logs=tuple(tuple(map(float, each)) for each in logs)
        )

    @property
    def space(self) -> Space:
        return Space(self.parameters)

    @property
    def variation(self) -> float:
        """The highest log density less the lowest."""
        return sum(max(logs) - min(logs) for logs in self.logs)

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        """The log density at points `(..., p)`."""
        terms = [np.interp(theta[..., j], self.knots[j], self.logs[j]) for j in range(len(self.knots))]
        return sum(terms[1:], terms[0])


def _space(bounds: Bounds) -> Space:
    given = bounds if isinstance(bounds, list | tuple) else [bounds]
    named = tuple(each for each in given if isinstance(each, Parameter))
    return Space(named) if len(named) == len(given) else Space.between(bounds)  # type: ignore[arg-type]


def _knots(parameter: Parameter) -> np.ndarray:
    return np.array(parameter.values) if parameter.values else parameter.from_unit(np.linspace(0, 1, KNOTS))


def _log_slope(parameter: Parameter) -> np.ndarray:
    """At each knot, the log density of θ that is even on the parameter's scale."""
    knots, (low, high) = _knots(parameter), parameter.bounds
    if parameter.scale == "log" and not parameter.values:
        return -np.log(knots * np.log(high / low))
    return np.full(len(knots), -np.log(len(knots) if parameter.values else high - low))
