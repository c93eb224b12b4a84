"""The pictures of a search: its space, and its trials' learning curves."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import NDArray

from calibray.reports.numbers import figure as rounded
from calibray.reports.numbers import spelt
from calibray.reports.page import GREY, PALETTE, Picture, as_text, panels
from calibray.reports.ticks import plain_log_ticks
from calibray.studies.search.results import SearchResults
from calibray.studies.search.settings import Range
from calibray.studies.variants import Variant

COLOURS = {"winner": PALETTE[2], "complete": PALETTE[0], "stopped": GREY, "failed": PALETTE[4]}
MOST_WRITTEN_CELLS = 150


def short_keys(results: SearchResults) -> dict[str, str]:
    prefix = f"models.{results.model}."
    return {key: key.removeprefix(prefix).removeprefix("training.") for key in results.search.space}


def heat_maps(results: SearchResults) -> Picture:
    """The whole grid, after the first rung, where all trials can be compared, and at the end."""
    names, keys = short_keys(results), list(results.search.space)
    levels = {key: list(dict.fromkeys(_text(each, key) for each in results.variants)) for key in keys}
    keys.sort(key=lambda key: len(levels[key]))
    # The longest axis runs across. The others share the rows, unless that makes the map far taller than wide.
    cut = len(keys) - 1
    while cut > 1 and math.prod(len(levels[key]) for key in keys[:cut]) > 24:
        cut -= 1
    down, across = keys[:cut], keys[cut:]
    rows, columns = (list(itertools.product(*(levels[key] for key in part))) for part in (down, across))
    cells = [
        (
            rows.index(tuple(_text(each, key) for key in down)),
            columns.index(tuple(_text(each, key) for key in across)),
        )
        for each in results.variants
    ]
    evaluations = results.record(results.winner).evaluations
    shown = sorted({0, len(evaluations) - 1})
    figure, axes = panels(len(shown), height=min(1.7 + 0.36 * len(rows), 11))
    for rung, panel in zip(shown, axes, strict=True):
        _draw_grid(panel, results, rung, cells, (len(rows), len(columns)))
        is_long = sum(len(", ".join(each)) for each in columns) > 40
        panel.set_xticks(range(len(columns)), map(", ".join, columns), rotation=90 * is_long)
        panel.set_yticks(range(len(rows)), map(", ".join, rows))
        panel.set_xlabel(", ".join(names[key] for key in across))
        panel.set_ylabel(",\n".join(names[key] for key in down))
        panel.set_title(
            "at the end" if rung == len(evaluations) - 1 else f"after epoch {evaluations[rung].epoch}"
        )
    caption = (
        f"The {results.measure.label} on the validation rows; brighter is better. The winner is framed. "
        "An empty cell is a trial that was stopped, and a cross one that failed."
    )
    return Picture("search-grid", figure, caption)


def scatter(results: SearchResults) -> Picture:
    """The measure against each setting of a search that is no grid."""
    names, measure = short_keys(results), results.measure
    figure, axes = panels(2, -(-len(names) // 2), height=3)
    for panel, (key, name) in zip(axes, names.items(), strict=False):
        axis = results.search.space[key]
        if not isinstance(axis, Range):
            ordered = sorted(results.variants, key=lambda each: _order(each.values[key]))
            panel.xaxis.update_units([_text(each, key) for each in ordered])
        for kind, variants in _by_kind(results).items():
            if kind != "failed":
                x = [each.values[key] if isinstance(axis, Range) else _text(each, key) for each in variants]
                y = [measure.factor * results.record(each).evaluations[-1].value for each in variants]
                panel.plot(
                    x, y, "o", color=COLOURS[kind], mfc="none" if kind == "stopped" else None, label=kind
                )
        panel.set(xlabel=name, ylabel=as_text(measure.label))
        if isinstance(axis, Range) and axis.log:
            panel.set_xscale("log")
            plain_log_ticks(panel.xaxis)
        elif isinstance(axis, Range) and isinstance(results.winner.values[key], int):
            panel.locator_params(axis="x", integer=True)
    for panel in axes[len(names) :]:
        panel.remove()
    axes[0].legend(frameon=False)
    caption = (
        "Each trial's last value on the validation rows. A stopped trial had less training than the others."
    )
    return Picture("search-space", figure, caption)


def curves(results: SearchResults) -> list[Picture]:
    """Nothing for models that are fitted in one go."""
    measure, winner = results.measure, results.record(results.winner)
    if not winner.epochs:
        return []
    figure, (by_epoch, by_rung) = panels(2, height=3.6)
    for kind, variants in _by_kind(results).items():
        for index, record in enumerate(each for each in map(results.record, variants) if each.evaluations):
            style: dict[str, Any] = {
                "color": COLOURS[kind],
                "label": "_" * (index > 0) + kind,
                "markersize": 3,
            }
            style["linewidth"] = 2 if kind == "winner" else 0.8
            by_rung.plot(
                [evaluation.epoch for evaluation in record.evaluations],
                [measure.factor * evaluation.value for evaluation in record.evaluations],
                "o-",
                **style,
            )
            values = [
                100 * np.mean(list(epoch.scores.values())) if epoch.scores else epoch.validation_loss
                for epoch in record.epochs
            ]
            by_epoch.plot(range(1, len(values) + 1), values, "o-", markevery=[-1], **style)
    by_epoch.set(title="after each epoch", ylabel="mean accuracy (%)" if winner.epochs[0].scores else "loss")
    by_rung.set(title="where trials are compared", ylabel=as_text(measure.label))
    for panel in (by_epoch, by_rung):
        panel.set_xlabel("epoch")
        panel.locator_params(axis="x", integer=True)
    by_epoch.legend(frameon=False)
    return [Picture("search-curves", figure, "Every trial's learning curve, on the validation rows.")]


def colour_scale(values: NDArray[np.float64], span: float, is_higher_better: bool) -> dict[str, Any]:
    """Colours over at least this `span`, of which the best value gets the brightest, even if it is alone.

    >>> colour_scale(np.array([np.nan, 100.0]), 0.0, is_higher_better=True)
    {'cmap': 'viridis', 'vmin': 99.0, 'vmax': 100.0}
    """
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    span = max(span, high - low) or 1.0
    if is_higher_better:
        return {"cmap": "viridis", "vmin": high - span, "vmax": high}
    return {"cmap": "viridis_r", "vmin": low, "vmax": low + span}


def _draw_grid(
    axes: Axes, results: SearchResults, rung: int, cells: Sequence[tuple[int, int]], shape: tuple[int, int]
) -> None:
    measure, values = results.measure, np.full(shape, np.nan)
    for variant, (row, column) in zip(results.variants, cells, strict=True):
        record = results.record(variant)
        if rung < len(record.evaluations):
            values[row, column] = measure.factor * record.evaluations[rung].value
        elif record.failure:
            axes.plot(column, row, "x", color="black")
        if variant is results.winner:
            frame: dict[str, Any] = {
                "fill": False,
                "edgecolor": COLOURS["winner"],
                "linewidth": 3,
                "clip_on": False,
            }
            axes.add_patch(Rectangle((column - 0.5, row - 0.5), 1, 1, zorder=3, **frame))
    # The colours span at least ten standard errors, so that they never make much of noise.
    span = 10 * measure.factor * results.record(results.winner).evaluations[rung].error
    image = axes.imshow(values, aspect="auto", **colour_scale(values, span, measure.is_higher_better))
    axes.set_facecolor("#F2F2F2")
    if values.size > MOST_WRITTEN_CELLS:
        axes.figure.colorbar(image, label=as_text(measure.label))
        return
    for row, column in np.argwhere(~np.isnan(values)):
        green = image.to_rgba(values[row, column])[1]
        text = rounded(values[row, column])
        axes.text(column, row, text, ha="center", va="center", color="black" if green > 0.6 else "white")


def _by_kind(results: SearchResults) -> dict[str, list[Variant]]:
    """In the order of drawing, so that the winner lies on top."""
    kinds: dict[str, list[Variant]] = {}
    for variant in reversed(results.ranked):
        kind = "winner" if variant is results.winner else results.record(variant).status
        kinds.setdefault(kind, []).append(variant)
    return kinds


def _order(value: Any) -> tuple[float, str]:
    """Numbers by size, then the rest by spelling."""
    return value if isinstance(value, int | float) else math.inf, spelt(value)


def _text(variant: Variant, key: str) -> str:
    return as_text(spelt(variant.values[key]))
