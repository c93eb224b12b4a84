"""The pictures of coverage that the reports of a diagnosis and of a job share."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.reports.page import MARKERS, PALETTE, Picture, as_text, panels
from calibray.studies.coverage_plots import draw_bounds, draw_coverage, draw_coverage_map

BANDS = "Bands hold for all bins of a curve at once, at 95% confidence; the dashed line is the level."
BOUNDS = "Open diamonds are the rows within 1% of the range from a bound, where there are enough."


@dataclass(frozen=True)
class Curve:
    """A diagnosis, and how it is told from others in a plot."""

    diagnosis: Diagnosis
    label: str = ""
    colour: str = PALETTE[0]
    marker: str = MARKERS[0]


def draw_curves(axes: Axes, curves: Sequence[Curve], axis: int = 0) -> None:
    """Coverage against one parameter, and at its bounds."""
    for curve in curves:
        draw_coverage(
            axes, curve.diagnosis, as_text(curve.label), curve.colour, marker=curve.marker, axis=axis
        )
        draw_bounds(axes, curve.diagnosis, curve.colour, axis=axis)


def profiles(curves: Sequence[Curve], shown: Sequence[int] = (), name: str = "coverage") -> Picture:
    """Coverage along some parameters, by default those that all curves have, on one scale."""
    shown = shown or range(min(len(curve.diagnosis.bounds) for curve in curves))
    figure, axes = _grid(len(shown), 2 if len(shown) == 4 else min(len(shown), 3), height=2.9)
    for axis, panel in zip(shown, axes, strict=True):
        draw_curves(panel, curves, axis)
    lows, highs = zip(*(panel.get_ylim() for panel in axes), strict=True)
    for panel in axes:
        panel.set_ylim(max(min(lows), 0), min(max(highs), 100))
    if len(curves) > 1:
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
        )
    return Picture(name, figure, f"Along each parameter, pooled over the others. {BANDS} {BOUNDS}")


def maps(shown: Sequence[tuple[Curve, Sequence[int]]]) -> Picture:
    """Coverage over a pair of parameters, for each diagnosis and pair."""
    figure, axes = _grid(len(shown), min(len(shown), 2), height=4.2)
    for panel, (curve, pair) in zip(axes, shown, strict=True):
        draw_coverage_map(panel, curve.diagnosis, pair=pair)
        panel.set_title(as_text(curve.label))
    caption = "Coverage in per cent. A bold number is significantly below what is tolerated."
    if len(shown[0][0].diagnosis.pairs) > 1:
        caption += " These are the pairs of parameters over which it varies most, pooled over the others."
    return Picture("maps", figure, caption)


def _grid(count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    figure, axes = panels(columns, -(-count // columns), height)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]
