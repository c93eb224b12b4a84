"""WALDO's sets for one parameter: their ends are solved for, not read off a grid."""

import numpy as np

from calibray.inference.sets.results import Intervals
from calibray.inference.space import Space

ROWS_AT_ONCE = 4096
# A listed value whose statistic equals C stays in its set, whichever way the arithmetic rounds.
TIES = 1e-13


def invert_waldo(
    mean: np.ndarray, deviation: np.ndarray, nodes: np.ndarray, critical: np.ndarray, space: Space
) -> Intervals:
    """Every θ with |mean − θ| ≤ deviation × c(θ), where c is linear between its values at the nodes.

    >>> ends = np.array([0.0, 10.0])
    >>> invert_waldo(np.array([5.0]), np.array([2.0]), ends, np.ones(2), Space.between(ends)).pieces
    [[[3.0, 7.0]]]
    """
    is_listed = bool(space.parameters[0].values)
    critical = critical * (1 + TIES * is_listed)
    # Spans of cells halve from the whole range down to single cells; each knows the range of c within it.
    spans: list[np.ndarray] = []
    for depth in range((len(nodes) - 2).bit_length(), -1, -1):
        first = np.arange(0, len(nodes) - 1, 2**depth)
        last = np.minimum(first + 2**depth, len(nodes) - 1)
        least = np.minimum(np.minimum.reduceat(critical, first), critical[last])
        most = np.maximum(np.maximum.reduceat(critical, first), critical[last])
        # The bounds are ends too, so the outer spans never count as filled. Every set misses the padding.
        least[[0, -1]] = -np.inf
        span = np.array([nodes[first], nodes[last], least, most])
        spans.append(np.column_stack([span, np.array([0, 0, 0, -np.inf])]))

    def invert(mean: np.ndarray, deviation: np.ndarray) -> Intervals:
        rows, cells = np.arange(len(mean)), np.zeros(len(mean), int)
        for left, right, least, most in spans[1:]:
            centre, scale = mean.take(rows), deviation.take(rows)
            # A half may hold an end unless the set misses or fills it.
            keep = np.empty((len(rows), 2), bool)
            for side in (0, 1):
                half = 2 * cells + side
                to_left, to_right = centre - left.take(half), right.take(half) - centre
                meets = -np.minimum(to_left, to_right) <= scale * most.take(half)
                keep[:, side] = meets & (np.maximum(to_left, to_right) > scale * least.take(half))
            kept = np.flatnonzero(keep)
            rows, cells = rows.take(kept >> 1), 2 * cells.take(kept >> 1) + (kept & 1)
        pieces = _solve_in_cells(mean, deviation, nodes, critical, rows, cells)
        return Intervals.of(*(_runs(*pieces, nodes) if is_listed else pieces), len(mean), space)

    batches = [slice(start, start + ROWS_AT_ONCE) for start in range(0, max(len(mean), 1), ROWS_AT_ONCE)]
    return Intervals.joined([invert(mean[batch], deviation[batch]) for batch in batches])


def _solve_in_cells(
    mean: np.ndarray,
    deviation: np.ndarray,
    nodes: np.ndarray,
    critical: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Within a cell, the set is where two linear functions are both at least zero: one interval at most."""
    left, right = nodes[cells], nodes[cells + 1]
    reach_left, reach_right = deviation[rows] * critical[cells], deviation[rows] * critical[cells + 1]
    low, high = left.copy(), right.copy()
    left_in, right_in, meets = np.ones((3, len(rows)), bool)
    for sign in (1, -1):
        at_left, at_right = reach_left + sign * (left - mean[rows]), reach_right + sign * (right - mean[rows])
        crosses = (at_left < 0) != (at_right < 0)
        along = np.divide(at_left, at_left - at_right, out=np.zeros(len(rows)), where=crosses)
        root = np.minimum(left + along * (right - left), right)
        low = np.where(crosses & (at_left < 0), np.maximum(low, root), low)
        high = np.where(crosses & (at_right < 0), np.minimum(high, root), high)
        left_in &= at_left >= 0
        right_in &= at_right >= 0
        meets &= (at_left >= 0) | (at_right >= 0)
    opens = meets & (~left_in | (cells == 0))
    closes = meets & (~right_in | (cells == len(nodes) - 2))
    ends = np.column_stack([low[opens], np.maximum(high[closes], low[opens])])
    return ends, rows[opens]


def _runs(ends: np.ndarray, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The runs of consecutive listed values that pieces hold, and the row of each."""
    first, stop = np.searchsorted(values, ends[:, 0]), np.searchsorted(values, ends[:, 1], side="right")
    first, stop, rows = first[first < stop], stop[first < stop], rows[first < stop]
    opens = (np.diff(rows, prepend=-1) != 0) | (first > np.roll(stop, 1))
    return values[np.column_stack([first[opens], stop[np.roll(opens, -1)] - 1])], rows[opens]
