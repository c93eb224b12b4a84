"""The report of a diagnosis."""

from collections.abc import Sequence

import numpy as np

from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.inference.diagnostics.regions import Bin
from calibray.inference.diagnostics.summary import size_label, summary_rows
from calibray.inference.space import Space
from calibray.reports.page import Picture, Report, Section, Table, panels
from calibray.storage.commits import committing, write_record
from calibray.storage.locations import Place
from calibray.studies.coverage_pictures import BANDS, BOUNDS, Curve, draw_curves, maps, profiles
from calibray.studies.coverage_plots import draw_length
from calibray.studies.systematics_report import systematics_sections
from calibray.tables.commands import SIMULATOR_CAVEAT

COUNTS = "Rows", "Coverage", "Band"


def write_diagnosis(diagnosis: Diagnosis, place: Place, title: str = "Coverage of confidence sets") -> None:
    """Commit a folder with `report.html`, `diagnosis.json` and the figures as PDFs."""
    curve = Curve(diagnosis)
    pairs = [maps([(curve, pair) for pair in diagnosis.pairs])] if diagnosis.pairs else []
    if len(diagnosis.interest) == 1:
        heading = f"Coverage against {diagnosis.space.names[0]}"
        coverage = Section(heading, [_picture(curve), _bins(diagnosis), *pairs])
    else:
        coverage = Section("Coverage", [profiles([curve], range(len(diagnosis.interest))), *pairs])
    summary = Section("Summary", [Table(("Quantity", "Value"), summary_rows(diagnosis))])
    sections = [summary, coverage, *systematics_sections([curve]), *_bounds(diagnosis), *_corners(diagnosis)]
    report = Report(title, [diagnosis.explanation, SIMULATOR_CAVEAT], sections, diagnosis.verdict)
    with committing(place, "report") as folder:
        write_record(diagnosis, folder / "diagnosis.json")
        report.write(folder)


def _picture(curve: Curve) -> Picture:
    figure, (left, right) = panels(columns=2)
    draw_curves(left, [curve])
    low, high = left.get_ylim()
    left.set_ylim(max(low, 0), min(high, 100))
    draw_length(right, curve.diagnosis)
    return Picture("coverage", figure, f"Left: coverage. {BANDS} {BOUNDS} Right: the sets' median length.")


def _bins(diagnosis: Diagnosis) -> Table:
    rows = [
        (
            each.describe(diagnosis.space),
            *_counts(each, diagnosis),
            "–" if each.median_length is None else f"{each.median_length:.4g}",
        )
        for each in diagnosis.along(0)
    ]
    return Table(("Bin", *COUNTS, f"Median {size_label(diagnosis.space.parameters)}"), rows)


def _bounds(diagnosis: Diagnosis) -> list[Section]:
    rows = [
        (face.describe(diagnosis.space), ("lower", "upper")[number % 2], *_counts(face, diagnosis))
        for number, face in enumerate(diagnosis.faces)
    ]
    note = (
        "The rows within 1% of the range from each bound. A place counts as tested with "
        f"{diagnosis.standard.rows_to_look:,} rows. The bands hold for all bounds at once, at 95% confidence."
    )
    return [Section("At the bounds", [note, Table(("Rows with", "Bound", *COUNTS), rows)])] if rows else []


def _corners(diagnosis: Diagnosis) -> list[Section]:
    space, corners = diagnosis.space, 2 ** len(diagnosis.bounds)
    rows = [(*_corner(each, space), *_counts(each, diagnosis)) for each in diagnosis.corners]
    which = "The" if len(rows) == corners else f"The lowest {len(rows)} of the"
    note = (
        f"{which} {corners:,} corners. Each reaches in as far as it takes to find "
        f"{diagnosis.standard.rows_to_look:,} rows, and at most half of every range. "
        "The bands hold for all corners at once, at 95% confidence."
    )
    header = ", ".join(parameter.label for parameter in space.parameters), "Reach", *COUNTS
    return [Section("In the corners", [note, Table(header, rows)])] if rows else []


def _corner(corner: Bin, space: Space) -> tuple[str, str]:
    """The bound of each parameter, and how far in the bin reaches."""
    box = np.array(corner.box)
    bounds = np.where(box[:, 0] == space.bounds[:, 0], *space.bounds.T)
    return ", ".join(
        f"{bound:g}" for bound in bounds
    ), f"{100 * np.ptp(space.to_unit(box.T), axis=0).max():.2g}%"


def _counts(region: Bin, diagnosis: Diagnosis) -> Sequence[str]:
    if region.coverage is None:
        return "0", "–", "–"
    percent = diagnosis.standard.percent
    return f"{region.rows:,}", percent(region.coverage), f"{percent(region.low)} to {percent(region.high)}"
