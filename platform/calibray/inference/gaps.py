"""The refusal of a T′ that leaves part of the parameter space without rows, and the rows that avert it."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from calibray.errors import InputError
from calibray.inference.grids import grid_points, is_regular
from calibray.inference.space import Space

FEWEST_ROWS = 50

# A stretch without rows is a gap when it is over this share of the range, and also this many times the
# spacing of the rows beside it: random draws leave one that wide about once in a million.
NEGLIGIBLE_GAP = 0.005
RANDOM_SPACINGS = 20
GRID_SPACINGS = 3.5
WIDEST_GAP = 0.26
# So many uneven values are random draws, or a random part of a grid, however many rows each has.
MANY_VALUES = 30
# A hole reaches this share of each range from its centre. Rows crowd at the worst ν, so there it takes more.
NARROWEST_HOLE, NARROWEST_OVER_NU = 0.05, 0.15


def check_covered(theta: np.ndarray, space: Space) -> None:
    """Refuse a T′ that is too small, or that leaves a stretch of the bounds without rows."""
    fewest = FEWEST_ROWS * theta.shape[1] ** 2
    if len(theta) < fewest:
        raise InputError(
            f"{len(theta)} rows are too few to calibrate: it takes {fewest}, and thousands are better"
        )
    unit = space.to_unit(theta)
    if (missing := next(_missing_values(unit, space, RANDOM_SPACINGS), None)) is None:
        gap = _gap_along_an_axis(unit, space)
    else:
        gap = np.where(np.isnan(missing[:, None]), [0.0, 1.0], missing[:, None])
    if gap is None:
        gap = next(_holes(unit, space), None)
    if gap is not None:
        raise InputError(
            f"no row has {space.describe(space.from_unit(gap.T).T)}, so no critical value is known there: "
            "simulate rows in that range, or narrow the bounds"
        )


def without_huddles(theta: np.ndarray, labels: np.ndarray, space: Space) -> np.ndarray:
    """θ, where the rows of a group that all but coincide take one value, since that is no fine spacing."""
    cells = np.column_stack([labels, np.floor(space.to_unit(theta) / NEGLIGIBLE_GAP)])
    _, first, cell = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    return np.where([bool(each.values) for each in space.parameters], theta, theta[first[cell]])


def stopgaps(theta: np.ndarray, space: Space) -> np.ndarray:
    """θ for rows that close what chance has left open, which would look like a gap once rows crowd around it.

    Each fixes one or two parameters, and has NaN for the others.

    >>> stopgaps(np.linspace(0.012, 1, 999)[:, None], Space.between((0, 1))).round(3).tolist()
    [[0.004], [0.008]]
    """
    unit = space.to_unit(theta)
    found = list(_missing_values(unit, space, 1))
    for axis in (axis for axis, each in enumerate(space.parameters) if not each.values):
        ends = np.union1d(unit[:, axis], [0, 1])
        parts = np.ceil(np.diff(ends) / NEGLIGIBLE_GAP).astype(int)
        for gap in np.flatnonzero(parts > 1):
            steps = np.linspace(ends[gap], ends[gap + 1], parts[gap] + 1)[1:-1, None]
            found += list(np.where(np.arange(len(space)) == axis, steps, np.nan))
    points = np.reshape(found, (-1, len(space)))
    return np.where(np.isnan(points), np.nan, space.nearest(space.from_unit(np.nan_to_num(points))))


def _missing_values(unit: np.ndarray, space: Space, rows: int) -> Iterator[np.ndarray]:
    """The listed values, and the pairs of them, that have no row though even rows would give them so many."""
    sizes = {axis: len(each.values) for axis, each in enumerate(space.parameters) if each.values}
    for axes in [*combinations(sizes, 1), *combinations(sizes, 2)]:
        shape = np.array([sizes[axis] for axis in axes])
        if len(unit) >= rows * shape.prod():
            seen = np.zeros(shape, bool)
            seen[tuple(np.rint(unit[:, axes] * (shape - 1)).astype(int).T)] = True
            for missing in np.argwhere(~seen):
                point = np.full(len(space), np.nan)
                point[list(axes)] = missing / (shape - 1)
                yield point


def _gap_along_an_axis(unit: np.ndarray, space: Space) -> np.ndarray | None:
    for axis, (parameter, column) in enumerate(zip(space.parameters, unit.T, strict=True)):
        values, counts = np.unique(column, return_counts=True)
        if len(values) == len(parameter.values or ()):
            continue
        ends = np.concatenate([[0], values, [1]])
        widths = np.diff(ends)
        is_grid = np.median(counts) >= 8 and (len(values) < MANY_VALUES or is_regular(values))
        beside = 2 if is_grid else 21
        for gap in np.flatnonzero(widths > NEGLIGIBLE_GAP):
            sides = values[max(gap - beside, 0) : gap], values[gap : gap + beside]
            spacing = max((np.ptp(side) / (len(side) - 1) for side in sides if len(side) > 1), default=0)
            # Beyond the last row a fit extrapolates, which on a grid is safe for a step at most.
            on_grid = GRID_SPACINGS if 0 < gap < len(values) else 1.01
            if widths[gap] > min(spacing * (on_grid if is_grid else RANDOM_SPACINGS), WIDEST_GAP):
                box = np.tile([0.0, 1.0], (unit.shape[1], 1))
                box[axis] = ends[gap : gap + 2]
                return box
    return None


def _holes(unit: np.ndarray, space: Space) -> Iterator[np.ndarray]:
    """Among the parameters of interest, and over each pair of parameters that has a nuisance parameter."""
    size = sum(not each.nuisance for each in space.parameters)
    searches = [(list(range(size)), NARROWEST_HOLE)] * (size > 1)
    searches += [([a, b], NARROWEST_OVER_NU) for a, b in combinations(range(len(space)), 2) if b >= size]
    for axes, narrowest in searches:
        hole = _hole(unit[:, axes], Space(tuple(space.parameters[axis] for axis in axes)), narrowest)
        if hole is not None:
            box = np.tile([0.0, 1.0], (len(space), 1))
            box[axes] = hole
            yield box


def _hole(unit: np.ndarray, space: Space, narrowest: float) -> np.ndarray | None:
    """The widest empty box around a probe, if it is far wider than the spacing of the rows at its edge."""
    from scipy.spatial import KDTree

    parameters = unit.shape[1]
    tree = KDTree(np.unique(unit, axis=0))
    probes = grid_points([np.linspace(0, 1, round(4000 ** (1 / parameters)))] * parameters)
    probes = space.to_unit(space.nearest(space.from_unit(probes)))
    distance, nearest = tree.query(probes, p=np.inf)
    spacing = tree.query(tree.data[nearest], k=[min(20, tree.n)], p=np.inf)[0][:, 0]
    distance[(distance < narrowest) | (distance < 2.5 * spacing)] = 0
    if not distance.any():
        return None
    widest = distance.argmax()
    return np.clip(probes[widest, :, None] + distance[widest] * np.array([-1, 1]), 0, 1)
