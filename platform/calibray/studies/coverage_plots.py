"""A diagnosis, drawn on given axes. Each function adds to what is there, so models can be overlaid."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from calibray.inference.critical_values.precision import Precision
from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.runs.report import PALETTE


def draw_coverage(
    axes: Axes,
    diagnosis: Diagnosis,
    label: str | None = None,
    color: str = PALETTE[0],
    parameter: str = "θ",
    marker: str = "o",
) -> None:
    """Coverage against one parameter, with bands that hold for all bins at once."""
    bins = diagnosis.bins
    low, high = 100 * np.array([(each.low, each.high) if each.rows else (np.nan,) * 2 for each in bins]).T
    coverage = 100 * np.array([each.coverage for each in bins], float)
    axes.fill_between(
        _limits(diagnosis).ravel(), low.repeat(2), high.repeat(2), color=color, alpha=0.15, lw=0
    )
    axes.plot(
        _limits(diagnosis).mean(axis=1), coverage, marker=marker, color=color, markersize=4, label=label
    )
    axes.axhline(100 * diagnosis.level, color="black", linestyle="--", linewidth=1)
    axes.set(xlim=diagnosis.bounds[0], xlabel=parameter, ylabel="coverage (%)")


def draw_length(
    axes: Axes, diagnosis: Diagnosis, label: str | None = None, color: str = PALETTE[0], parameter: str = "θ"
) -> None:
    """The median length of the sets against one parameter."""
    lengths = np.array([each.median_length for each in diagnosis.bins], float)
    axes.plot(_limits(diagnosis).mean(axis=1), lengths, "o-", color=color, markersize=4, label=label)
    axes.update_datalim([(diagnosis.bounds[0][0], 0)])
    axes.autoscale(axis="y")
    axes.set(xlim=diagnosis.bounds[0], xlabel=parameter, ylabel="median length", ylim=(0, None))


def draw_precision(
    axes: Axes, precision: Precision, label: str | None = None, color: str = PALETTE[0], parameter: str = "θ"
) -> None:
    """The bootstrap's standard error of the coverage against one parameter."""
    errors = 100 * np.array(precision.standard_error)
    axes.plot(np.ravel(precision.theta), errors, color=color, label=label)
    axes.autoscale(axis="y")
    axes.set(xlabel=parameter, ylabel="error of the coverage from T′ (points)", ylim=(0, None))


def draw_coverage_map(
    axes: Axes, diagnosis: Diagnosis, parameters: tuple[str, str] = ("θ1", "θ2"), reach: float = 10
) -> None:
    """Coverage over the first two parameters, pooled over any others, within `reach` points of the level.

    Numbers are bold where a cell holds a bin whose simultaneous band is wholly below the level.
    """
    first, second = (np.unique([each.box[axis] for each in diagnosis.bins]) for axis in (0, 1))
    shape = (len(first) - 1, len(second) - 1, -1)
    rows = np.reshape([each.rows for each in diagnosis.bins], shape).sum(axis=2)
    covered = np.reshape([each.rows * (each.coverage or 0) for each in diagnosis.bins], shape).sum(axis=2)
    is_low = np.reshape([each.high < diagnosis.level for each in diagnosis.bins], shape).max(axis=2)
    coverage = 100 * np.divide(covered, rows, out=np.full(rows.shape, np.nan), where=rows > 0)
    level = 100 * diagnosis.level
    mesh = axes.pcolormesh(first, second, coverage.T, cmap="RdBu", norm=CenteredNorm(level, reach))
    axes.figure.colorbar(mesh, ax=axes, label="coverage (%)", extend="both")
    for i, j in np.argwhere(rows > 0):
        axes.text(
            first[i : i + 2].mean(),
            second[j : j + 2].mean(),
            f"{coverage[i, j]:.0f}",
            ha="center",
            va="center",
            fontsize=9,
            color="white" if abs(coverage[i, j] - level) > 0.6 * reach else "black",
            fontweight="bold" if is_low[i, j] else "normal",
        )
    axes.set(xlabel=parameters[0], ylabel=parameters[1])


def _limits(diagnosis: Diagnosis) -> np.ndarray:
    return np.array([each.box[0] for each in diagnosis.bins])
