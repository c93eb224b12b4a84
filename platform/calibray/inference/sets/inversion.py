"""From tests to sets, for one parameter: the ends of a set are solved for, not read off a grid."""

from collections.abc import Callable

import numpy as np

from calibray.inference.sets.results import Intervals
from calibray.inference.space import Space

ROWS_AT_ONCE = 4096
SCAN_POINTS = 513
HALVINGS = 44

Margin = Callable[[np.ndarray, np.ndarray], np.ndarray]


def invert_waldo(
    mean: np.ndarray, deviation: np.ndarray, nodes: np.ndarray, critical: np.ndarray
) -> Intervals:
    """Every θ with |mean − θ| ≤ deviation × c(θ), where c is linear between its values at the nodes.

    >>> invert_waldo(np.array([5.0]), np.array([2.0]), np.array([0.0, 10.0]), np.array([1.0, 1.0])).pieces
    [[[3.0, 7.0]]]
    """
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
        return _solve_in_cells(mean, deviation, nodes, critical, rows, cells)

    batches = [slice(start, start + ROWS_AT_ONCE) for start in range(0, max(len(mean), 1), ROWS_AT_ONCE)]
    return Intervals.joined([invert(mean[batch], deviation[batch]) for batch in batches])


def _solve_in_cells(
    mean: np.ndarray,
    deviation: np.ndarray,
    nodes: np.ndarray,
    critical: np.ndarray,
    rows: np.ndarray,
    cells: np.ndarray,
) -> Intervals:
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
    return _intervals(ends, rows[opens], len(mean), nodes)


def invert_margin(margin: Margin, data: np.ndarray, nodes: np.ndarray) -> Intervals:
    """Every θ with `margin(data, θ)` at most zero: a scan brackets the ends, and bisection finds them.

    A set narrower than the scan's step is found by closing in on the best point. A second piece that
    narrow, beside a wider one, can be missed.
    """
    scan = np.union1d(nodes, np.linspace(nodes[0], nodes[-1], SCAN_POINTS))
    batches = range(0, max(len(data), 1), ROWS_AT_ONCE)
    return Intervals.joined([_scan(margin, data[start : start + ROWS_AT_ONCE], scan) for start in batches])


def _scan(margin: Margin, data: np.ndarray, scan: np.ndarray) -> Intervals:
    margins = np.column_stack([margin(data, point) for point in scan[:, None]])
    rows, edges = np.nonzero(np.diff(margins <= 0, axis=1, prepend=False, append=False))
    # Edges alternate between a piece's first point and the one after its last.
    padded = np.concatenate([scan[:1], scan, scan[-1:]])
    is_high = np.arange(len(edges)) % 2
    inside, outside = padded[edges + 1 - is_high], padded[edges + is_high]

    missed = np.flatnonzero(margins.min(axis=1) > 0)
    brackets = padded[margins[missed].argmin(axis=1)[:, None] + np.array([0, 2])]
    if len(missed):
        best = _closest(margin, data[missed], brackets)
        found = margin(data[missed], best[:, None]) <= 0
        rows = np.append(rows, np.repeat(missed[found], 2))
        inside, outside = np.append(inside, np.repeat(best[found], 2)), np.append(outside, brackets[found])

    bracketed = data[rows]
    for _ in range(HALVINGS if len(rows) else 0):
        middle = (inside + outside) / 2
        accepted = margin(bracketed, middle[:, None]) <= 0
        inside, outside = np.where(accepted, middle, inside), np.where(accepted, outside, middle)
    order = np.argsort(rows, kind="stable")
    return _intervals(inside[order].reshape(-1, 2), rows[order][::2], len(data), scan)


def _closest(margin: Margin, data: np.ndarray, brackets: np.ndarray) -> np.ndarray:
    """Where the margin is least within each bracket, by ternary search."""
    low, high = brackets.T
    for _ in range(HALVINGS):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        falls = margin(data, left[:, None]) > margin(data, right[:, None])
        low, high = np.where(falls, left, low), np.where(falls, high, right)
    return (low + high) / 2


def _intervals(ends: np.ndarray, rows: np.ndarray, count: int, nodes: np.ndarray) -> Intervals:
    offsets = np.append(0, np.cumsum(np.bincount(rows, minlength=count)))
    return Intervals(ends, offsets, Space.between(nodes[[0, -1]]))
