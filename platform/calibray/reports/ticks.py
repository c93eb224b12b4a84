"""Ticks for reports' plots."""

from matplotlib.axis import Axis
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter


def plain_log_ticks(axis: Axis) -> None:
    """Ordinary numbers on a logarithmic axis, a handful however narrow or wide its range."""
    low, high = axis.get_view_interval()
    digits = range(1, 10) if high < 5 * low else (1, 2, 5) if high < 1000 * low else (1,)
    axis.set_major_locator(LogLocator(subs=tuple(digits)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())
