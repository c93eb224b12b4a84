"""The parts of a report that every calibrating job has."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from calibray.runs.report import GREY, MARKERS, PALETTE, Picture, Report, Section, Table, as_text, panels
from calibray.studies.assessment import Assessment
from calibray.studies.coverage_plots import draw_coverage, draw_coverage_map, draw_precision
from calibray.studies.outcomes import Outcome, figure, with_error
from calibray.studies.splits import Role

BANDS = "Bands hold for all bins of a model at once, at 95% confidence; the dashed line is the level."


def job_report(title: str, outcome: Outcome, findings: Sequence[Section]) -> Report:
    """The verdict and the table of results, then a problem's own `findings`, then the evidence."""
    procedures = list(outcome.procedures())
    answer = [
        _headline(outcome),
        f"Trained on data from {outcome.simulators(Role.TRAIN)}; calibrated and tested on data from "
        f"{outcome.simulators(Role.CALIBRATION)}. Coverage holds for the simulator that made the calibration "
        "data, and for real data only as far as that simulator is right.",
    ]
    verdicts = [
        [name, sets.assessment.diagnosis.verdict, sets.assessment.diagnosis.explanation]
        for name, _, sets in procedures
    ]
    sections = [
        Section(
            "Results",
            [outcome.table(), f"On {outcome.rows(Role.TEST):,} test rows. Errors are standard errors."],
        ),
        *findings,
        Section("Verdicts", [Table(["model", "verdict", "why"], verdicts)]),
        _precision(outcome),
        *_learning(outcome),
        _data(outcome),
    ]
    return Report(title, answer, sections, outcome.verdict)


def _headline(outcome: Outcome) -> str:
    """Sets that undercover are small for the wrong reason, so a model that fails is never the best."""
    found = {name: sets.assessment.diagnosis for name, _, sets in outcome.procedures()}
    failed = [name for name, diagnosis in found.items() if diagnosis.verdict == "fail"]
    level = f"{100 * outcome.job.level:g}%"
    text = {
        "pass": f"Every model's sets cover at the stated {level}.",
        "inconclusive": f"No coverage is significantly below {level}, but test rows are too few to be sure.",
        "fail": f"Do not publish the sets of {', '.join(failed)}: they cover less than the stated {level}.",
    }[outcome.verdict]
    if lengths := {name: each.mean_length for name, each in found.items() if name not in failed}:
        best = min(lengths, key=lengths.__getitem__)
        size = f"{with_error(lengths[best], found[best].mean_length_error)} {outcome.size_unit}".strip()
        which = "Of the others, the" if failed else "The"
        text += f" {which} smallest sets are those of {best}, with a mean {outcome.size_name} of {size}."
    return text


def colours(outcome: Outcome) -> Mapping[str, str]:
    return {name: colour for (name, _, _), colour in zip(outcome.procedures(), cycle(PALETTE), strict=False)}


def draw_sets(coverage: Axes, length: Axes, outcome: Outcome) -> None:
    """Coverage and median length against one parameter, with the last model's prediction intervals."""
    curves = [(name, sets.assessment, colours(outcome)[name]) for name, _, sets in outcome.procedures()]
    last, model = list(outcome.models.items())[-1]
    curves.append((f"{last}, {intervals_label(outcome)}", model.errors.intervals, GREY))
    parameter = as_text(outcome.parameters[0].label)
    for (label, assessment, colour), marker in zip(curves, cycle(MARKERS), strict=False):
        draw_coverage(coverage, assessment.diagnosis, label, colour, parameter, marker)
        binned = assessment.binned
        assert binned is not None
        medians = np.array(binned.medians, float)
        length.plot(binned.centres, medians, marker=marker, color=colour, markersize=4, label=label)
    coverage.set_ylim(0, 100)
    length.set(
        xlim=outcome.parameters[0].bounds,
        xlabel=parameter,
        ylabel=as_text(f"median {outcome.size_label}"),
        ylim=(0, None),
    )


def sets_section(outcome: Outcome) -> Section:
    """Coverage and size against θ, for any problem."""
    if len(outcome.parameters) == 1:
        picture, (coverage, length) = panels(2)
        draw_sets(coverage, length, outcome)
        length.legend(frameon=False)
        return Section("Coverage and length", [Picture("coverage", picture, BANDS), intervals_table(outcome)])
    maps: list[tuple[str, Assessment]] = [(name, sets.assessment) for name, _, sets in outcome.procedures()]
    last, model = list(outcome.models.items())[-1]
    maps.append((f"{last}, {intervals_label(outcome)}", model.errors.intervals))
    picture, axes = panels(2, -(-len(maps) // 2))
    first, second, *_ = (as_text(parameter.label) for parameter in outcome.parameters)
    for panel, (name, assessment) in zip(axes, maps, strict=False):
        draw_coverage_map(panel, assessment.diagnosis, (first, second))
        panel.set_title(name)
    for panel in axes[len(maps) :]:
        panel.remove()
    caption = "Coverage in per cent. A bold number is significantly below the level."
    return Section("Coverage", [Picture("coverage", picture, caption), intervals_table(outcome)])


def intervals_label(outcome: Outcome) -> str:
    if len(outcome.parameters) > 1:
        return "prediction ellipses"
    return "1σ prediction intervals" if round(outcome.job.level, 3) == 0.683 else "prediction intervals"


def intervals_table(outcome: Outcome) -> Table:
    rows = []
    for name, model in outcome.models.items():
        found = model.errors.intervals.diagnosis
        by_bin = [each.coverage for each in found.bins if each.coverage is not None]
        spread = f"{min(by_bin):.0%} to {max(by_bin):.0%}"
        rows.append([name, found.verdict, f"{found.coverage:.1%}", spread, figure(found.mean_length)])
    header = [
        f"{intervals_label(outcome)}, not calibrated",
        "verdict",
        "coverage",
        "by bin",
        f"mean {outcome.size_label}",
    ]
    return Table(header, rows)


def _precision(outcome: Outcome) -> Section:
    rows = [[name, sets.precision.explanation] for name, _, sets in outcome.procedures()]
    content: list[str | Table | Picture] = [
        Table(["model", "from a bootstrap of the calibration rows"], rows)
    ]
    if len(outcome.parameters) == 1:
        picture, [axes] = panels(height=3)
        parameter = as_text(outcome.parameters[0].label)
        for (name, _, sets), marker in zip(outcome.procedures(), cycle(MARKERS), strict=False):
            draw_precision(axes, sets.precision, name, colours(outcome)[name], parameter)
            axes.lines[-1].set(marker=marker, markersize=4, markevery=4)
        axes.set_ylabel("error of the coverage (points)")
        picture.legend(frameon=False, loc="outside right upper")
        content.append(
            Picture("precision", picture, "More calibration rows help most where this error is largest.")
        )
    return Section("How exactly the coverage is known", content)


def _learning(outcome: Outcome) -> list[Section]:
    networks = {name: model.epochs for name, model in outcome.models.items() if model.epochs}
    if not networks:
        return []
    picture, axes = panels(len(networks), height=3)
    for panel, (name, epochs) in zip(axes, networks.items(), strict=True):
        numbers = range(1, len(epochs) + 1)
        panel.plot(numbers, [epoch.training_loss for epoch in epochs], "o-", markersize=3, label="training")
        panel.plot(
            numbers, [epoch.validation_loss for epoch in epochs], "s-", markersize=3, label="validation"
        )
        panel.set(title=name, xlabel="epoch", ylabel="loss")
        panel.locator_params(axis="x", integer=True)
        panel.legend(frameon=False)
    caption = (
        "Each network keeps the weights of its best epoch on the validation rows, which are part of T. "
        "A second training target, if it has one, counts in the training loss alone."
    )
    return [Section("Learning curves", [Picture("learning", picture, caption)])]


def _data(outcome: Outcome) -> Section:
    sets = {
        "T, training": (Role.TRAIN, Role.VALIDATION),
        "T′, calibration": (Role.CALIBRATION,),
        "T″, test": (Role.TEST,),
    }
    rows = [
        [name, f"{sum(map(outcome.rows, roles)):,}", outcome.simulators(roles[0])]
        for name, roles in sets.items()
    ]
    note = f"The three share no row. The seed is {outcome.job.seed}; metrics.json has the rest."
    return Section("Data", [Table(["set", "rows", "made by"], rows), note])
