"""The parameter space: the one description of θ that calibration, sets, diagnostics and plots share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference.checks import as_numbers, refuse_rows
from calibray.inference.parameters import Parameter

MOST_PARAMETERS = 10
# Over a narrower range, the two scales hardly differ.
FEWEST_DECADES = 1.5

Bounds = ArrayLike | Parameter | Sequence[Parameter]
"""A low and a high for each parameter, or the parameters themselves."""


@dataclass(frozen=True)
class Space:
    """Every θ that can be true. Arrays of θ have the parameters along their last axis.

    >>> theta = np.column_stack([np.geomspace(1, 1e4, 99), np.linspace(0, 5, 99)])
    >>> space = Space.of(None, theta)
    >>> space.describe(space.bounds), [parameter.scale for parameter in space.parameters]
    ('θ1 from 1 to 1e+04 and θ2 from 0 to 5', ['log', 'linear'])
    """

    parameters: tuple[Parameter, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self) <= MOST_PARAMETERS:
            raise InputError(f"there are {len(self)} parameters, but the limit is {MOST_PARAMETERS}")
        if len({name.casefold() for name in self.names}) < len(self):
            raise InputError(f"the parameters {', '.join(self.names)} need names that all differ")

    @staticmethod
    def between(bounds: ArrayLike) -> Space:
        """Parameters with these bounds, named θ, or θ1, θ2 and so on."""
        pairs = np.atleast_2d(as_numbers(bounds, "bounds"))
        if pairs.shape != (len(pairs), 2):
            raise InputError(f"bounds has shape {np.shape(bounds)}, but needs (low, high) for each parameter")
        names = ["θ"] if len(pairs) == 1 else [f"θ{number + 1}" for number in range(len(pairs))]
        return Space(tuple(map(Parameter, names, map(tuple, pairs.tolist()))))

    @staticmethod
    def of(bounds: Bounds | None, theta: np.ndarray) -> Space:
        """The space of rows `(n, p)`: their range unless `bounds` is given, with every scale settled."""
        if len(theta) == 0:
            raise InputError("there are no rows")
        if bounds is None:
            bounds = np.column_stack([theta.min(axis=0), theta.max(axis=0)])
            if np.any(bounds[:, 0] == bounds[:, 1]):
                raise InputError("theta has the same value in every row, but must vary")
        given = bounds if isinstance(bounds, list | tuple) else [bounds]
        named = tuple(each for each in given if isinstance(each, Parameter))
        if 0 < len(named) < len(given):
            raise InputError("bounds must be all pairs of numbers, or all calibray.Parameter")
        space = Space(named) if named else Space.between(bounds)  # type: ignore[arg-type]
        if len(space) != theta.shape[1]:
            raise InputError(
                f"bounds has shape {space.bounds.shape}, but needs {theta.shape[1]} × (low, high)"
            )
        return Space(tuple(map(with_scale, space.parameters, theta.T)))

    def __len__(self) -> int:
        return len(self.parameters)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def bounds(self) -> np.ndarray:
        """Shaped `(p, 2)`."""
        return np.array([parameter.bounds for parameter in self.parameters])

    def to_unit(self, theta: np.ndarray) -> np.ndarray:
        """Coordinates in which the space is the unit cube, each parameter on its own scale."""
        return self._each(Parameter.to_unit, theta)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return self._each(Parameter.from_unit, unit)

    def nearest(self, theta: np.ndarray) -> np.ndarray:
        """The nearest θ that can be true."""
        return self._each(Parameter.nearest, theta)

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """θ that is uniform on each parameter's scale."""
        return self._each(Parameter.spread, rng.random((rows, len(self))))

    def check_inside(self, theta: np.ndarray, known_as: str = "theta") -> np.ndarray:
        """Rows of θ that can be true. One that is off only through single precision is moved back."""
        for parameter, column in zip(self.parameters, theta.T, strict=True):
            wrong = "not among the values of" if parameter.values else "outside the bounds,"
            place = Space((parameter,)).describe([parameter.bounds]).replace("{", "{{").replace("}", "}}")
            refuse_rows(~parameter.can_be(column), f"{known_as} is {{}}, {wrong} {place}", column)
        return self.nearest(theta)

    def describe(self, box: np.ndarray | Sequence[Sequence[float]]) -> str:
        """A region in words, from a pair of limits for each parameter."""
        parts = []
        for parameter, (low, high) in zip(self.parameters, box, strict=True):
            digits = 4 + int(np.log10(max(abs(low) / (high - low), 1))) if high > low else 6
            span = f"from {low:.{digits}g} to {high:.{digits}g}" if high > low else f"= {low:.{digits}g}"
            parts.append(f"{parameter.name} {span} {parameter.unit}".rstrip())
        return " and ".join(parts)

    def _each(
        self, function: Callable[[Parameter, np.ndarray], np.ndarray], points: np.ndarray
    ) -> np.ndarray:
        return np.stack([function(each, points[..., j]) for j, each in enumerate(self.parameters)], axis=-1)


def with_scale(parameter: Parameter, theta: np.ndarray) -> Parameter:
    """The parameter on its stated scale, or else on the one that puts its rows nearer to uniform."""
    if parameter.scale:
        return parameter
    linear, log = (parameter.model_copy(update={"scale": scale}) for scale in ("linear", "log"))
    low, high = parameter.bounds
    # Rows on a bound are there on purpose, and say nothing of the scale.
    inside = theta[(low < theta) & (theta < high)]
    if parameter.values or not len(inside) or not 0 < low * 10**FEWEST_DECADES <= high:
        return linear
    return min(linear, log, key=lambda each: abs(each.to_unit(inside).mean() - 0.5))
