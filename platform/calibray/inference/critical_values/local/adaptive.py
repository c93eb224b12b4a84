"""The default critical values: local laws at the nodes of a grid, for every level at once."""

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.inference.critical_values.local.local_law import LocalLaw
from calibray.inference.critical_values.local.sample import Sample
from calibray.inference.critical_values.local.smoothing import Biases
from calibray.inference.critical_values.protocol import rows_for
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.grids import crowded_at_ends, grid_points
from calibray.inference.sharing import Mapper, at_points
from calibray.inference.statistics.protocol import evaluate

# Every half per cent, and the customary levels up to 4σ.
LEVELS = np.union1d(
    np.arange(1, 200) / 200, [0.6827, 0.683, 0.9545, 0.996, 0.9973, 0.998, 0.999, 0.9995, 0.9999, 0.99994]
)
STEPS = {2: 24, 3: 12, 4: 6}

# With one parameter, a cell is halved while interpolating across it moves coverage by more than this, and
# by more than the noise.
TOLERANCE = 0.004
ROUNDS, NODES_PER_ROUND, MOST_NODES = 16, 48, 420


@dataclass(frozen=True)
class Node:
    """Critical values by level, and the standard error of their coverage.

    Attributes:
        atoms: a row of T′ for each value of the statistic that many rows share.
    """

    quantiles: np.ndarray
    error: float
    atoms: np.ndarray


def fit_adaptive(sample: Sample, mapper: Mapper) -> CriticalTable:
    rows, parameters = len(sample.own), len(sample.space)
    # The highest level that the rows serve closes the list.
    highest = min(1 - rows_for(0) / rows, LEVELS[-1])
    levels = np.append(LEVELS[highest - 1e-9 > LEVELS], round(highest, 12))
    biases = Biases.estimate(sample, mapper)
    fit = partial(_fit_node, sample, biases, levels)
    if parameters == 1:
        nodes = _refined(fit, biases.axes[0], levels, mapper)
        unit_axes, fitted = [np.array(sorted(nodes))], [nodes[point] for point in sorted(nodes)]
    else:
        steps = STEPS[parameters]
        unit_axes = [(np.linspace(0, 1, steps + 1) + 2 * crowded_at_ends(steps)) / 3] * parameters
        fitted = at_points(fit, grid_points(unit_axes), mapper)
    axes = tuple(np.ascontiguousarray(sample.space.from_unit(np.transpose(unit_axes)).T))
    values = _keeping_atoms(sample, axes, fitted)
    if parameters > 1 and not any(len(node.atoms) for node in fitted):
        axes, values = _with_midpoints(axes, values)
    return CriticalTable(axes, levels, values, rows, is_continuous=True)


def _fit_node(sample: Sample, biases: Biases, levels: np.ndarray, point: np.ndarray) -> Node:
    law = LocalLaw(sample, biases, point)
    return Node(law.quantiles(levels), np.sqrt(law.variance) / 2, law.atoms)


def _refined(fit: partial[Node], start: np.ndarray, levels: np.ndarray, mapper: Mapper) -> dict[float, Node]:
    nodes = dict(zip(start, at_points(fit, start[:, None], mapper), strict=True))
    cells = list(itertools.pairwise(start))
    watched = (levels >= 0.5) & (levels <= 0.95)
    rough: list[tuple[float, tuple[float, float]]] = []
    for _ in range(ROUNDS):
        middles = np.mean(cells, axis=1)
        for (low, high), middle, node in zip(
            cells, middles, at_points(fit, middles[:, None], mapper), strict=True
        ):
            nodes[middle] = node
            line = (nodes[low].quantiles + nodes[high].quantiles)[watched] / 2
            shift = np.abs(np.interp(line, node.quantiles, levels) - levels[watched]).max()
            if shift > max(TOLERANCE, 1.5 * node.error):
                rough += [(shift * (high - low), half) for half in ((low, middle), (middle, high))]
        rough.sort(reverse=True)
        cells, rough = [cell for _, cell in rough[:NODES_PER_ROUND]], rough[NODES_PER_ROUND:]
        if not cells or len(nodes) >= MOST_NODES:
            break
    return nodes


def _with_midpoints(
    axes: tuple[np.ndarray, ...], values: np.ndarray
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """A grid twice as fine, filled by cubics: chords across a coarse one lie above a convex surface."""
    from scipy.interpolate import Akima1DInterpolator

    finer = tuple(np.union1d(axis, (axis[1:] + axis[:-1]) / 2) for axis in axes)
    values = values.reshape(*map(len, axes), -1)
    for number, (axis, points) in enumerate(zip(axes, finer, strict=True)):
        values = Akima1DInterpolator(axis, values, axis=number, method="makima")(points)
    return finer, np.maximum.accumulate(values.reshape(-1, values.shape[-1]), axis=1)


def _keeping_atoms(sample: Sample, axes: tuple[np.ndarray, ...], nodes: list[Node]) -> np.ndarray:
    """The nodes' critical values, raised until an atom accepted at any corner of a cell is so throughout.

    Where two atoms change places, a straight line between the nodes can pass below both of them.
    """
    fitted = np.array([node.quantiles for node in nodes])
    values = fitted.copy()
    points, shape = grid_points(axes), [len(axis) for axis in axes]
    steps = np.ravel_multi_index(tuple(grid_points([np.arange(2)] * len(axes)).T), shape)
    for first in np.ravel_multi_index(tuple(grid_points([np.arange(size - 1) for size in shape]).T), shape):
        cell = first + steps
        atoms = np.unique(np.concatenate([nodes[corner].atoms for corner in cell]))
        if not len(atoms):
            continue
        data = sample.data[atoms]
        at_corners = np.array([evaluate(sample.statistic, data, point) for point in points[cell]])
        at_centre = evaluate(sample.statistic, data, points[cell].mean(axis=0))
        # A concave curve rises above its chord by at most twice what it does halfway.
        bulge = 2 * np.maximum(at_centre - at_corners.mean(axis=0), 0) + 1e-9 * np.abs(at_corners).max(axis=0)
        accepted = np.any(at_corners[:, :, None] <= fitted[cell, None], axis=0)
        needed = np.where(accepted, at_corners[:, :, None], -np.inf).max(axis=1)
        # Across a cell that many small atoms cross, taking in the next one is enough.
        needed = np.minimum(needed, [_next_higher(quantiles) for quantiles in fitted[cell]])
        values[cell] = np.maximum(values[cell], needed + np.where(accepted, bulge[:, None], 0).max(axis=0))
    return values


def _next_higher(ascending: np.ndarray) -> np.ndarray:
    return np.append(ascending, np.inf)[np.searchsorted(ascending, ascending, side="right")]
