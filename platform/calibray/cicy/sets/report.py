"""What a Hodge job's report says of a model's sets."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from calibray.cicy.sets.assessment import SetsAssessment, ValueRange
from calibray.inference.diagnostics.binomial import lower_limit
from calibray.inference.diagnostics.explanation import listing
from calibray.reports.page import GREY, PALETTE, Picture, Section, Table, panels
from calibray.reports.ticks import plain_log_ticks

PROMISE = (
    "Each Hodge number has its own set, which always holds the prediction. Neighbouring true values are "
    "pooled into classes of at least 500 calibration rows, or into one if there are fewer than 1,000. Sets "
    "cover in each class, for matrices like those of this job's data. They need not cover for one rare value."
)
ONE_SIGMA = 0.1587


def sets_answer(model: str, found: Mapping[str, SetsAssessment]) -> str:
    level = next(iter(found.values())).diagnosis.level
    covered = listing([f"{name} in {each.diagnosis.coverage:.2%}" for name, each in found.items()])
    single = listing([f"{each.single_share:.1%}" for each in found.values()])
    verdicts = listing([each.diagnosis.verdict for each in found.values()])
    return (
        f"The {100 * level:g}% sets of {model} hold the true {covered} of the test matrices, and a single "
        f"value in {single}. Their verdicts are {verdicts}."
    )


def sets_section(model: str, found: Mapping[str, SetsAssessment]) -> Section:
    header = ["", "verdict", "classes", "coverage (%)", "in the worst tenth", "in the top hundredth"]
    rows = [
        [
            name,
            each.diagnosis.verdict,
            str(len(each.classes)),
            f"{100 * each.diagnosis.coverage:.2f} ± {100 * each.diagnosis.coverage_error:.2f}",
            _covered(max(each.tenths, key=lambda part: part.misses / part.rows)),
            _covered(each.top_hundredth),
            f"{100 * each.single_share:.1f}",
            f"{each.diagnosis.mean_length:.2f}",
        ]
        for name, each in found.items()
    ]
    table = Table([*header, "one value (%)", "mean size"], rows)
    verdicts = [f"{name}: {each.diagnosis.explanation}" for name, each in found.items()]
    has_classes = any(len(each.classes) > 1 for each in found.values())
    pictures = [_by_class(model, found)] if has_classes else []
    return Section(f"Confidence sets of {model}", [PROMISE, table, *verdicts, *pictures])


def _covered(part: ValueRange) -> str:
    return f"{100 * (1 - part.misses / part.rows):.2f} of {part.rows:,}"


def _by_class(model: str, found: Mapping[str, SetsAssessment]) -> Picture:
    figure, axes = panels(2, len(found), height=2.4)
    for (name, each), covering, sizes in zip(found.items(), axes[::2], axes[1::2], strict=True):
        low, rows, misses, single = np.array([[p.low, p.rows, p.misses, p.single] for p in each.classes]).T
        covered = 1 - misses / rows
        band = lower_limit(rows - misses, rows, ONE_SIGMA), 1 - lower_limit(misses, rows, ONE_SIGMA)
        covering.errorbar(low, 100 * covered, 100 * np.abs(band - covered), fmt="o", ms=3, elinewidth=0.6)
        covering.axhline(100 * each.diagnosis.level, color=GREY, linestyle="--", linewidth=1)
        sizes.plot(low, 100 * single / rows, "o", ms=3, color=PALETTE[1], clip_on=False)
        sizes.set_ylim(0, 100)
        for panel, label in (covering, "coverage (%)"), (sizes, "sets of one value (%)"):
            _label(panel, f"lowest true {name} of the class", label, low)
    caption = f"{model} on its test rows, class by class, with 1σ binomial errors. The dashes are the level."
    return Picture(f"sets-{model}", figure, caption)


def _label(panel: Axes, across: str, up: str, values: np.ndarray) -> None:
    panel.set(xlabel=across, ylabel=up)
    if values[0] > 0 and values[-1] - values[0] > 50:
        panel.set_xscale("log")
        plain_log_ticks(panel.xaxis)
    else:
        panel.locator_params(axis="x", integer=True)
