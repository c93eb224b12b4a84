"""The part of a report that shows what the nuisance parameters cost, and the coverage along each."""

from collections.abc import Sequence

from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.inference.diagnostics.summary import coverage_in, size_name, size_unit, spread
from calibray.inference.diagnostics.systematics import Impact, Systematics
from calibray.inference.space import Space
from calibray.reports.numbers import figure
from calibray.reports.page import Picture, Section, Table
from calibray.studies.coverage_pictures import Curve, profiles


def systematics_sections(curves: Sequence[Curve], *, with_picture: bool = True) -> list[Section]:
    """One section for all the diagnoses that have nuisance parameters, or none if there are none.

    The picture is of the coverage along each strict one. A report that shows that elsewhere goes without.
    """
    found = [(each, each.diagnosis.systematics) for each in curves if each.diagnosis.systematics]
    if not found:
        return []
    first = found[0][0].diagnosis
    content: list[str | Table | Picture] = [_promise(found[0][1], size_name(first.parameters))]
    strict = range(len(first.interest), len(first.space))
    if with_picture and strict:
        content.append(profiles([curve for curve, _ in found], strict, "nuisance"))
    for curve, systematics in found:
        content += [_overview(curve, systematics), *_table(curve.diagnosis, systematics)]
    return [Section("Nuisance parameters", content)]


def _promise(systematics: Systematics, size: str) -> str:
    strict = sum(each.parameter.is_strict for each in systematics.impacts)
    parts = []
    if strict:
        parts.append(
            f"The sets are made to cover at every value of the strict nuisance parameters ({strict}), so "
            "they overcover away from the worst."
        )
    if count := len(systematics.impacts) - strict:
        parts.append(
            f"Those that are drawn from constraints ({count}) are covered on average, and not at each value. "
            "Make strict any whose tails cover too little."
        )
    parts.append(
        f"A parameter's cost is what it adds to the sets' mean {size}, beside a calibration of the same "
        "predictor for which it alone is known to be nominal."
    )
    return " ".join(parts)


def _overview(curve: Curve, systematics: Systematics) -> str:
    diagnosis, percent = curve.diagnosis, curve.diagnosis.standard.percent
    size, unit = size_name(diagnosis.parameters), size_unit(diagnosis.parameters)
    lengths = (
        f"{figure(each)} {unit}".rstrip() for each in (diagnosis.mean_length, systematics.length_without)
    )
    text = "the mean {} is {}, and would be {} with no nuisance parameter.".format(size, *lengths)
    if worst := systematics.at_worst:
        text += f" Coverage is {coverage_in(worst, diagnosis)}, and from {percent(worst.low)} to "
        text += f"{percent(worst.high)} at 95% confidence."
    return f"{curve.label}: {text}" if curve.label else "T" + text[1:]


def _table(diagnosis: Diagnosis, systematics: Systematics) -> list[str | Table]:
    """Constrained parameters that do not matter are only counted, since there may be a hundred."""
    shown = [each for each in systematics.impacts if each.matters or each.parameter.is_strict]
    rows = [
        (each.parameter.label, f"{each.cost:.1%}" if each.matters else "none", *_coverage(each, diagnosis))
        for each in shown
    ]
    table = Table(("Parameter", "Cost", "Covered", "Coverage", "Worst value"), rows)
    idle = len(systematics.impacts) - len(shown)
    note = f"T″ shows no effect of {'the other ' * bool(rows)}{idle} constrained parameter{'s' * (idle > 1)}."
    return [*([table] if rows else []), *([note] if idle else [])]


def _coverage(impact: Impact, diagnosis: Diagnosis) -> tuple[str, str, str]:
    parameter, percent = impact.parameter, diagnosis.standard.percent
    if not parameter.is_strict:
        below, above = ("–" if each.coverage is None else percent(each.coverage) for each in impact.tails)
        return "on average", f"{below} below −1σ, {above} above +1σ", "–"
    bins = diagnosis.along(diagnosis.space.names.index(parameter.name))
    worst = Space((parameter,)).describe([impact.worst]) if impact.worst else ""
    where = worst.removeprefix(f"{parameter.name} ").removeprefix("= ") or "–"
    return "at every value", f"{spread(bins, diagnosis)} in {len(bins)} bins", where
