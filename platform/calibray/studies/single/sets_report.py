"""The part of a job's report that shows the coverage and the size of its sets against θ."""

from collections.abc import Mapping
from itertools import cycle

from matplotlib.axes import Axes

from calibray.inference.diagnostics.summary import coverage_in, size_label, spread
from calibray.reports.numbers import figure
from calibray.reports.page import GREY, MARKERS, PALETTE, Picture, Section, Table, as_text, panels
from calibray.studies.coverage_pictures import BANDS, BOUNDS, Curve, draw_curves, maps, profiles
from calibray.studies.coverage_plots import draw_length
from calibray.studies.single.outcomes import Outcome
from calibray.studies.systematics_report import systematics_sections


def colours(outcome: Outcome) -> Mapping[str, str]:
    return {name: colour for (name, _, _), colour in zip(outcome.procedures(), cycle(PALETTE), strict=False)}


def draw_sets(coverage: Axes, length: Axes, outcome: Outcome) -> None:
    """Coverage and median length against one parameter, with the last model's prediction intervals."""
    curves = _curves(outcome)
    draw_curves(coverage, curves)
    # At a high level, the whole scale would hide what a verdict turns on.
    coverage.set_ylim(0 if outcome.job.level < 0.9 else max(coverage.get_ylim()[0], 0), 100)
    for curve in curves:
        draw_length(length, curve.diagnosis, as_text(curve.label), curve.colour)
        length.lines[-1].set_marker(curve.marker)


def sets_section(outcome: Outcome) -> Section:
    """Coverage and size against θ, for any problem."""
    if len(outcome.parameters) == 1:
        picture, (coverage, length) = panels(2)
        draw_sets(coverage, length, outcome)
        length.legend(frameon=False)
        shown = Picture("coverage", picture, f"{BANDS} {BOUNDS}")
        return Section("Coverage and length", [shown, intervals_table(outcome)])
    curves = _curves(outcome)
    pictures = profiles(curves), maps([(curve, curve.diagnosis.pairs[0]) for curve in curves])
    return Section("Coverage", [*pictures, *_boundary(curves), intervals_table(outcome)])


def intervals_label(outcome: Outcome) -> str:
    if len(outcome.parameters) > 1:
        return "prediction ellipses"
    return "1σ prediction intervals" if round(outcome.job.level, 3) == 0.683 else "prediction intervals"


def intervals_table(outcome: Outcome) -> Table:
    rows = []
    for name, model in outcome.models.items():
        found = model.errors.intervals.diagnosis
        coverage = found.standard.percent(found.coverage), spread(found.bins, found)
        rows.append([name, found.verdict, *coverage, figure(found.mean_length)])
    first = f"{intervals_label(outcome)}, not calibrated"
    return Table([first, "verdict", "coverage", "by bin", f"mean {size_label(outcome.parameters)}"], rows)


def nuisance_sections(outcome: Outcome) -> list[Section]:
    return systematics_sections(_curves(outcome))


def _curves(outcome: Outcome) -> list[Curve]:
    last, model = list(outcome.models.items())[-1]
    found = {name: sets.assessment.diagnosis for name, _, sets in outcome.procedures()}
    found[f"{last}, {intervals_label(outcome)}"] = model.errors.intervals.diagnosis
    # A stored diagnosis need not know its parameters' names.
    named = outcome.space.parameters
    return [
        Curve(
            diagnosis.model_copy(update={"parameters": [*named, *diagnosis.parameters[len(named) :]]}),
            name,
            colours(outcome).get(name, GREY),
            marker,
        )
        for (name, diagnosis), marker in zip(found.items(), cycle(MARKERS), strict=False)
    ]


def _boundary(curves: list[Curve]) -> list[str | Table]:
    rows = []
    for curve in curves:
        found = curve.diagnosis
        for place, bins in ("bound", found.faces), ("corner", found.corners):
            if tested := [each for each in bins if each.rows]:
                lowest = min(tested, key=lambda each: each.pull(found.level))
                band = "\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}".join(
                    map(found.standard.percent, (lowest.low, lowest.high))
                )
                rows.append([curve.label, place, coverage_in(lowest, found), band])
    note = "The bound and the corner that cover least. Their bands allow for their being the lowest."
    return [note, Table(["model", "lowest", "coverage", "band"], rows)] if rows else []
