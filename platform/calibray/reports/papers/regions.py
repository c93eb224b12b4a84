"""The contours of two parameters, and the confidence belt of one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from calibray.inference.grids import grid_points
from calibray.inference.neyman import Neyman
from calibray.inference.sets.results import Intervals
from calibray.inference.statistics.likelihood import LogProbRatio
from calibray.inference.statistics.protocol import evaluate
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.reports.page import PALETTE, as_text
from calibray.reports.papers.observation import (
    LEVELS,
    along,
    around,
    ascending,
    given_or_current,
    observed,
    percent,
)
from calibray.reports.parameter_axes import drawn

SIDE, MOST_BARS = 241, 60
# Of the variance of the log deviation, the mean must explain all but this share for the belt to follow it.
MOST_UNEXPLAINED = 0.2


def plot_contours(
    model: Any, *observation: Any, ax: Axes | None = None, levels: Sequence[float] | float = LEVELS
) -> Axes:
    """The sets of two parameters. The arguments are those of `plot_p_values`."""
    (neyman, row), ordered = observed(model, observation, 2), ascending(levels)
    widest, ax = neyman.confidence_sets(row, ordered[-1]), given_or_current(ax)
    shown = list(map(around, neyman.space.parameters, widest.lower[0], widest.upper[0]))
    axes = []
    for parameter, name in zip(shown, "xy", strict=True):
        along(ax, parameter, name)
        low, _, high = drawn(parameter, np.array([parameter.bounds]))[0]
        axes.append(
            np.linspace(low, high, SIDE) if parameter.values else parameter.from_unit(np.linspace(0, 1, SIDE))
        )
    theta = neyman.space.nearest(grid_points(axes))
    values = evaluate(neyman.statistic, row.repeat(len(theta), axis=0), theta)
    surfaces = [neyman.calibration.critical_values.surface(level) for level in ordered]
    handles = _fill(
        ax, axes[0], axes[1], [(values - each.at(theta)).reshape(SIDE, SIDE).T for each in surfaces], ordered
    )
    if values.min() < values.max():
        best = theta[values.argmin()]
        handles += ax.plot(*best, "+", color="black", markersize=9, label="Best fit")
    ax.legend(handles=handles, frameon=False, title="The set is empty" if widest.is_empty[0] else None)
    return ax


def plot_belt(
    model: Any, *observation: Any, ax: Axes | None = None, levels: Sequence[float] | float = LEVELS
) -> Axes:
    """For each θ, the data that its test accepts. The set is where the observation lies within the belt.

    The data are shown as WALDO's mean, or as the observation if that is one number, or else as the
    statistic. The arguments are those of `plot_p_values`.
    """
    (neyman, row), ordered = observed(model, observation, 1), ascending(levels)
    widest, ax = neyman.confidence_sets(row, ordered[-1]), given_or_current(ax)
    parameter = around(neyman.space.parameters[0], widest.lower[0], widest.upper[0], room=1)
    theta = along(ax, parameter, "y")
    critical = [neyman.critical_values(theta, level) for level in ordered]
    if not (line := _line_of_data(neyman, row, parameter.bounds)):
        values = evaluate(neyman.statistic, row.repeat(len(theta), axis=0), theta[:, None])
        finite = np.concatenate([values.min(keepdims=True), *critical])
        low, high = finite.min(), finite[finite < 1e100].max()
        ax.set(xlim=(low - (high - low) / 10, high + (high - low)), xlabel="Test statistic")
        x = np.linspace(*ax.get_xlim(), SIDE)
        handles = _fill(ax, x, theta, [x - each[:, None] for each in critical], ordered)
        handles += ax.plot(values, theta, color="black", label="Observed")
    else:
        x, rows, label = line
        if len(x) <= MOST_BARS or parameter.values:
            handles = _bars(ax, neyman, x, rows, ordered)
        else:
            values = np.array([evaluate(neyman.statistic, rows, at) for at in theta[:, None]])
            handles = _fill(ax, x, theta, [values - each[:, None] for each in critical], ordered)
        handles.append(ax.axvline(row.flat[0], color="black", linewidth=1, label="Observed"))
        ax.set_xlabel(label)
    ax.legend(handles=handles, frameon=False, loc="lower right")
    return ax


def _line_of_data(
    neyman: Neyman, row: np.ndarray, bounds: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, str] | None:
    """If one number can stand for the data: its values near these θ, the rows for them, and its name."""
    statistic, kept = neyman.statistic, neyman.calibration.kept
    is_waldo, is_ratio = isinstance(statistic, WaldoRoot), isinstance(statistic, LogProbRatio)
    if not is_waldo and not (kept and row.size == 1 + is_ratio):
        return None
    near = kept.brief[slice(*kept.points[:, 0].searchsorted(bounds))] if kept else row[:0]
    if is_waldo and len(near) < MOST_BARS:
        near = np.column_stack([np.linspace(*bounds, SIDE), np.full(SIDE, row[0, 1])])
    seen = np.append(near[:, 0], row.flat[0])
    x, (low, high) = np.unique(seen), np.quantile(seen, [0.003, 0.997], method="nearest")
    x = x[(min(low, seen[-1]) <= x) & (x <= max(high, seen[-1]))]
    x = x if len(x) <= MOST_BARS else np.linspace(x[0], x[-1], SIDE)
    if is_waldo:
        precision = _typical(near)
        label = f"Predicted {as_text(neyman.space.parameters[0].label)}"
        return x, np.column_stack([x, row[0, 1] * precision(x) / precision(row[0, 0])]), label
    rows = statistic.pack(x) if isinstance(statistic, LogProbRatio) else x.reshape(-1, *row.shape[1:])
    return x, rows, "Observation"


def _typical(rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """How the predicted deviation goes with the mean, from the medians of groups of rows.

    It is constant if it varies about as much within groups, as it does with the quality of each observation.
    """
    rows = rows[np.argsort(rows[:, 0])]
    changes = np.flatnonzero(np.diff(rows[:, 0])) + 1
    groups = np.array_split(rows, changes if len(changes) < MOST_BARS else min(len(rows) // 30, 100))
    means, precisions = np.array([np.median(group, axis=0) for group in groups]).T
    within = np.concatenate([np.log(group[:, 1] / np.median(group[:, 1])) for group in groups])
    if np.var(within) > MOST_UNEXPLAINED * np.var(np.log(rows[:, 1])):
        return np.ones_like
    return lambda x: np.interp(x, means, precisions)


def _shades(count: int) -> np.ndarray:
    """From the lowest level's to the highest's."""
    return 1 - np.linspace(0.65, 0.25, count)[:, None] * (1 - np.array(to_rgb(PALETTE[0])))


def _fill(
    ax: Axes, x: np.ndarray, y: np.ndarray, margins: list[np.ndarray], levels: list[float]
) -> list[Patch | Line2D]:
    shades = _shades(len(levels))
    for margin, shade in zip(margins[::-1], shades[::-1], strict=True):
        if margin.min() <= 0:
            ax.contourf(x, y, margin, [margin.min() - 1, 0], colors=[shade])
        if margin.min() < 0 < margin.max():
            ax.contour(x, y, margin, [0], colors=PALETTE[0], linewidths=0.8)
    return [Patch(facecolor=shade, label=percent(level)) for shade, level in zip(shades, levels, strict=True)]


def _bars(
    ax: Axes, neyman: Neyman, x: np.ndarray, rows: np.ndarray, levels: list[float]
) -> list[Patch | Line2D]:
    """For whole-numbered data or listed values: the set of each x."""
    shades, steps = _shades(len(levels)), np.gradient(x) if len(x) > 1 else np.ones(1)
    for level, shade in zip(levels[::-1], shades[::-1], strict=True):
        sets = neyman.confidence_sets(rows, level)
        assert isinstance(sets, Intervals)
        owners = np.repeat(np.arange(len(x)), np.diff(sets.offsets))
        low, _, high = drawn(neyman.space.parameters[0], sets.ends).T
        widths = steps[owners] * (0.85 if len(x) <= MOST_BARS else 1.2)
        ax.bar(x[owners], high - low, widths, low, color=shade, linewidth=0)
    return [Patch(facecolor=shade, label=percent(level)) for shade, level in zip(shades, levels, strict=True)]
