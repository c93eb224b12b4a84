"""Rectangular grids in θ, and linear interpolation on them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np


def grid_points(axes: Sequence[np.ndarray]) -> np.ndarray:
    """Every point of the grid, with the last axis running fastest.

    >>> grid_points([np.array([0, 1]), np.array([5, 6])]).tolist()
    [[0, 5], [0, 6], [1, 5], [1, 6]]
    """
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def equal_steps(values: np.ndarray, tolerance: float) -> np.ndarray:
    """For each three ascending values in turn, whether their two steps differ by at most this share."""
    steps = np.diff(values)
    return np.abs(np.diff(steps)) <= tolerance * np.maximum(steps[1:], steps[:-1])


def is_regular(values: np.ndarray) -> bool:
    """Whether distinct ascending values are spaced as on a grid, on any smooth scale, and not at random.

    >>> is_regular(np.geomspace(1, 100, 40)), is_regular(np.sort(np.random.default_rng(0).random(40)))
    (True, False)
    """
    return len(values) < 3 or bool(equal_steps(values, 0.25).mean() > 0.7)


def corners(axes: Sequence[np.ndarray], points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each corner of the cells that hold `points`: its position among `grid_points`, and its weight."""
    sides = []
    for axis, values in zip(axes, points.T, strict=True):
        cell = np.clip(np.searchsorted(axis, values, side="right") - 1, 0, len(axis) - 2)
        along = (values - axis[cell]) / (axis[cell + 1] - axis[cell])
        sides.append([(cell, 1 - along), (cell + 1, along)])
    for (position, weight), *others in itertools.product(*sides):
        for axis, (index, factor) in zip(axes[1:], others, strict=True):
            position, weight = position * len(axis) + index, weight * factor
        yield position, weight
