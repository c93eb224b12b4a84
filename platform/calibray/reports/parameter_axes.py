"""A parameter along an axis of a plot, on its own scale."""

import math
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from calibray.inference.parameters import Parameter
from calibray.reports.page import as_text
from calibray.reports.ticks import plain_log_ticks

MOST_TICKS = 7


def show_parameter(
    axes: Axes, parameter: Parameter, label: str | None = None, along: Literal["x", "y"] = "x"
) -> None:
    """Set the axis's scale, limits and label. Listed values are evenly spaced."""
    axis, set_scale = (axes.xaxis, axes.set_xscale) if along == "x" else (axes.yaxis, axes.set_yscale)
    low, high = parameter.bounds
    if parameter.values:
        values = _extended(parameter)
        steps = np.arange(len(values))
        set_scale(
            "function",
            functions=(partial(np.interp, xp=values, fp=steps), partial(np.interp, xp=steps, fp=values)),
        )
        axis.set_major_locator(
            FixedLocator(parameter.values[:: math.ceil(len(parameter.values) / MOST_TICKS)])
        )
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_locator(NullLocator())
    elif parameter.scale == "log":
        set_scale("log")
    else:
        axes.locator_params(axis=along, nbins=MOST_TICKS - 1)
    limits = drawn(parameter, np.array([[low, high]]))[0, [0, 2]]
    axes.set(**{f"{along}lim": limits, f"{along}label": as_text(parameter.label) if label is None else label})
    # Matplotlib labels whole decades, of which a narrow range has too few.
    if axis.get_scale() == "log" and high < 100 * low:
        plain_log_ticks(axis)


def drawn(parameter: Parameter, spans: np.ndarray) -> np.ndarray:
    """Where spans `(n, 2)` start, have their middle and end on the axis. A listed value is one step wide."""
    if not parameter.values:
        middle = parameter.from_unit(parameter.to_unit(spans).mean(axis=1))
        return np.column_stack([spans[:, 0], middle, spans[:, 1]])
    values = _extended(parameter)
    steps = np.arange(len(values))
    first, last = np.interp(spans, values, steps).T
    return np.interp(np.column_stack([first - 0.5, (first + last) / 2, last + 0.5]), steps, values)


def _extended(parameter: Parameter) -> np.ndarray:
    """The listed values, and one more step at each end."""
    return np.pad(np.array(parameter.values), 1, "reflect", reflect_type="odd")
