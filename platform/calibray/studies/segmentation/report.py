"""The report of a segmentation study: set length against the number of channels."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from matplotlib.axes import Axes

from calibray.reports.page import PALETTE, Picture, Report, Section, Table, panels
from calibray.studies.outcomes import figure, with_error
from calibray.studies.segmentation.ranking import Difference, Result, differences, ranked, unbeaten
from calibray.studies.segmentation.settings import Design, SegmentationJob
from calibray.studies.segmentation.trials import Trial

CAPTION = (
    "Bars are bootstrap errors over the calibration and test events, which all designs share; grey dashes "
    "are the single training seeds. Filled points, joined by the line, are the designs that no other beats "
    "on both axes. A cross is a design whose coverage fails."
)
UNBEATEN = "A design is unbeaten if none that costs no more has shorter sets. Without costs, channels count."


def channels(design: Design) -> float:
    return design.channels


def cost(design: Design) -> float:
    return design.cost or design.channels


def segmentation_report(job: SegmentationJob, results: Sequence[Result], table: Table, data: str) -> Report:
    picture, axes = panels(2, -(-len(job.ranges) // 2))
    for index, panel in enumerate(axes):
        if index < len(job.ranges):
            _draw(panel, results, channels, index)
            panel.set(title=_label(job.ranges[index]), xlabel="channels")
        else:
            panel.remove()
    pictures = [Picture("length-against-channels", picture, CAPTION)]
    if job.designs[0].cost is not None:
        picture, [panel] = panels()
        _draw(panel, results, cost, 0)
        panel.set(title=_label(job.bounds), xlabel="cost")
        pictures.append(Picture("length-against-cost", picture, "The same, against each design's cost."))
    found = differences(results)
    note = (
        "How much shorter the sets get, in GeV, with the error of the paired bootstrap and of the training "
        "seeds together. * marks a difference that is significant at 5%, over all pairs of a column at once."
    )
    sections = [
        Section("Set length against channels", pictures),
        Section("Designs", [table, UNBEATEN]),
        Section("Differences", [note, _differences(job, found)]),
    ]
    return Report("What finer cells buy", [*_answer(job, results, found), data, _readout(job)], sections)


def designs_table(results: Sequence[Result], trials: Mapping[str, Sequence[Trial]]) -> Table:
    order, best = (
        [result.design for result in ranked(results)],
        [each.design for each in unbeaten(results, cost)],
    )
    rows = []
    for result in results:
        design = result.design
        coverage = sum(trial.assessment.diagnosis.coverage for trial in trials[design.name]) / len(
            result.by_seed
        )
        rank = "fails" if result.fails else f"{order.index(design) + 1}{', unbeaten' * (design in best)}"
        length = with_error(result.length[0], result.bootstrap_error[0])
        rows.append(
            [
                design.name,
                f"{design.channels:,}",
                f"{coverage:.1%}",
                length,
                figure(result.seed_spread[0], 2),
                rank,
            ]
        )
    return Table(
        ["cells (z, x, y)", "channels", "coverage", "mean length (GeV)", "seed spread (GeV)", "rank"], rows
    )


def _answer(job: SegmentationJob, results: Sequence[Result], found: Sequence[Difference]) -> list[str]:
    answer = []
    if failed := [result.design.name for result in results if result.fails]:
        answer.append(f"Coverage fails for {', '.join(failed)}: not ranked.")
    if order := ranked(results):
        best = order[0]
        pairs = [(each.fewer, each.more) for each in found if not each.is_significant[0]]
        level = [
            other.name for pair in pairs if best.design in pair for other in pair if other != best.design
        ]
        length = with_error(best.length[0], best.bootstrap_error[0])
        answer.append(f"The shortest sets are those of {best.design.name} cells in z, x and y: {length} GeV.")
        if level:
            answer[-1] += f" Their mean length is not significantly below that of {', '.join(level)}."
        elif found:
            answer[-1] += " Their mean length is significantly below that of every other ranked design."
    return answer


def _readout(job: SegmentationJob) -> str:
    if job.readout.ideal:
        return "The readout is ideal, which flatters fine cells."
    return (
        f"Every cell has noise: {1000 * job.readout.noise_gev:g} MeV in a cell of 40.64 × 3.75 × 3.75 mm, "
        f"growing as its volume to the power {job.readout.noise_exponent:g}. "
        f"The threshold is {job.readout.threshold_sigmas:g}σ, and the level {100 * job.level:g}%."
    )


def _differences(job: SegmentationJob, found: Sequence[Difference]) -> Table:
    rows = []
    for each in found:
        cells = zip(each.gain, each.error, each.is_significant, strict=True)
        gains = [
            f"{gain:+,.0f} ± {error:,.0f}{' *' * bool(is_significant)}"
            for gain, error, is_significant in cells
        ]
        rows.append([each.fewer.name, each.more.name, *gains])
    return Table(["from", "to", *map(_label, job.ranges)], rows)


def _draw(axes: Axes, results: Sequence[Result], price: Callable[[Design], float], index: int) -> None:
    best = unbeaten(results, price, index)
    for low, high in pairwise(best):
        axes.plot(
            [price(low.design), price(high.design)], [low.length[index], high.length[index]], color=PALETTE[0]
        )
    for result in results:
        x, y = price(result.design), result.length[index]
        colour = PALETTE[2] if result.fails else PALETTE[0]
        face = colour if any(result is each for each in best) else "white"
        axes.plot([x] * len(result.by_seed), result.by_seed[:, index], "_", color="#777777", markersize=13)
        axes.errorbar(
            x, y, result.bootstrap_error[index], fmt="x" if result.fails else "o", color=colour, mfc=face
        )
        # Neighbours on the line get their names on opposite sides of it.
        offset, side = (
            ((-7, -11), "right") if any(result is each for each in best[1::2]) else ((7, 6), "left")
        )
        axes.annotate(result.design.name, (x, y), offset, textcoords="offset points", ha=side, fontsize=8)
    axes.set(xscale="log", ylabel="mean set length (GeV)")
    axes.margins(x=0.16, y=0.1)


def _label(energies: tuple[float, float]) -> str:
    return f"{energies[0]:,.0f} to {energies[1]:,.0f} GeV"
