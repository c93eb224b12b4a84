"""Work split into items whose results do not depend on who runs them."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""An ordered map: the built-in `map`, or that of a pool of actors."""

Result = TypeVar("Result")

# Enough items to keep a few actors busy, and few enough that sending each one costs little.
POINTS_PER_ITEM = 16
MOST_ITEMS = 64


def at_points(function: Callable[[np.ndarray], Result], points: np.ndarray, mapper: Mapper) -> list[Result]:
    """The function's value at each point, in order."""
    items = np.array_split(points, min(-(-len(points) // POINTS_PER_ITEM), MOST_ITEMS))
    return [result for results in mapper(partial(_each, function), items) for result in results]


def _each(function: Callable[[np.ndarray], Result], points: np.ndarray) -> list[Result]:
    return [function(point) for point in points]
