"""T″ as a diagnosis sees it: each row's θ, and whether its set missed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from calibray.inference.parameters import Parameter
from calibray.inference.space import Space

# No whole-numbered combination of these vanishes, so the points of a grid all get different keys.
KEY_WEIGHTS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29])


@dataclass(frozen=True)
class Trials:
    """Rows in an order that θ fixes, so that nothing depends on the order in which they came.

    Attributes:
        unit: θ in the unit cube, on each parameter's scale.
        length: of each row's set, NaN where it was not measured.
        point: numbers the distinct values of θ from 0, in the order of the rows.
    """

    space: Space
    theta: np.ndarray
    unit: np.ndarray
    missed: np.ndarray
    length: np.ndarray
    point: np.ndarray

    @staticmethod
    def of(space: Space, theta: np.ndarray, missed: np.ndarray, length: np.ndarray) -> Trials:
        unit = space.to_unit(theta)
        key = key_of(unit)
        order = np.lexsort((missed, key))
        point = np.cumsum(np.diff(key[order], prepend=key.min()) > 0)
        return Trials(
            space, theta[order], np.asfortranarray(unit[order]), missed[order], length[order], point
        )

    def __len__(self) -> int:
        return len(self.missed)

    def count(self, group: np.ndarray, groups: int) -> np.ndarray:
        """The rows and the misses in each group, shaped `(2, groups)`."""
        by_outcome = np.bincount(2 * group + self.missed, minlength=2 * groups).reshape(-1, 2)
        return np.stack([by_outcome.sum(axis=1), by_outcome[:, 1]])

    def hull(self, chosen: np.ndarray) -> np.ndarray:
        """The smallest box that holds these rows."""
        return np.column_stack([self.theta[chosen].min(axis=0), self.theta[chosen].max(axis=0)])

    def box(self, spans: Mapping[int, Sequence[float]]) -> np.ndarray:
        """The bounds, narrowed along some axes."""
        return np.array([spans.get(axis, bounds) for axis, bounds in enumerate(self.space.bounds)])


@dataclass(frozen=True)
class Grid:
    """Equal cells on the scales of some parameters. A listed parameter has no more cells than values.

    Attributes:
        spans: for each of the `axes`, the low and the high of each cell along it.
    """

    trials: Trials
    axes: tuple[int, ...]
    spans: tuple[np.ndarray, ...]

    @staticmethod
    def of(trials: Trials, axes: Sequence[int], cells: int) -> Grid:
        return Grid(trials, tuple(axes), tuple(_spans(trials.space.parameters[axis], cells) for axis in axes))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.spans))

    def cells(self) -> np.ndarray:
        """The cell of each row, with the last axis running fastest."""
        cell = np.zeros(len(self.trials), int)
        for axis, count in zip(self.axes, self.shape, strict=True):
            cell = cell * count + _cell(self.trials.unit[:, axis], count)
        return cell

    def count(self) -> np.ndarray:
        """The rows and the misses in each cell, shaped `(2, *shape)`."""
        return self.trials.count(self.cells(), math.prod(self.shape)).reshape(2, *self.shape)

    def box(self, first: Sequence[int], last: Sequence[int]) -> np.ndarray:
        """From one cell to another, with both."""
        ends = zip(self.axes, self.spans, first, last, strict=True)
        return self.trials.box({axis: (spans[low, 0], spans[high, 1]) for axis, spans, low, high in ends})


def key_of(unit: np.ndarray) -> np.ndarray:
    """A number for each row, which is the same where θ is."""
    return sum((weight * column for weight, column in zip(KEY_WEIGHTS, unit.T, strict=False)), np.zeros(1))


def _cell(unit: np.ndarray, count: int) -> np.ndarray:
    # A θ that is on an edge but for rounding, as on a grid, belongs to the cell above.
    return np.minimum((unit * count + 1e-10).astype(int), count - 1)


def _spans(parameter: Parameter, count: int) -> np.ndarray:
    if not parameter.values:
        edges = parameter.from_unit(np.arange(count + 1) / count)
        return np.column_stack([edges[:-1], edges[1:]])
    values = np.array(parameter.values)
    _, first, size = np.unique(
        _cell(parameter.to_unit(values), min(count, len(values))), return_index=True, return_counts=True
    )
    return np.column_stack([values[first], values[first + size - 1]])
