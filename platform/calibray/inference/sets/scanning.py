"""Sets for one parameter and any statistic: a scan brackets the ends, and bisection finds them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.inference.sets.plains import ENOUGH, find_wells, points_below_plain
from calibray.inference.sets.results import Intervals
from calibray.inference.space import Space
from calibray.inference.statistics.likelihood import LikelihoodRatio, density_of
from calibray.inference.statistics.posterior import MixtureDensity, TabulatedDensity
from calibray.inference.statistics.protocol import Statistic, evaluate

NUMBERS_AT_ONCE = 2**21
SCAN_POINTS, POINTS_EACH_DIP, HALVINGS, WELLS = 513, 16, 44, 16
# A set with this many pieces may have more between the points, and is scanned again.
MANY_PIECES, FINER_POINTS = 8, 8193
# Where each Gaussian of a mixture is scanned, in its own standard deviations.
OFFSETS = np.linspace(-4, 4, 17)


@dataclass(frozen=True)
class _Margin:
    """The statistic less its critical value, which is linear between nodes."""

    statistic: Statistic
    nodes: np.ndarray
    critical: np.ndarray

    def __call__(self, data: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return evaluate(self.statistic, data, theta[:, None]) - np.interp(theta, self.nodes, self.critical)


def invert_by_scan(
    statistic: Statistic, data: np.ndarray, nodes: np.ndarray, critical: np.ndarray, space: Space
) -> Intervals:
    """Every θ where the statistic is at most the line through `critical`. Listed values are the `nodes`.

    The scan holds the nodes, even steps on both scales, a table's knots and points about a mixture's means.
    Each dip of the margin is followed to its bottom, so a piece is found however narrow it is, provided
    that the margin falls towards it from the nearest scanned points. A level statistic is scanned finer,
    as is a set with many pieces.
    """
    margin = _Margin(statistic, nodes, critical)
    sets = _scan(margin, data, SCAN_POINTS, space)
    counts = np.diff(sets.offsets)
    crowded = np.flatnonzero(counts >= MANY_PIECES)
    if not len(crowded) or space.parameters[0].values:
        return sets
    finer, rows = _scan(margin, data[crowded], FINER_POINTS, space), np.repeat(np.arange(len(data)), counts)
    is_kept = counts[rows] < MANY_PIECES
    rows = np.append(rows[is_kept], np.repeat(crowded, np.diff(finer.offsets)))
    order = np.argsort(rows, kind="stable")
    return Intervals.of(np.vstack([sets.ends[is_kept], finer.ends])[order], rows[order], len(data), space)


def _scan(margin: _Margin, data: np.ndarray, count: int, space: Space) -> Intervals:
    (parameter,), scan = space.parameters, margin.nodes
    if not parameter.values:
        even = np.linspace(0, 1, count)
        density = density_of(margin.statistic)
        knots = density.knots if isinstance(density, TabulatedDensity) else ()
        knots += margin.statistic.prior.knots[0] if isinstance(margin.statistic, LikelihoodRatio) else ()
        more = [np.interp(even, [0, 1], parameter.bounds), np.array(knots)]
        more += [parameter.from_unit(even)] if parameter.scale == "log" else []
        scan = np.union1d(scan, parameter.nearest(np.concatenate(more)))
    step = NUMBERS_AT_ONCE // (len(scan) + data[:1].size) + 1
    parts = (data[start : start + step] for start in range(0, max(len(data), 1), step))
    return Intervals.joined([_invert(margin, part, scan, count // POINTS_EACH_DIP, space) for part in parts])


def _invert(margin: _Margin, data: np.ndarray, scan: np.ndarray, dips: int, space: Space) -> Intervals:
    is_listed = bool(space.parameters[0].values)
    heights = np.column_stack([evaluate(margin.statistic, data, point) for point in scan[:, None]])
    margins = heights - np.interp(scan, margin.nodes, margin.critical)
    points = np.broadcast_to(scan, margins.shape)
    if not is_listed and len(data) and (own := _own_points(margin, data, heights, space)).size:
        margins = np.column_stack([margins, *(margin(data, column) for column in own.T)])
        order = np.argsort(points := np.hstack([points, own]), axis=1, kind="stable")
        points, margins = np.take_along_axis(points, order, 1), np.take_along_axis(margins, order, 1)

    # Edges alternate between a piece's first point and the one after its last.
    rows, edges = np.nonzero(np.diff(margins <= 0, axis=1, prepend=False, append=False))
    is_high, last = np.arange(len(edges)) % 2, points.shape[1] - 1
    inside, outside = points[rows, edges - is_high], points[rows, (edges - 1 + is_high).clip(0, last)]
    if is_listed:
        return Intervals.of(inside.reshape(-1, 2), rows[::2], len(data), space)

    dipping, brackets = _dips(points, margins, dips)
    if len(dipping):
        best = _lowest(margin, data[dipping], brackets)
        found = margin(data[dipping], best) <= 0
        rows = np.append(rows, np.repeat(dipping[found], 2))
        inside, outside = np.append(inside, np.repeat(best[found], 2)), np.append(outside, brackets[found])
    bracketed = data[rows]
    for _ in range(HALVINGS if len(rows) else 0):
        middle = (inside + outside) / 2
        accepted = margin(bracketed, middle) <= 0
        inside, outside = np.where(accepted, middle, inside), np.where(accepted, outside, middle)
    order = np.lexsort((inside[::2], rows[::2]))
    return Intervals.of(inside.reshape(-1, 2)[order], rows[::2][order], len(data), space)


def _own_points(margin: _Margin, data: np.ndarray, heights: np.ndarray, space: Space) -> np.ndarray:
    """More points to scan for each row: about a mixture's means, or in the wells of a level statistic."""
    if isinstance(density_of(margin.statistic), TabulatedDensity):
        return np.empty((len(data), 0))

    if isinstance(margin.statistic, MixtureDensity | LikelihoodRatio):
        means, whiteners, _ = margin.statistic.components(data, 1)
        return (means + OFFSETS / whiteners[..., 0]).reshape(len(data), -1).clip(*space.bounds[0])

    def height(row: np.ndarray, unit: np.ndarray) -> np.ndarray:
        parts = np.array_split(space.from_unit(unit), len(unit) * row.size // NUMBERS_AT_ONCE + 1)
        return np.concatenate(
            [evaluate(margin.statistic, row.repeat(len(part), axis=0), part) for part in parts]
        )

    plains = np.flatnonzero(
        (points_below_plain(heights) < ENOUGH) & (heights.max(axis=1) > margin.critical.min())
    )
    own = np.zeros((len(data), WELLS if len(plains) else 0))
    for row in plains:
        own[row] = find_wells(partial(height, data[row, None]), 1, WELLS, margin.critical.min())[0][:, 0]
    return space.parameters[0].from_unit(own)


def _dips(points: np.ndarray, margins: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The row of each of the lowest local minima that are not accepted, and the points on either side."""
    falls = np.diff(margins, axis=1, prepend=np.inf, append=np.inf) < 0
    rows, columns = np.nonzero(falls[:, :-1] & ~falls[:, 1:] & (margins > 0))
    order = np.lexsort((margins[rows, columns], rows))
    order = order[np.arange(len(rows)) - np.searchsorted(rows, rows) < most]
    rows, sides = rows[order], (columns[order, None] + [-1, 1]).clip(0, points.shape[1] - 1)
    return rows, points[rows[:, None], sides]


def _lowest(margin: _Margin, data: np.ndarray, brackets: np.ndarray) -> np.ndarray:
    """Where the margin is least within each bracket, by ternary search."""
    low, high = brackets.T
    for _ in range(HALVINGS):
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        falls = margin(data, left) > margin(data, right)
        low, high = np.where(falls, left, low), np.where(falls, high, right)
    return (low + high) / 2
