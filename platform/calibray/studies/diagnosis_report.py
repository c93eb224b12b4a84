"""The report of a diagnosis."""

from calibray.inference.diagnostics.diagnosis import Diagnosis, Region
from calibray.inference.diagnostics.summary import summary_rows
from calibray.runs.report import Picture, Report, Section, Table, panels
from calibray.storage.commits import committing, write_record
from calibray.storage.locations import Place
from calibray.studies.coverage_plots import draw_coverage, draw_coverage_map, draw_length
from calibray.studies.tables import SIMULATOR_CAVEAT


def write_diagnosis(diagnosis: Diagnosis, place: Place, title: str = "Coverage of confidence sets") -> None:
    """Commit a folder with `report.html`, `diagnosis.json` and the figure as a PDF."""
    sections = [
        Section("Summary", [Table(("Quantity", "Value"), summary_rows(diagnosis))]),
        Section("Coverage against θ", [_picture(diagnosis), _bins(diagnosis)]),
    ]
    report = Report(title, [diagnosis.explanation, SIMULATOR_CAVEAT], sections, diagnosis.verdict)
    with committing(place, "report") as folder:
        write_record(diagnosis, folder / "diagnosis.json")
        report.write(folder)


def _picture(diagnosis: Diagnosis) -> Picture:
    if len(diagnosis.bounds) > 1:
        figure, (axes,) = panels(height=5.5)
        draw_coverage_map(axes, diagnosis)
        return Picture("coverage", figure, "Coverage in per cent. A bold number is significantly too low.")
    figure, (left, right) = panels(columns=2)
    draw_coverage(left, diagnosis)
    draw_length(right, diagnosis)
    caption = (
        "Left: coverage in bins of θ. The band holds for all bins at once, at 95% confidence, and the dashed "
        "line is the stated level. Right: the median length of the sets."
    )
    return Picture("coverage", figure, caption)


def _bins(diagnosis: Diagnosis) -> Table:
    rows = [
        (
            diagnosis.space.describe(each.box),
            f"{each.rows:,}",
            _coverage(each),
            f"{each.low:.1%} to {each.high:.1%}",
            "–" if each.median_length is None else f"{each.median_length:.4g}",
        )
        for each in diagnosis.bins
    ]
    size = "Median length" if len(diagnosis.bounds) == 1 else "Median volume"
    return Table(("Bin", "Rows", "Coverage", "Band", size), rows)


def _coverage(region: Region) -> str:
    return "–" if region.coverage is None else f"{region.coverage:.1%}"
