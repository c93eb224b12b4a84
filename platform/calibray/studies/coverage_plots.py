"""A diagnosis, drawn on given axes. Each function adds to what is there, so models can be overlaid.

Parameters are on their own scales. An axis takes its parameter's name and unit, unless it is given a label.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm

from calibray.inference.critical_values.precision import Precision
from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.inference.diagnostics.regions import Bin
from calibray.inference.diagnostics.summary import size_label
from calibray.reports.page import PALETTE, as_text
from calibray.reports.parameter_axes import drawn, show_parameter


def draw_coverage(
    axes: Axes,
    diagnosis: Diagnosis,
    label: str | None = None,
    color: str = PALETTE[0],
    parameter: str | None = None,
    marker: str = "o",
    *,
    axis: int = 0,
) -> None:
    """Coverage against the parameter numbered `axis`, with bands that hold for all bins at once."""
    bins, shown = diagnosis.along(axis), diagnosis.space.parameters[axis]
    places = drawn(shown, _spans(bins, axis))
    low, coverage, high = _percentages(bins)
    show_parameter(axes, shown, parameter)
    axes.fill_between(places[:, ::2].ravel(), low.repeat(2), high.repeat(2), color=color, alpha=0.15, lw=0)
    axes.plot(places[:, 1], coverage, marker=marker, color=color, markersize=4, label=label)
    axes.axhline(100 * diagnosis.level, color="black", linestyle="--", linewidth=1)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set_ylabel("coverage (%)")


def draw_bounds(axes: Axes, diagnosis: Diagnosis, color: str = PALETTE[0], *, axis: int = 0) -> None:
    """Coverage at each bound of a parameter that has enough rows near it, as an open mark with its band."""
    for bound, face in zip(diagnosis.bounds[axis], diagnosis.faces[2 * axis :], strict=False):
        if face.rows >= diagnosis.standard.rows_to_look:
            low, coverage, high = _percentages([face])
            errors = coverage - low, high - coverage
            axes.errorbar(bound, coverage, errors, fmt="D", color=color, mfc="white", clip_on=False, zorder=3)


def draw_length(
    axes: Axes,
    diagnosis: Diagnosis,
    label: str | None = None,
    color: str = PALETTE[0],
    parameter: str | None = None,
    *,
    axis: int = 0,
) -> None:
    """The median length of the sets against the parameter numbered `axis`."""
    bins, shown = diagnosis.along(axis), diagnosis.space.parameters[axis]
    lengths = np.array([each.median_length for each in bins], float)
    show_parameter(axes, shown, parameter)
    axes.plot(drawn(shown, _spans(bins, axis))[:, 1], lengths, "o-", color=color, markersize=4, label=label)
    axes.set_ylabel(as_text(f"median {size_label(diagnosis.space.parameters)}"))
    if shown.scale == "log" and np.any(lengths > 0):
        axes.set_yscale("log", nonpositive="mask")
        return
    axes.update_datalim([(shown.bounds[0], 0)])
    axes.autoscale(axis="y")
    axes.set_ylim(0, None)


def draw_precision(
    axes: Axes, precision: Precision, label: str | None = None, color: str = PALETTE[0], parameter: str = "θ"
) -> None:
    """The bootstrap's standard error of the coverage against one parameter."""
    errors = 100 * np.array(precision.standard_error)
    axes.plot(np.ravel(precision.theta), errors, color=color, label=label)
    axes.autoscale(axis="y")
    axes.set(xlabel=parameter, ylabel="error of the coverage from T′ (points)", ylim=(0, None))


def draw_coverage_map(
    axes: Axes,
    diagnosis: Diagnosis,
    parameters: tuple[str, str] | None = None,
    reach: float | None = None,
    *,
    pair: Sequence[int] = (0, 1),
) -> None:
    """Coverage over the parameters numbered `pair`, pooled over any others.

    Colours span `reach` points each way from the level, by default ten times the tolerance, and stop at 100%.
    If the sets fail, a number is bold where its simultaneous band is wholly below the tolerated coverage.
    """
    bins, standard, places = diagnosis.along(*pair), diagnosis.standard, []
    for along, axis, label in zip(("x", "y"), pair, parameters or (None, None), strict=True):
        shown = diagnosis.space.parameters[axis]
        show_parameter(axes, shown, label, along)  # type: ignore[arg-type]
        places.append(drawn(shown, np.unique(_spans(bins, axis), axis=0)))
    _, coverage, high = _percentages(bins).reshape(3, *map(len, places))
    level, reach = 100 * diagnosis.level, reach or 1000 * standard.tolerance
    bottom, top = max(level - reach, 0), min(level + reach, 100)
    norm, edges = TwoSlopeNorm(level, bottom, top), [np.append(each[:, 0], each[-1, 2]) for each in places]
    mesh = axes.pcolormesh(*edges, coverage.T, cmap="RdBu", norm=norm)
    bar = axes.figure.colorbar(mesh, ax=axes, label="coverage (%)", extend="min" if top == 100 else "both")
    bar.set_ticks([bottom, level, top], labels=[f"{each:g}" for each in (bottom, level, top)])
    is_low = (high < 100 * standard.tolerated) & (diagnosis.verdict == "fail")
    decimals = standard.decimals - (diagnosis.level < 0.9)
    for i, j in np.argwhere(~np.isnan(coverage)):
        axes.text(
            places[0][i, 1],
            places[1][j, 1],
            f"{coverage[i, j]:.{decimals}f}",
            ha="center",
            va="center",
            fontsize=9 - decimals,
            color="white" if abs(norm(coverage[i, j]) - 0.5) > 0.3 else "black",
            fontweight="bold" if is_low[i, j] else "normal",
        )


def _spans(bins: Sequence[Bin], axis: int) -> np.ndarray:
    return np.array([each.box[axis] for each in bins])


def _percentages(bins: Sequence[Bin]) -> np.ndarray:
    """The low end of each band, the coverage and the high end, NaN where there are no rows."""
    return (
        100
        * np.array([(each.low, each.coverage, each.high) if each.rows else (np.nan,) * 3 for each in bins]).T
    )
