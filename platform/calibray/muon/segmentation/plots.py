"""The pictures of a segmentation study: set length against cost, and the chosen design's cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from calibray.muon.detector import Detector
from calibray.muon.sections import cuts, layer_cuts
from calibray.muon.segmentation.answer import Answer
from calibray.muon.segmentation.designs import Design
from calibray.reports.page import GREY, PALETTE, Picture, panels

CAPTION = (
    "Bars are bootstrap errors over the calibration and test events, which all designs share. Filled points, "
    "joined by the line, are the Pareto front: no other design beats them on both axes. A cross is a design "
    "whose coverage fails. The numbers are ranks over the whole range of energy."
)
# In heights of the panel.
FAR = 0.5


@dataclass(frozen=True)
class Backdrop:
    """The cost of each `screened` design with its values by range, and the values of named `lines`."""

    screened: Sequence[tuple[float, Sequence[float]]] = ()
    lines: Mapping[str, Sequence[float]] = field(default_factory=dict)


def range_label(energies: tuple[float, float]) -> str:
    return f"{energies[0]:,.0f} to {energies[1]:,.0f} GeV"


def length_pictures(answer: Answer, backdrop: Backdrop) -> list[Picture]:
    channels = {name: design.channels for name, design in answer.designs.items()}
    if answer.costs == channels:
        return [_by_range(answer, backdrop, "channels")]
    return [
        _by_range(answer, backdrop, "cost"),
        _by_range(replace(answer, costs=channels, budgets=()), Backdrop(), "channels"),
    ]


def _by_range(answer: Answer, backdrop: Backdrop, name: str) -> Picture:
    ranges = answer.job.ranges
    picture, axes = panels(min(len(ranges), 2), -(-len(ranges) // 2))
    for index, (panel, energies) in enumerate(zip(axes, ranges, strict=False)):
        _draw_backdrop(panel, backdrop, index)
        _draw(panel, answer, index)
        panel.set(title=range_label(energies), xscale="log", ylabel=answer.found.measure.label)
        _draw_lines(panel, {label: values[index] for label, values in backdrop.lines.items()}).set_xlabel(
            name
        )
    for panel in axes[len(ranges) :]:
        panel.remove()
    if backdrop.screened:
        picture.legend(
            *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
        )
    return Picture(f"length-against-{name}", picture, CAPTION)


def _draw_backdrop(axes: Axes, backdrop: Backdrop, index: int) -> None:
    points = np.reshape([(cost, values[index]) for cost, values in backdrop.screened], (-1, 2))
    axes.plot(*points.T, ".", color="#bbbbbb", markersize=4, label="screened by the shared network")


def _draw_lines(axes: Axes, lines: Mapping[str, float]) -> Axes:
    """Those far below the designs go in a strip of their own. Returns the lowest axes."""
    (low, high), lowest = axes.get_ylim(), axes
    is_far = {name: value < low - FAR * (high - low) for name, value in lines.items()}
    if any(is_far.values()):
        lowest = axes.inset_axes((0, -0.24, 1, 0.2), sharex=axes)
        lowest.spines[["top", "right"]].set_visible(False)
        lowest.margins(y=0.4)
        axes.tick_params(labelbottom=False)
    for (name, value), style in zip(lines.items(), ("--", ":", "-."), strict=False):
        look: dict[str, Any] = {"color": PALETTE[3], "linestyle": style, "linewidth": 1.2}
        (lowest if is_far[name] else axes).axhline(value, **look)
        axes.plot([], label=name, **look)
    axes.autoscale_view()
    return lowest


def _draw(axes: Axes, answer: Answer, index: int) -> None:
    found, front = answer.found, answer.front(index)
    axes.plot([answer.costs[it.name] for it in front], [it.mean[index] for it in front], color=PALETTE[0])
    by_cost = sorted(found.results, key=answer.costs.__getitem__)
    for budget in answer.budgets:
        axes.axvline(budget, color=GREY, linewidth=0.6, label="budget" if budget == answer.budgets[0] else "")
    for name, result in found.results.items():
        x, y = answer.costs[name], result.mean[index]
        colour = PALETTE[2] if result.fails else PALETTE[0]
        face, marker = colour if result in front else "white", "x" if result.fails else "o"
        axes.errorbar(x, y, result.bootstrap_error[index], fmt=marker, color=colour, mfc=face)
        if not result.fails:
            rank = found.ranked.index(result) + 1
            # A number stands on the side that faces away from the design that is nearest in cost.
            others = (each for each in by_cost if each != name)
            nearest = min(others, key=lambda each: abs(np.log(answer.costs[each] / x)), default=name)
            is_cheaper = by_cost.index(name) < by_cost.index(nearest)
            offset, side = ((-6, -10), "right") if is_cheaper else ((6, 4), "left")
            axes.annotate(str(rank), (x, y), offset, textcoords="offset points", ha=side, fontsize=8)
    axes.margins(x=0.06, y=0.08)


def layout_picture(design: Design, block: Detector) -> Picture:
    picture, axes = panels(2, height=2.6)
    walls = (design.length_mm or block.size_mm[0]) * np.array(layer_cuts(design.parts), float)
    ends = np.cumsum([0, *(part.counts[0] for part in design.parts)])
    for axis, panel in enumerate(axes, 1):
        size = block.size_mm[axis]
        panel.vlines(walls, -size / 2, size / 2, color=PALETTE[0], linewidth=0.6)
        for part, front, back in zip(design.parts, walls[ends], walls[ends[1:]], strict=False):
            across = size * (np.array(cuts(part.cells[axis]), float) - 0.5)
            panel.hlines(across, front, back, color=PALETTE[0], linewidth=0.6)
        panel.set(xlabel="z (mm)", ylabel=f"{'zxy'[axis]} (mm)")
    return Picture(
        "design", picture, f"The cells of {design.label}. Muons come from the left, and bend in x."
    )
