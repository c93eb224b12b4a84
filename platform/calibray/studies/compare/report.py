"""The report of a comparison: which variant is best, and whether that is significant."""

from calibray.pipeline.inputs import simulators_of
from calibray.pipeline.splits import Role
from calibray.reports.numbers import figure, spelt
from calibray.reports.page import GREY, PALETTE, Picture, Report, Section, Table, as_text, panels
from calibray.studies.compare.results import NOTE, CompareResults

CAPTION = (
    "Bars are bootstrap errors over the calibration and test rows, which all share, so a difference is known "
    "better than they suggest. Grey dashes are the single training seeds. A cross marks coverage that fails."
)


def compare_report(problem: str, found: CompareResults) -> Report:
    settings = [
        [name, ", ".join(f"{key} = {spelt(value)}" for key, value in values.items()) or "the job's own"]
        for name, values in found.settings.items()
    ]
    verdicts = found.verdicts_table("variant")
    sections = [
        Section("Results", [_picture(found), found.table("variant")]),
        Section("Differences", [NOTE, found.differences_table([f"gain in {found.measure.label}"])]),
        *[Section("Verdicts", [verdicts])] * bool(verdicts.rows),
        *statistics_section(found),
        Section("Settings", [Table(["variant", "settings"], settings)]),
    ]
    return Report(f"A comparison on {problem}", answer(found), sections)


def answer(found: CompareResults) -> list[str]:
    lines = []
    if failed := [name for name, result in found.results.items() if result.fails]:
        lines.append(f"Coverage fails for {', '.join(failed)}: not ranked.")
    for best in found.ranked[:1]:
        pairs = [(each.first, each.second) for each in found.differences if not each.is_significant[0]]
        level = [other for pair in pairs if best.name in pair for other in pair if other != best.name]
        lines.append(f"The best is {best.name}, with a {found.measure.label} of {found.text(best)}.")
        if level:
            lines[-1] += f" It is not significantly better than {', '.join(level)}."
        elif found.differences:
            lines[-1] += " It is significantly better than every other that is ranked."
    return [*lines, data_sentence(found)]


def statistics_section(found: CompareResults) -> list[Section]:
    """Nothing unless a model learns a posterior."""
    rows = [
        [name, statistic, sets["verdict"], f"{sets['coverage']:.1%}", figure(sets["mean_length"])]
        for name in found.results
        for statistic in ("waldo", "posterior")
        if found.sets(name, "posterior") and (sets := found.sets(name, statistic))
    ]
    table = Table(["", "statistic", "verdict", "coverage", "mean size"], rows)
    return [
        Section("Each statistic", [table, "`measure: posterior_length` ranks by the posterior's sets."])
    ] * bool(rows)


def data_sentence(found: CompareResults) -> str:
    seeds = len(next(iter(found.repeats.values())))
    made = {role: " and ".join(simulators_of(found.origins, role)) for role in Role}
    rows = {role: sum(origin.rows.get(str(role), 0) for origin in found.origins.values()) for role in Role}
    if not rows[Role.CALIBRATION]:
        return f"Each is trained {seeds} times, and all are tested on the same rows."
    return (
        f"Each is trained {seeds} times. The first has {rows[Role.TRAIN]:,} training rows from "
        f"{made[Role.TRAIN]}, and {rows[Role.CALIBRATION]:,} to calibrate and {rows[Role.TEST]:,} to test "
        f"from {made[Role.TEST]}. A verdict holds for the simulator that made the test rows."
    )


def _picture(found: CompareResults) -> Picture:
    picture, [axes] = panels(height=1.2 + 0.35 * len(found.results))
    for row, result in enumerate(found.results.values()):
        seeds, mean, error = (
            found.measure.factor * each
            for each in (result.by_seed[:, 0], result.mean, result.bootstrap_error)
        )
        axes.plot(seeds, [row] * len(seeds), "|", color=GREY, markersize=13)
        axes.errorbar(
            mean[0], row, xerr=error[0], fmt="x" if result.fails else "o", color=PALETTE[2 * result.fails]
        )
    axes.set_yticks(range(len(found.results)), list(found.results))
    axes.set(xlabel=as_text(found.measure.label), ylim=(len(found.results) - 0.5, -0.5))
    return Picture("comparison", picture, CAPTION)
