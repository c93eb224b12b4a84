"""Refusals of input that would give a wrong set. Messages count rows from 1."""

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference.grids import describe_box, from_unit, grid_points, to_unit

DEFAULT_LEVEL = 0.683
MOST_PARAMETERS = 4
FEWEST_ROWS = 50

# A stretch without rows is a gap when it is over this share of the range, and also this many times the
# spacing of the rows beside it: random draws leave one that wide about once in a million.
NEGLIGIBLE_GAP = 0.005
RANDOM_SPACINGS = 20
GRID_SPACINGS = 3.5
WIDEST_GAP = 0.26


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Floats, with NaN where an array is masked."""
    try:
        return np.asarray(np.ma.filled(np.asanyarray(values, dtype=np.float64), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def as_rows(values: ArrayLike, name: str, parameters: int | None = None) -> np.ndarray:
    """Finite values shaped `(n, p)`, from that shape, from `(n,)` for one parameter, or from one row."""
    array = given = as_numbers(values, name)
    if array.ndim < 2:
        array = array.reshape(-1, 1) if parameters in (None, 1) else array.reshape(1, -1)
    if array.ndim > 2 or parameters not in (None, array.shape[1]):
        wanted = "(n,)" if parameters == 1 else f"(n, {parameters or 'p'})"
        raise InputError(f"{name} has shape {given.shape}, but needs {wanted}")
    refuse_rows(~np.isfinite(array), f"{name} is {{}}, not a finite number", array)
    return array


def refuse_rows(wrong: np.ndarray, cause: str, values: np.ndarray | None = None) -> None:
    """Name the first row with a wrong entry. The entry's value fills `{}` in the cause."""
    if not wrong.any():
        return
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    if values is not None:
        cause = cause.format("missing or NaN" if np.isnan(values[first]) else repr(float(values[first])))
    count = np.count_nonzero(wrong.reshape(len(wrong), -1).any(axis=1))
    raise InputError(f"row {first[0] + 1}: {cause}" + (f" ({count:,} rows in all)" if count > 1 else ""))


def check_paired(theta: np.ndarray, data: np.ndarray) -> None:
    if len(theta) != len(data):
        raise InputError(f"theta has {len(theta):,} rows, but the predictions have {len(data):,}")


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level is {level:g}, but must lie between 0 and 1, such as {DEFAULT_LEVEL}")


def as_bounds(bounds: ArrayLike | None, theta: np.ndarray) -> np.ndarray:
    """Bounds shaped `(p, 2)`: those given, or else the range of θ."""
    parameters = theta.shape[1]
    if not 1 <= parameters <= MOST_PARAMETERS:
        raise InputError(f"theta has {parameters} parameters, but the limit is {MOST_PARAMETERS}")
    if len(theta) == 0:
        raise InputError("there are no rows")
    if bounds is None:
        bounds = np.column_stack([theta.min(axis=0), theta.max(axis=0)])
        if np.any(bounds[:, 0] == bounds[:, 1]):
            raise InputError("theta has the same value in every row, but must vary")
    pairs = np.atleast_2d(as_numbers(bounds, "bounds"))
    if pairs.shape != (parameters, 2):
        raise InputError(f"bounds has shape {np.shape(bounds)}, but needs {parameters} × (low, high)")
    if not np.all(np.isfinite(pairs).all(axis=1) & (pairs[:, 0] < pairs[:, 1])):
        raise InputError(f"bounds are {np.squeeze(pairs).tolist()}, but must be finite, with low below high")
    return pairs


def check_inside(theta: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """θ within the bounds. A value that is past one only through single precision moves onto it."""
    rounding = np.minimum(np.abs(bounds) * 2.0**-23, 1e-6 * np.diff(bounds))
    outside = (theta < bounds[:, 0] - rounding[:, 0]) | (theta > bounds[:, 1] + rounding[:, 1])
    refuse_rows(outside, f"theta is {{}}, outside the bounds, {describe_box(bounds)}", theta)
    return theta.clip(bounds[:, 0], bounds[:, 1])


def check_covered(theta: np.ndarray, bounds: np.ndarray) -> None:
    """Refuse a T′ that is too small, or that leaves a stretch of the bounds without rows."""
    fewest = FEWEST_ROWS * theta.shape[1] ** 2
    if len(theta) < fewest:
        raise InputError(
            f"{len(theta)} rows are too few to calibrate: it takes {fewest}, and thousands are better"
        )
    unit = to_unit(theta, bounds)
    gap = _gap_along_an_axis(unit)
    if gap is None and theta.shape[1] > 1:
        gap = _hole(unit)
    if gap is not None:
        raise InputError(
            f"no row has {describe_box(from_unit(gap.T, bounds).T)}, so no critical value is known there: "
            "simulate rows in that range, or narrow the bounds"
        )


def _gap_along_an_axis(unit: np.ndarray) -> np.ndarray | None:
    for axis, column in enumerate(unit.T):
        values = np.unique(column)
        ends = np.concatenate([[0], values, [1]])
        widths = np.diff(ends)
        is_grid = len(column) >= 10 * len(values)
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


def _hole(unit: np.ndarray) -> np.ndarray | None:
    """The widest empty box around a probe, if it is far wider than the spacing of the rows at its edge."""
    from scipy.spatial import KDTree

    parameters = unit.shape[1]
    tree = KDTree(np.unique(unit, axis=0))
    probes = grid_points([np.linspace(0, 1, round(4000 ** (1 / parameters)))] * parameters)
    distance, nearest = tree.query(probes, p=np.inf)
    spacing = tree.query(tree.data[nearest], k=[min(20, tree.n)], p=np.inf)[0][:, 0]
    distance[(distance < 0.05) | (distance < 2.5 * spacing)] = 0
    if not distance.any():
        return None
    widest = distance.argmax()
    return np.clip(probes[widest, :, None] + distance[widest] * np.array([-1, 1]), 0, 1)
