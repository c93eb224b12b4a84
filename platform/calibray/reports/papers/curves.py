"""The p-value against θ, and the CLs curve with its expected bands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from calibray.inference.checks import LIMIT_LEVEL
from calibray.inference.limits.exclusion import bands
from calibray.inference.sets.results import Intervals
from calibray.reports.page import GREY, PALETTE, as_text
from calibray.reports.papers.observation import (
    LEVELS,
    along,
    around,
    ascending,
    given_or_current,
    observed,
    percent,
)

# The customary green and yellow, in shades that stay apart in grey and for colour-blind readers.
INNER, OUTER = "#4DAF7C", "#FFDF7F"


def plot_p_values(
    model: Any, *observation: Any, ax: Axes | None = None, levels: Sequence[float] | float = LEVELS
) -> Axes:
    """The two-sided p-value against θ. The set at each level is where it is above one minus that level.

    Args:
        model: a `Waldo`, a `Neyman`, or what `load_model` returns.
        observation: one, as the model's `confidence_sets` takes it.
    """
    (neyman, row), ordered = observed(model, observation, 1), ascending(levels)
    sets, ax = [neyman.confidence_sets(row, level) for level in ordered], given_or_current(ax)
    parameter = around(neyman.space.parameters[0], sets[-1].lower[0], sets[-1].upper[0])
    theta = along(ax, parameter)
    ax.plot(theta, neyman.p_values(theta, row), "o" if parameter.values else "-", color="black")
    for level, each, colour in zip(ordered, sets, np.resize(PALETTE[:5], len(sets)), strict=True):
        assert isinstance(each, Intervals)
        ax.axhline(1 - level, color=GREY, linewidth=0.6, linestyle=":")
        label = " ∪ ".join(
            f"[{_digits(low, high, low)}, {_digits(low, high, high)}]" for low, high in each.ends[:3]
        )
        label += " ∪ …" * (len(each.ends) > 3)
        ends = np.column_stack([each.ends, np.full(len(each.ends), np.nan)]).ravel()
        label = f"{percent(level)}: {label or 'empty'}"
        ax.plot(
            ends,
            np.full(len(ends), 1 - level),
            color=colour,
            linewidth=2,
            marker="|",
            markersize=9,
            label=label,
        )
    ax.set(ylim=(0, 1.06 + 0.11 * len(sets)), yticks=np.linspace(0, 1, 6), ylabel="p-value")
    ax.legend(frameon=False, loc="upper right")
    return ax


def plot_cls(
    model: Any, *observation: Any, ax: Axes | None = None, level: float = LIMIT_LEVEL, cls: bool = True
) -> Axes:
    """CLs against θ, or the plain one-sided p-value, with what the background alone is expected to give.

    The arguments are those of `plot_p_values`.
    """
    neyman, row = observed(model, observation, 1)
    limits, tests, ax = neyman.limits(row, level, cls=cls), neyman.one_sided, given_or_current(ax)
    limit, parameter = limits.observed[0], neyman.space.parameters[0]
    shown = around(parameter, parameter.bounds[0], max(limit, limits.expected[-1]), room=0.15)
    theta, path = along(ax, shown, points=201), tests.path(row)
    curve = [tests.exclusion.p_values(path, at, cls)[0] for at in theta]
    typical = [tests.exclusion.p_values(tests.exclusion.typical, at, cls) for at in theta]
    expected = np.array([each[bands(each)] for each in typical]).T

    lines = ax.plot(theta, curve, "o" if parameter.values else "-", color="black", label="Observed", zorder=4)
    lines += ax.plot(theta, expected[2], "--", color="black", linewidth=1, label="Expected", zorder=3)
    outer = ax.fill_between(theta, expected[0], expected[4], color=OUTER, linewidth=0, label="±2σ")
    inner = ax.fill_between(theta, expected[1], expected[3], color=INNER, linewidth=0, label="±1σ")
    ax.axhline(1 - level, color=PALETTE[2], linewidth=1)
    result = as_text(
        f"{parameter.name} {'≤' if parameter.values else '<'} {limit:.3g} {parameter.unit}"
    ).rstrip()
    result = "No limit" if limits.at_upper_bound[0] else result
    result += f" at {percent(level)} CL" + "\n(conservative)" * bool(limits.is_conservative[0])
    if not limits.at_upper_bound[0] and not parameter.values:
        ax.plot([limit], [1 - level], "o", color=PALETTE[2], markersize=4, zorder=5)
    ax.set(ylim=(0, 1.02), ylabel=r"$\mathrm{CL_s}$" if cls else "One-sided p-value")
    # On a logarithmic axis the curves stay high for most of the way.
    place: Any = "lower left" if parameter.scale == "log" else "upper right"
    ax.legend(handles=[*lines, inner, outer], title=result, edgecolor="none", loc=place, alignment="left")
    return ax


def _digits(low: float, high: float, value: float) -> str:
    """Enough of them to tell the ends of a piece apart."""
    return f"{value:.{3 + int(np.log10(max(abs(high) / (high - low), 1))) if high > low else 6}g}"
