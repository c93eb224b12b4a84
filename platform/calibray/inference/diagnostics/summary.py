"""A diagnosis in words."""

from collections.abc import Sequence

from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.inference.diagnostics.regions import Bin, Region
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space


def summary_rows(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    """A diagnosis in a few labelled lines, for the terminal and the report."""
    space, standard = diagnosis.space, diagnosis.standard
    percent, size, unit = standard.percent, size_name(space.parameters), size_unit(space.parameters)
    chance = "" if diagnosis.verdict == "fail" else "; not significant"
    sample = f", from {diagnosis.measured_rows:,} of the sets" if diagnosis.measured_rows else ""
    about = "about " if sample and diagnosis.empty_share else ""
    error = percent(diagnosis.coverage_error)
    counted = f"{diagnosis.rows:,} rows{diagnosis.worth}"
    if diagnosis.added_rows:
        counted += f", but for {diagnosis.added_rows:,} that were put on the bounds"
    rows = [
        ("level", f"{100 * diagnosis.level:g}%"),
        ("coverage", f"{percent(diagnosis.coverage)} ± {error} on {counted}"),
        ("worst region", coverage_in(diagnosis.worst, diagnosis, chance)),
        *(
            ("nuisance" if each.nuisance else "parameter", _along(diagnosis, axis))
            for axis, each in enumerate(space.parameters)
        ),
        (f"mean {size}", f"{diagnosis.mean_length:.4g} {unit}".rstrip() + sample),
        (f"median {size}", f"{diagnosis.median_length:.4g} {unit}".rstrip()),
        (
            "empty sets",
            f"{about}{diagnosis.empty_share:.{standard.decimals + 1}%}",
        ),
    ]
    if found := diagnosis.systematics:
        if found.at_worst:
            rows.append(("worst case", coverage_in(found.at_worst, diagnosis)))
        costs = [f"{each.parameter.name} {each.cost:+.1%}" for each in found.impacts if each.matters]
        without = f"{found.length_without:.4g} {unit}".rstrip()
        rows.append(
            (
                "systematics",
                f"{', '.join(costs)}; mean {size} {without} with none" if costs else f"none costs any {size}",
            )
        )
        if count := sum(not each.parameter.is_strict for each in found.impacts):
            rows.append(
                ("constrained", f"{count} nuisance parameter(s), covered on average and not at each value")
            )
    if diagnosis.withheld_share:
        rows.append(
            ("withheld sets", f"{diagnosis.withheld_share:.{standard.decimals + 2}%}, counted as misses")
        )
    if diagnosis.overcovered:
        most = max(diagnosis.overcovered, key=lambda region: region.coverage or 0)
        rows.append(("overcoverage", f"up to {coverage_in(most, diagnosis)}"))
    if diagnosis.unseen and diagnosis.verdict != "fail":
        rows.append(("too few rows", f"for {', or for '.join(diagnosis.unseen)}"))
    return rows


def size_name(parameters: Sequence[Parameter]) -> str:
    return "volume" if sum(not each.nuisance for each in parameters) > 1 else "length"


def size_unit(parameters: Sequence[Parameter]) -> str:
    """A set's size counts listed values, whatever their unit."""
    units = ("values" if each.values else each.unit for each in parameters if not each.nuisance)
    return " × ".join(filter(None, units))


def size_label(parameters: Sequence[Parameter]) -> str:
    name, unit = size_name(parameters), size_unit(parameters)
    return f"{name} ({unit})" if unit else name


def spread(bins: Sequence[Bin], diagnosis: Diagnosis) -> str:
    """The lowest and the highest coverage of some bins."""
    found = [each.coverage for each in bins if each.coverage is not None]
    return " to ".join(map(diagnosis.standard.percent, (min(found), max(found))))


def coverage_in(region: Region, diagnosis: Diagnosis, remark: str = "") -> str:
    """A region that has rows, with its coverage."""
    coverage = diagnosis.standard.percent(region.coverage or 0)
    return f"{coverage} for {region.describe(diagnosis.space)} ({region.rows:,} rows{remark})"


def _along(diagnosis: Diagnosis, axis: int) -> str:
    parameter, bins = diagnosis.space.parameters[axis], diagnosis.along(axis)
    scale = (
        f", {len(parameter.values):,} values" if parameter.values else ", log" * (parameter.scale == "log")
    )
    where = Space((parameter,)).describe([parameter.bounds])
    return f"{where}{scale}: {spread(bins, diagnosis)} in {len(bins)} bins"
