"""One component of θ: its name, the values that it can take, and the scale on which they are spread."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from calibray.errors import InputError, naming
from calibray.inference.nuisance.constraints import REACH, Constraint, LogNormal, Normal
from calibray.storage.datasets import Batch
from calibray.storage.tables import numeric_column

Scale = Literal["linear", "log"]

MOST_VALUES = 10_000
# How far from a bound or a listed value single precision can move a number: as a share of the number itself,
# and at most as a share of the range.
ROUNDING, MOST_ROUNDING = 2.0**-23, 1e-6


class Parameter(BaseModel, frozen=True):
    """One component of θ. Its `name` is its column in data, and confidence sets lie within its `bounds`.

    Attributes:
        scale: "log" spreads simulations, tests and plots evenly over decades. Without a scale, a
            calibration takes the one on which its rows are spread more evenly.
        values: in place of bounds, the only values that it takes; `range(1, 51)` makes it a whole number.
        nuisance: sets are not for this parameter, and cover at every value of it.
        nominal: a nuisance parameter's best value; by default the middle, or its constraint's centre.
        constraint: makes it a nuisance parameter that is drawn from this law, cut off at any `bounds`. Sets
            then cover on average over it, not at every value.

    >>> Parameter("mass", (1, 1e4), "GeV", scale="log").to_unit(np.array([1, 100.0]))
    array([0. , 0.5])
    >>> Parameter("planets", values=[0, 1, 2, 3]).bounds
    (0.0, 3.0)
    >>> Parameter("background", (0.5, 1.5), nuisance=True).nominal
    1.0
    >>> Parameter("gain", constraint=Normal(1, 0.1)).spread(np.array([0.5, 0.8413])).round(3)
    array([1. , 1.1])
    """

    name: str
    bounds: tuple[float, float]
    unit: str
    scale: Scale | None
    values: tuple[float, ...] | None
    nuisance: bool
    nominal: float | None
    constraint: Constraint | None

    def __init__(
        self,
        name: str,
        bounds: tuple[float, float] | None = None,
        unit: str = "",
        *,
        scale: Scale | None = None,
        values: Iterable[float] | None = None,
        nuisance: bool = False,
        nominal: float | None = None,
        constraint: Constraint | None = None,
    ) -> None:
        if constraint is not None:
            constraint = _checked_constraint(name, constraint, bounds, values)
            if bounds is None:
                bounds = tuple(constraint.at(np.array([-REACH, REACH])).tolist())
        listed = None if values is None else tuple(sorted(map(float, islice(values, MOST_VALUES + 1))))
        if listed is not None:
            if not 2 <= len(set(listed)) == len(listed) <= MOST_VALUES or not np.isfinite(listed).all():
                raise InputError(f"{name} needs from 2 to {MOST_VALUES:,} finite values that all differ")
            if bounds is not None and tuple(bounds) != (listed[0], listed[-1]):
                raise InputError(f"{name} has both bounds and values: give one of them")
            bounds = listed[0], listed[-1]
        if bounds is None or len(bounds) != 2 or not -math.inf < bounds[0] < bounds[1] < math.inf:
            raise InputError(f"the bounds of {name} must be finite, with low below high, not {bounds}")
        if scale not in (None, "linear", "log"):
            raise InputError(f"the scale of {name} is {scale!r}, but must be 'linear' or 'log'")
        if scale == "log" and bounds[0] <= 0:
            raise InputError(f"{name} is on a logarithmic scale, so its values must be positive")
        nuisance = nuisance or constraint is not None
        if nuisance and nominal is None:
            nominal = _centre(bounds, scale, listed, constraint)
        if nominal is not None and not nuisance:
            raise InputError(f"{name} has a nominal value, which only a nuisance parameter has")
        if nominal is not None and not (nominal in listed if listed else bounds[0] <= nominal <= bounds[1]):
            raise InputError(f"the nominal value of {name} is {nominal:g}, which it cannot take")
        role = {"nuisance": nuisance, "nominal": nominal, "constraint": constraint}
        super().__init__(name=name, bounds=bounds, unit=unit, scale=scale, values=listed, **role)

    @property
    def is_strict(self) -> bool:
        """Whether it is a nuisance parameter at every value of which sets must cover."""
        return self.nuisance and self.constraint is None

    @property
    def label(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    def to_unit(self, theta: np.ndarray) -> np.ndarray:
        """From 0 at the lower bound to 1 at the upper, evenly on its scale or through its values."""
        low, high = self.bounds
        if self.values:
            return np.interp(theta, self.values, np.linspace(0, 1, len(self.values)))
        if self.scale == "log":
            return np.log(theta / low) / np.log(np.float64(high) / low)
        return (theta - low) / (high - low)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """The inverse of `to_unit`, exact at the bounds. It passes between listed values: see `nearest`."""
        low, high = self.bounds
        if self.values:
            return np.interp(unit, np.linspace(0, 1, len(self.values)), self.values)
        if self.scale == "log":
            return np.clip(low ** (1 - unit) * high**unit, low, high)
        return np.clip((1 - unit) * low + unit * high, low, high)

    def nearest(self, theta: np.ndarray) -> np.ndarray:
        """The nearest values that it can take."""
        if not self.values:
            return np.clip(theta, *self.bounds)
        listed = np.array(self.values)
        return listed[np.searchsorted((listed[1:] + listed[:-1]) / 2, theta)]

    def can_be(self, theta: np.ndarray) -> np.ndarray:
        """Whether it takes each value, or one that differs from it only through single precision."""
        nearest = self.nearest(theta)
        slack = np.minimum(ROUNDING * np.abs(nearest), MOST_ROUNDING * (self.bounds[1] - self.bounds[0]))
        return np.abs(theta - nearest) <= slack

    def spread(self, uniform: np.ndarray) -> np.ndarray:
        """Values spread evenly on its scale, or by its constraint, from numbers uniform on [0, 1)."""
        if self.constraint:
            from scipy.special import ndtr, ndtri

            below, above = ndtr(self.constraint.pulls(np.array(self.bounds)))
            return self.nearest(self.constraint.at(ndtri(below + (above - below) * uniform)))
        if self.values:
            return np.array(self.values)[(uniform * len(self.values)).astype(int)]
        low, high = self.bounds
        return self.from_unit(uniform) if self.scale == "log" else low + (high - low) * uniform

    def read(self, batch: Batch) -> NDArray[np.float64]:
        """The true values in a batch of rows, all of which it can take."""
        with naming(batch.file):
            theta = numeric_column(batch.table, self.name)
        for row in np.flatnonzero(~self.can_be(theta))[:1]:
            wrong = "not among its values" if self.values else "outside the bounds"
            cause = "is missing" if np.isnan(theta[row]) else f"{theta[row]:g} is {wrong}"
            low, high = self.bounds
            raise InputError(f"{batch.place(row)}: {self.name} {cause}; it must be from {low:g} to {high:g}")
        return self.nearest(theta)


def _checked_constraint(
    name: str, given: object, bounds: tuple[float, float] | None, values: object
) -> Constraint:
    if not isinstance(given, Normal | LogNormal | dict):
        raise InputError(f"the constraint of {name} must be a calibray.Normal or a calibray.LogNormal")
    constraint: Constraint = TypeAdapter(Constraint).validate_python(given)
    if values is not None:
        raise InputError(f"{name} has both a constraint and values: give one of them")
    if isinstance(constraint, LogNormal) and bounds is not None and bounds[0] <= 0:
        raise InputError(f"{name} is log-normal, so its bounds must be positive")
    if bounds is not None and not bounds[0] <= constraint.at(np.zeros(1))[0] <= bounds[-1]:
        raise InputError(f"the bounds of {name} must hold the centre of its constraint")
    return constraint


def _centre(
    bounds: tuple[float, float],
    scale: Scale | None,
    values: tuple[float, ...] | None,
    constraint: Constraint | None,
) -> float:
    if constraint:
        return float(constraint.at(np.zeros(1))[0])
    if values:
        return values[(len(values) - 1) // 2]
    return math.sqrt(bounds[0] * bounds[1]) if scale == "log" else (bounds[0] + bounds[1]) / 2
