"""The default critical values for one parameter: local laws at nodes, for every level at once."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from calibray.inference.critical_values.local.floors import with_floors
from calibray.inference.critical_values.local.listed import listed_critical_values
from calibray.inference.critical_values.local.local_law import LocalLaw
from calibray.inference.critical_values.local.margin import critical_values
from calibray.inference.critical_values.local.ordered_rows import MOVED, OrderedRows
from calibray.inference.critical_values.local.smoothing import Biases
from calibray.inference.critical_values.protocol import levels_served
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.sharing import Mapper, at_points
from calibray.inference.statistics.protocol import VAST

# A cell is halved while interpolating across it moves coverage by more than this and more than the noise,
# down to this share of MOVED's radius.
NEGLIGIBLE_SHIFT, NARROWEST = 0.004, 1e-4
# Where C is jagged, cells must be under the first share of MOVED's radius, and should be under the second.
JAGGED_WIDTHS = (1 / 4, 1 / 48)
MOST_NODES = 2000
# On each side of a cell.
SLOPE_ROWS = 100


@dataclass(frozen=True)
class FittedNode:
    """Critical values by level at one θ.

    Attributes:
        error: the standard error of their coverage.
        radius: of a typical window in MOVED.
        is_jagged: whether they follow a rough law, from one atom to the next.
    """

    theta: float
    values: np.ndarray
    error: float
    radius: float
    is_jagged: bool


def fit_adaptive(sample: OrderedRows, mapper: Mapper) -> CriticalTable:
    levels = levels_served(len(sample))
    if sample.parameter.values:
        theta = np.array(sample.parameter.values)
        values = np.array(
            [listed_critical_values(sample, levels, at) for at in sample.parameter.to_unit(theta)]
        )
    else:
        biases = Biases.estimate(sample, mapper)
        fit = partial(at_points, partial(_fit_node, sample, biases, levels), mapper=mapper)
        nodes = _refined(fit, biases.anchors, levels, min(MOST_NODES, 420 + len(sample) // 8))
        theta, values = np.array([node.theta for node in nodes]), _above_kinks(sample, nodes)
    table = CriticalTable((theta,), levels, values, len(sample), is_continuous=True)
    if not sample.parameter.values:
        table = with_floors(sample, table)
    # Rounding must not reject an atom that lies on the critical value.
    return replace(table, values=table.values + 1e-9 * np.abs(table.values))


def _fit_node(sample: OrderedRows, biases: Biases, levels: np.ndarray, point: np.ndarray) -> FittedNode:
    law = LocalLaw(sample, biases, float(point))
    theta = float(sample.parameter.from_unit(point))
    error = np.sqrt(law.moved_error if law.nearness else law.mixture.variance) / 2
    is_jagged = law.rough > 0 and law.shares[MOVED] > 0.2
    return FittedNode(theta, critical_values(law, levels), error, law.radius, is_jagged)


def _refined(
    fit: Callable[[np.ndarray], list[FittedNode]], start: np.ndarray, levels: np.ndarray, most: int
) -> list[FittedNode]:
    """Nodes in the order of θ. Past `most`, only the cells that must be halved are."""
    nodes = dict(zip(start, fit(start), strict=True))
    cells = list(itertools.pairwise(start))
    watched = (levels >= 0.5) & (levels <= 0.95)
    while cells:
        middles, needed, wanted = np.mean(cells, axis=1), [], []
        for (low, high), middle, node in zip(cells, middles, fit(middles), strict=True):
            left, right = nodes[low], nodes[high]
            if not left.theta < node.theta < right.theta:
                continue
            nodes[middle], halves, width = node, [(low, middle), (middle, high)], (middle - low) / node.radius
            if left.is_jagged or node.is_jagged or right.is_jagged:
                if width > JAGGED_WIDTHS[0]:
                    needed += halves
                elif width > JAGGED_WIDTHS[1]:
                    wanted += [(width, half) for half in halves]
                continue
            along = (node.theta - left.theta) / (right.theta - left.theta)
            line = (left.values + along * (right.values - left.values))[watched]
            shift = np.abs(np.interp(line, node.values, levels) - levels[watched]).max()
            if shift > max(NEGLIGIBLE_SHIFT, 1.5 * node.error) and width > NARROWEST:
                wanted += [(shift * width, half) for half in halves]
        room = max(most - len(nodes) - len(needed), 0)
        cells = needed + [cell for _, cell in sorted(wanted, reverse=True)[:room]]
    return [node for _, node in sorted({node.theta: node for node in nodes.values()}.items())]


def _above_kinks(sample: OrderedRows, nodes: list[FittedNode]) -> np.ndarray:
    """The nodes' critical values, raised so that no line passes under the place where two atoms cross.

    If τ changes by at most s across a cell, a quantile that changes by d peaks at most (s² − d²) / 2s above
    its chord.
    """
    values = np.array([node.values for node in nodes])
    points = sample.parameter.to_unit(np.array([node.theta for node in nodes]))
    rises = np.zeros((len(nodes) + 1, values.shape[1]))
    for cell, (left, right) in enumerate(itertools.pairwise(nodes)):
        if left.is_jagged or right.is_jagged:
            middle = sample.unit.searchsorted(points[cell : cell + 2].mean())
            rows = slice(max(middle - SLOPE_ROWS, 0), middle + SLOPE_ROWS)
            start, end = (sample.moved(point, rows) for point in points[cell : cell + 2])
            start, first = np.unique(start, return_index=True)
            steps = np.abs(end[first] - start)[:, None]
            # A statistic that jumps to infinity has no slope.
            steps[steps > VAST / 2] = 0
            # Only rows that come near a quantile can carry it. Far in the tail, any row may.
            is_near = np.abs(start[:, None] - left.values) <= 2 * steps + np.abs(right.values - left.values)
            most = np.where(is_near.any(axis=0), np.max(steps * is_near, axis=0), steps.max())
            change = np.minimum(np.abs(right.values - left.values), most)
            rises[cell + 1] = sample.tuning.kink_share * (most - change**2 / np.where(most, most, 1)) / 2
    return np.maximum.accumulate(values + np.maximum(rises[1:], rises[:-1]), axis=1)
