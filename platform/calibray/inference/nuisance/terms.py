"""The terms of the regression on (θ, ν): each is a product of up to three shapes, along different axes.

A term is stored as three pairs of an axis and a shape's number. Shape 0 is the constant.
"""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

NODES = 1025
CONSTANT, LINE, PARABOLA = 0, 1, 2
# An edge is (1 − d / width)₊², at a distance d from a bound. Peaks are Gaussian, so many to the range.
EDGE_WIDTHS, PEAK_COUNTS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32), (3, 6, 12, 24, 48)
# These are looked for with at most a line along one other axis.
FINE_EDGE_WIDTHS, FINE_PEAK_COUNTS = (1 / 64, 1 / 128, 1 / 256), (96, 192, 384)

Factor = tuple[int, int]
Term = tuple[Factor, Factor, Factor]


def _family(widths: Sequence[float], counts: Sequence[int]) -> tuple[list[np.ndarray], list[float]]:
    """Edges and peaks, and the cost in χ² of looking for each: 2 ln m, in a family of m."""
    shapes = [np.maximum(1 - d / width, 0) ** 2 for width in widths for d in (_UNIT, 1 - _UNIT)]
    costs = [2 * np.log(2 * len(widths))] * len(shapes)
    for count in counts:
        shapes += list(np.exp(-np.minimum((_UNIT * count - np.arange(1, count)[:, None]) ** 2, 20)))
        costs += [2 * np.log(count * len(counts))] * (count - 1)
    return shapes, costs


_UNIT = np.linspace(0, 1, NODES)
_POWERS = [np.ones(NODES), 2 * _UNIT - 1, (2 * _UNIT - 1) ** 2 - 1 / 3], [0.0, 1.0, 1.0]
_FAMILIES = _POWERS, _family(EDGE_WIDTHS, PEAK_COUNTS), _family(FINE_EDGE_WIDTHS, FINE_PEAK_COUNTS)
# By shape and node. Rounding leaves no subnormal numbers, which are slow.
SHAPES = np.asarray(np.vstack([shapes for shapes, _ in _FAMILIES]).round(6), np.float32)
COSTS = np.concatenate([costs for _, costs in _FAMILIES])
FIRST_FINE = len(COSTS) - len(_FAMILIES[-1][1])
_EDGES = 3 + np.arange(2 * len(EDGE_WIDTHS)).reshape(-1, 2)
_WIDE_PEAKS = _EDGES.max() + np.arange(PEAK_COUNTS[0], sum(PEAK_COUNTS[:2]) - 1)
NARROW_PEAKS = np.arange(_WIDE_PEAKS.max() + 1, FIRST_FINE)
UPPER_EDGES = _EDGES[:, 1]
UPPER_BENDS = [PARABOLA, *UPPER_EDGES[1:3]]


def term(*factors: Factor) -> Term:
    """In a form that is the same for equal terms."""
    first, second, third = sorted([each for each in factors if each[1]] + [(0, CONSTANT)] * 3)[-3:]
    return first, second, third


def of_theta(size: int) -> list[Term]:
    """Those that the first `size` axes always have, after the constant."""
    shapes = [LINE, PARABOLA, *_EDGES[2:5].ravel(), *_WIDE_PEAKS]
    pairs = [term((a, LINE), (b, LINE)) for a, b in combinations(range(size), 2)]
    return [term(), *(term(each) for each in product(range(size), shapes)), *pairs]


def of_nu(size: int, active: list[int], doubtful: list[int]) -> list[Term]:
    """The effects that a ν is likely to have, before any is significant: more, if it is known to have one."""
    lines = [(0, CONSTANT), *product(range(size), [LINE])]
    bends, edges = list(product(range(size), [PARABOLA])), list(product(range(size), _EDGES[2]))
    doubtful = [axis for axis in doubtful if axis not in active]
    found = [term(*each) for each in product(product(active + doubtful, [LINE, PARABOLA]), lines)]
    found += [term(*each) for each in product(product(active, [LINE, PARABOLA]), bends + edges)]
    found += [term(*each) for each in product(product(active, [LINE]), product(range(size), _EDGES[4]))]
    found += [term(*each) for each in product(product(active, _EDGES[2:4].ravel().tolist()), lines)]
    pairs = [each for each in combinations(active + doubtful, 2) if each[0] in active]
    return found + [term((a, LINE), (b, LINE), line) for a, b in pairs for line in lines]


def beside(size: int, nu: list[int], notable: list[Term]) -> list[Term]:
    """An edge or a peak along a ν seldom has one height at every θ."""
    sharp = sorted(
        {factor for each in notable for factor in each if factor[0] in nu and factor[1] > PARABOLA}
    )
    return [term(*each) for each in product(sharp, product(range(size), [*_EDGES[2], *_WIDE_PEAKS]))]


def of_bias(size: int, axis: int, fold: float) -> tuple[list[Term], list[Term]]:
    """For an axis that is the size of a bias: the rounding of its `fold` at zero; and all else."""
    widest = min(int(np.sum(np.array(EDGE_WIDTHS) > fold)), len(EDGE_WIDTHS) - 3)
    edges = list(product([axis], _EDGES[widest : widest + 3, 0].tolist()))
    lines = [(0, CONSTANT), *product(range(size), [LINE])]
    return [term(each) for each in edges], [term(*each) for each in product([(axis, LINE), *edges], lines)]


def of_effect(size: int, axis: int, bends: list[int]) -> tuple[list[Term], list[Term]]:
    """For an axis that is the fitted effect of ν: its size; and how it changes with θ and bends."""
    lines = [(0, CONSTANT), *product(range(size), [LINE])]
    local = product(range(size), [*_EDGES[2:4].ravel(), *_WIDE_PEAKS])
    bent = [term((axis, shape), line) for shape in bends for line in lines]
    return [term((axis, LINE), line) for line in lines], [term((axis, LINE), each) for each in local] + bent


def compacted(lists: list[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The shapes that these lists of terms use, and the lists with those shapes' new numbers."""
    used = np.unique(np.vstack(lists)[..., 1])
    return SHAPES[used], [np.dstack([each[..., 0], used.searchsorted(each[..., 1])]) for each in lists]


def values_of(terms: np.ndarray, unit: np.ndarray, shapes: np.ndarray = SHAPES) -> np.ndarray:
    """By term and point, for points `(n, axes)` from 0 to 1.

    >>> values_of(np.array([term((0, LINE), (1, LINE))]), np.array([[1, 0.25]]))
    array([[-0.5]], dtype=float32)
    """
    factors, which = np.unique(terms.reshape(-1, 2), axis=0, return_inverse=True)
    places = np.ascontiguousarray(unit.T.clip(0, 1) * (shapes.shape[1] - 1), np.float32)
    cells = np.minimum(places.astype(int), shapes.shape[1] - 2)
    along, steps = np.asarray(places - cells, np.float32), np.diff(shapes)
    values = np.array([shapes[j].take(cells[a]) + along[a] * steps[j].take(cells[a]) for a, j in factors])
    return np.array([values[a] * values[b] * values[c] for a, b, c in which.reshape(-1, 3)])
