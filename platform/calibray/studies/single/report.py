"""The parts of a report that every calibrating job has."""

from collections.abc import Sequence
from itertools import cycle

from calibray.inference.diagnostics.explanation import too_few_rows
from calibray.inference.diagnostics.summary import size_name, size_unit
from calibray.pipeline.splits import TESTED, Role
from calibray.reports.numbers import with_error
from calibray.reports.page import MARKERS, Picture, Report, Section, Table, as_text, panels
from calibray.reports.parameter_axes import show_parameter
from calibray.studies.coverage_plots import draw_precision
from calibray.studies.single.outcomes import Outcome
from calibray.studies.single.sets_report import colours, nuisance_sections


def job_report(title: str, outcome: Outcome, findings: Sequence[Section]) -> Report:
    """The verdict and the table of results, then a problem's own `findings`, then the evidence."""
    procedures = list(outcome.procedures())
    answer = [
        _headline(outcome),
        f"Trained on data from {outcome.simulators(Role.TRAIN)}; calibrated and tested on data from "
        f"{outcome.simulators(Role.CALIBRATION)}. A verdict holds for the simulator that made the test "
        "data, and for real data only as far as that simulator is right.",
    ]
    if (advice := outcome.advice).command:
        answer += [f"{advice.explanation} This simulates them, and trains nothing again:", advice.command]
    verdicts = [
        [name, sets.assessment.diagnosis.verdict, sets.assessment.diagnosis.explanation]
        for name, _, sets in procedures
    ]
    tested = f"{outcome.rows(Role.TEST):,} test rows{_worth(outcome, Role.TEST)}"
    if on_bounds := outcome.rows(Role.BOUNDARY):
        tested += f", spread as the problem's are. Verdicts also count {on_bounds:,} on the bounds"
    sections = [
        Section(
            "Results",
            [
                outcome.table(),
                f"On {tested}. Errors are standard errors.",
            ],
        ),
        *findings,
        *nuisance_sections(outcome),
        Section("Verdicts", [Table(["model", "verdict", "why"], verdicts)]),
        _precision(outcome),
        *_simulators(outcome),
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
        "pass": f"Every model's sets pass the test of the stated {level} coverage.",
        "inconclusive": f"No model fails at the stated {level}, but test rows are too few for all to pass.",
        "fail": f"Do not publish the sets of {', '.join(failed)}: somewhere they cover less than {level}.",
    }[outcome.verdict]
    # The models share their test rows.
    if outcome.verdict == "pass" and (unseen := next(iter(found.values())).unseen):
        text += f" {too_few_rows(unseen)}"
    if lengths := {name: each.mean_length for name, each in found.items() if name not in failed}:
        best = min(lengths, key=lengths.__getitem__)
        size = f"{with_error(lengths[best], found[best].mean_length_error)} {size_unit(outcome.parameters)}"
        which, name = "Of the others, the" if failed else "The", size_name(outcome.parameters)
        text += f" {which} smallest sets are those of {best}, with a mean {name} of {size.strip()}."
    return text


def _precision(outcome: Outcome) -> Section:
    rows = [[name, sets.precision.explanation] for name, _, sets in outcome.procedures()]
    content: list[str | Table | Picture] = [
        Table(["model", "from a bootstrap of the calibration rows"], rows)
    ]
    if len(outcome.parameters) == 1:
        picture, [axes] = panels(height=3)
        for (name, _, sets), marker in zip(outcome.procedures(), cycle(MARKERS), strict=False):
            draw_precision(axes, sets.precision, as_text(name), colours(outcome)[name])
            axes.lines[-1].set(marker=marker, markersize=4, markevery=4)
        show_parameter(axes, outcome.space.parameters[0])
        axes.set_ylabel("error of the coverage (points)")
        picture.legend(frameon=False, loc="outside right upper")
        content.append(
            Picture("precision", picture, "More calibration rows help most where this error is largest.")
        )
    if outcome.rounds:
        content += [
            "The first round covers the whole space and its bounds. Each later one went where the coverage "
            "of some model was least certain.",
            _rounds(outcome),
        ]
    advice = outcome.advice
    return Section(
        "How exactly the coverage is known", [*content, *[advice.explanation] * (not advice.command)]
    )


def _rounds(outcome: Outcome) -> Table:
    first = outcome.rows(Role.CALIBRATION) - sum(each.rows for each in outcome.rounds)
    rows = [
        [str(number), f"{each.rows:,}", f"{100 * each.error_before:.1f}"]
        for number, each in enumerate(outcome.rounds, 2)
    ]
    return Table(["round", "rows", "worst error before it (points)"], [["1", f"{first:,}", ""], *rows])


def _simulators(outcome: Outcome) -> list[Section]:
    rows = [[name, sets.difference.explanation] for name, _, sets in outcome.procedures() if sets.difference]
    text = (
        f"Rows from {outcome.simulators(Role.CHEAP)}, which trained nothing, give the shape of the critical "
        f"values. Those from {outcome.simulators(Role.CALIBRATION)} correct it, and have the last word."
    )
    return [Section("The two simulators", [text, Table(["model", "how far they differ"], rows)])] * bool(rows)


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
        "T′, from the cheap simulator": (Role.CHEAP,),
        "T″, test": (Role.TEST,),
        "T″, on the bounds": (Role.BOUNDARY,),
    }
    rows = [
        [name, f"{outcome.rows(*roles):,}{_worth(outcome, roles[0])}", outcome.simulators(roles[0])]
        for name, roles in sets.items()
        if outcome.rows(*roles)
    ]
    note = f"They share no row. The seed is {outcome.job.seed}; metrics.json has the rest."
    if left_out := sum(origin.left_out for origin in outcome.origins.values()):
        note += (
            f" Another {left_out:,} rows weigh 0, or are copies, which add to the weight of their original."
        )
    return Section("Data", [Table(["set", "rows", "made by"], rows), note])


def _worth(outcome: Outcome, role: Role) -> str:
    counted = {Role.CALIBRATION: [Role.CALIBRATION], Role.TEST: TESTED}.get(role)
    if not counted or (effective := outcome.effective_rows(role)) == outcome.rows(*counted):
        return ""
    return f" ({effective:,} effective)"
