"""Finished runs side by side, from their `job.yaml` and `metrics.json` alone. No user's code is imported."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from calibray.errors import InputError, first_fault
from calibray.reports.numbers import figure, spelt, with_error
from calibray.reports.page import Table
from calibray.runs.jobs import leaves, listed, read_yaml
from calibray.storage.locations import Location

UNPAIRED = (
    "Errors are those of each run alone. To tell whether a difference is significant, run the variants in "
    "one job with `study: compare`, whose errors are paired and include the spread over seeds."
)


def side_by_side(runs: Sequence[str]) -> tuple[list[Table], list[str]]:
    """A table of the settings that differ, one of the results, and what to bear in mind."""
    if len(set(runs)) < 2:
        raise InputError("give two or more different runs to compare")
    metrics = {run: _metrics(Location.of(run)) for run in runs}
    jobs = {run: dict(leaves(read_yaml(Location.of(run) / "job.yaml"))) for run in metrics}
    keys = list(dict.fromkeys(key for job in jobs.values() for key in job))
    settings = [[key, *(spelt(job[key]) if key in job else "" for job in jobs.values())] for key in keys]
    # A block that a run lacks, such as a model, is not listed key by key.
    differing = [row for row in settings if len(set(filter(None, row[1:]))) > 1]
    found = [(run, name, cells) for run in metrics for name, cells in _results(metrics[run])]
    columns = list(dict.fromkeys(column for _, _, cells in found for column in cells))
    rows = [[run, name, *(cells.get(column, "") for column in columns)] for run, name, cells in found]
    notes = [
        f"The runs differ in `{row[0]}`, so their figures do not measure the same thing."
        for row in differing
        if row[0] in ("problem", "level", "bounds", "dimension")
    ]
    if any(cells.get("verdict") == "fail" for _, _, cells in found):
        notes.append("Sets whose verdict is `fail` cover too little, so their size means nothing.")
    tables = [Table(["setting", *jobs], differing)] * bool(differing)
    return [*tables, Table(["run", "model", *columns], rows)], [*notes, UNPAIRED]


def _metrics(folder: Location) -> dict[str, Any]:
    file = folder / "metrics.json"
    if not file.is_file() or not (folder / "job.yaml").is_file():
        raise InputError(f"{folder}: is not a finished run (it needs job.yaml and metrics.json)")
    try:
        return TypeAdapter(dict[str, Any]).validate_json(file.read_bytes())
    except ValidationError as error:
        raise InputError(f"{file}: is damaged: {first_fault(error)}") from None


def _results(metrics: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each model under each of its statistics."""
    for name, found in (
        metrics.get("models") or metrics.get("variants") or metrics.get("designs") or {}
    ).items():
        yield name, _cells(found, metrics.get("measure"))
        for kind, sets in found.items():
            if isinstance(sets, dict) and (kind == "posterior" or "calibration_error" in sets):
                yield f"{name}-{kind}", _cells(sets, None)


def _cells(found: Mapping[str, Any], measure: str | None) -> dict[str, str]:
    def shown(key: str, factor: float = 1) -> str:
        error = found.get(f"{key}_error")
        return with_error(factor * found[key], factor * error) if error else figure(factor * found[key])

    if "verdict" in found:
        cells = {
            "verdict": found["verdict"],
            "coverage (%)": shown("coverage", 100),
            "mean size": shown("mean_length"),
        }
        return cells | ({"RMSE": ", ".join(map(figure, listed(found["rmse"])))} if "rmse" in found else {})
    if measure:
        return {
            f"{measure} (%)": with_error(
                100 * found[f"{measure}_by_range"][0], 100 * found["bootstrap_error"][0]
            )
        }
    return {
        f"{name} (%)": with_error(100 * share, 100 * found["accuracy_error"][name])
        for name, share in found["accuracy"].items()
    }
