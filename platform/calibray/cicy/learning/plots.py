"""The pictures of a CICY report."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.learning.results import MINER, PUBLISHED, PooledResult
from calibray.cicy.learning.scores import LARGEST_ERROR, NumberScore, binomial_error
from calibray.reports.page import GREY, PALETTE, Picture, panels
from calibray.reports.ticks import plain_log_ticks

MOST_BINS = 25


def against_share(dimension: int, results: Sequence[PooledResult]) -> Picture:
    """Figure 2 of the paper."""
    names = HODGE_NAMES[dimension]
    figure, axes = panels(2, len(names) // 2, height=3.3)
    for index, (panel, name) in enumerate(zip(axes, names, strict=True)):
        for model in dict.fromkeys(result.model for result in results):
            own = [result for result in results if result.model == model]
            shares = [100 * result.point.share for result in own]
            right, errors = (
                100 * np.array([(each.test.accuracy(name), each.test.error(name)) for each in own]).T
            )
            panel.errorbar(shares, right, errors, fmt="o-", markersize=4, label=model)
        published = [
            (100 * each.point.share, each.per_cent[index])
            for each in PUBLISHED[dimension]
            if each.source == MINER and each.point.bound is None and index < len(each.per_cent)
        ]
        panel.plot(*zip(*published, strict=True), "D", color="black", mfc="none", label=f"published: {MINER}")
        panel.plot(
            shares,
            [100 * each.test.baseline(name) for each in own],
            ":",
            color=GREY,
            label="most common value",
        )
        panel.set(title=name, xlabel="training share (%)", ylabel="exactly right (%)", ylim=(0, 104))
    _legend(figure, axes[0])
    return Picture("accuracy-against-share", figure, "Every point trains with the same settings.")


def learning(results: Sequence[PooledResult], main: PooledResult) -> Picture:
    figure, (loss, right) = panels(2, height=3.6)
    for split, learnt in enumerate(main.splits):
        numbers, epochs = range(1, len(learnt.epochs) + 1), learnt.epochs
        style: dict[str, Any] = {"marker": "." * (len(epochs) < 30), "linewidth": 1.5 if split == 0 else 0.5}
        hidden = "_" * (split > 0)
        losses = {
            "training": [epoch.training_loss for epoch in epochs],
            "validation": [epoch.validation_loss for epoch in epochs],
        }
        for colour, (label, values) in zip(PALETTE, losses.items(), strict=False):
            loss.plot(numbers, values, color=colour, label=hidden + label, **style)
        for colour, name in zip(PALETTE, main.test.numbers, strict=False):
            # No mistake at all is drawn as half of one, since the axis is logarithmic.
            wrong = [100 * max(1 - epoch.scores[name], 0.5 / learnt.validation_rows) for epoch in epochs]
            right.plot(numbers, wrong, color=colour, label=hidden + name, **style)
    for panel, label in ((loss, "loss"), (right, "validation rows wrong (%)")):
        panel.set(xlabel="epoch", ylabel=label, yscale="log")
        plain_log_ticks(panel.yaxis)
        panel.locator_params(axis="x", integer=True)
        panel.legend(frameon=False)
    caption = f"{main.model}, trained on {main.point.label}."
    caption += " Thin lines are the other splits." * (len(main.splits) > 1)
    caption += " metrics.json has the curves of the other points." * (len(results) > 1)
    return Picture(f"learning-{main.model}", figure, caption)


def mistakes(results: Sequence[PooledResult], main: PooledResult) -> Picture:
    names = list(main.test.numbers)
    figure, axes = panels(2, len(names), height=2.6)
    many = colormaps["viridis"](np.linspace(0, 0.9, len(results))).tolist()
    for name, by_value, by_size in zip(names, axes[::2], axes[1::2], strict=True):
        edges = _edges(sum((result.test.numbers[name].rows for result in results), Counter()))
        for result, colour in zip(results, PALETTE if len(results) <= len(PALETTE) else many, strict=False):
            _draw_by_value(by_value, result.test.numbers[name], edges, colour, result.point.label)
        by_value.set(xlabel=f"true {name}", ylabel="wrong (%)", ylim=(0, None))
        _draw_by_size(by_size, main.test.numbers[name])
        by_size.set(xlabel=f"predicted minus true {name}", ylabel="test rows")
    if len(results) > 1:
        _legend(figure, axes[0])
    caption = (
        f"{main.model} on its test rows. Left: how often it is wrong, by the true value, with binomial "
        f"errors, which are wide where a value is rare. Right: how far off it is when trained on "
        f"{main.point.label}, with the exact predictions in grey. Errors past ± {LARGEST_ERROR} count there."
    )
    return Picture(f"mistakes-{main.model}", figure, caption)


def _edges(rows: Counter[int]) -> NDArray[np.float64]:
    """A bin for each value where they are few, and else bins that widen along the tail."""
    low, high = min(rows), max(rows) + 1
    if high - low <= 1.5 * MOST_BINS:
        return np.linspace(low, high, high - low + 1) - 0.5
    return np.unique(np.geomspace(low + 1, high + 1, MOST_BINS).round()) - 1.5


def _draw_by_value(
    axes: Axes, score: NumberScore, edges: NDArray[np.float64], colour: object, label: str
) -> None:
    values = np.array(list(score.rows))
    totals, wrongs = (np.array([counts[value] for value in values]) for counts in (score.rows, score.wrong))
    rows, wrong, sums = (
        np.histogram(values, edges, weights=each)[0] for each in (totals, wrongs, values * totals)
    )
    filled = rows > 0
    shares = wrong[filled] / rows[filled]
    errors = np.array(list(map(binomial_error, shares, rows[filled])))
    # Wilson's interval is not centred on the share.
    shift = (wrong[filled] + 0.5) / (rows[filled] + 1) - shares
    bars = 100 * np.maximum([errors - shift, errors + shift], 0)
    style: dict[str, Any] = {"fmt": "o-", "markersize": 3, "linewidth": 1, "elinewidth": 0.6}
    axes.errorbar(
        sums[filled] / rows[filled], 100 * shares, bars, color=colour, label=label, clip_on=False, **style
    )
    if edges[0] > 0 and len(edges) < edges[-1] - edges[0]:
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
    else:
        axes.locator_params(axis="x", integer=True)


def _draw_by_size(axes: Axes, score: NumberScore) -> None:
    sizes = sorted(score.errors)
    colours = [PALETTE[2] if size else "#BBBBBB" for size in sizes]
    axes.bar(sizes, [score.errors[size] for size in sizes], color=colours, log=True)
    reach = max(3, *map(abs, sizes)) + 1
    axes.set(xlim=(-reach, reach), ylim=(0.5, None))
    axes.locator_params(axis="x", integer=True)


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=8)
