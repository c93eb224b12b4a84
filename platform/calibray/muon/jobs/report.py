"""The report of a muon job: Figure 2 of the WALDO paper, from this run."""

from statistics import fmean

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from calibray.muon.conditions import Conditions
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.files import ROWS_PER_GROUP
from calibray.muon.jobs import published
from calibray.muon.jobs.setup import MuonSetup
from calibray.reports.numbers import figure, with_error
from calibray.reports.page import Picture, Report, Section, Table, panels
from calibray.runs.stages import Run
from calibray.studies.coverage_pictures import BANDS, BOUNDS
from calibray.studies.single.outcomes import Outcome
from calibray.studies.single.report import job_report
from calibray.studies.single.sets_report import colours, draw_sets, intervals_table
from calibray.studies.single.study import SingleStudy

DISPLAYED_GEV = 3200


class MuonStudy(SingleStudy):
    setup: MuonSetup

    def report(self, run: Run, outcome: Outcome) -> Report:
        shown = next(self.setup.held_out_source.open(run).batches(ROWS_PER_GROUP))
        table, source = shown.table.select(["cell", "deposit", "energy"]), str(shown.file)
        events = Events.from_table(table, Detector.from_schema(table.schema, source), source, 0)
        return muon_report(outcome, events, self.setup.conditions)


def muon_report(outcome: Outcome, events: Events, conditions: Conditions) -> Report:
    """`events` are a few of the run's, of which one is displayed. The `conditions` are those of T′."""
    picture, (display, coverage, length) = panels(3, height=4.2)
    _draw_event(display, events)
    draw_sets(coverage, length, outcome)
    caption = f"Left: one event, summed over y. Centre: coverage. {BANDS} {BOUNDS} Right: the median length."
    settings = events.detector, outcome.parameters[0].bounds, round(outcome.job.level, 3)
    is_comparable = settings == (Detector(), published.BOUNDS_GEV, published.LEVEL) and not conditions.stated
    if is_comparable:
        centres = np.linspace(*published.BOUNDS_GEV, 39)[1::2]
        for name, medians in published.MEDIAN_LENGTHS.items():
            colour = colours(outcome).get(name, "black")
            length.plot(centres, medians, ":", color=colour, label=f"{name}, published on Geant4")
        caption += " Dotted: Masserano et al. (2022), with 689,668 training events from Geant4."
    picture.legend(*length.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    tables = _lengths(outcome, is_comparable), intervals_table(outcome)
    detector = f"The detector: {events.detector}. Departures from an ideal beam and readout: {conditions}."
    section = Section(
        "Coverage and length against energy",
        [Picture("figure-2", picture, caption), *tables, detector],
    )
    return job_report("Muon energy from a calorimeter", outcome, [section])


def _lengths(outcome: Outcome, is_comparable: bool) -> Table:
    rows = []
    for name, _, sets in outcome.procedures():
        binned = sets.assessment.binned
        assert binned is not None
        reference = name if name in published.MEDIAN_LENGTHS else "cnn"
        theirs = f"{figure(fmean(published.MEDIAN_LENGTHS[reference]))} ({reference})"
        ours = with_error(binned.mean, binned.mean_error)
        empty = f"{sets.assessment.diagnosis.empty_share:.2%}"
        rows.append([name, ours, theirs if is_comparable else "for other settings", empty])
    return Table(
        ["model", "mean of the binned median lengths (GeV)", "published, on Geant4 (GeV)", "empty sets"], rows
    )


def _draw_event(axes: Axes, events: Events) -> None:
    assert events.energy is not None
    chosen = int(np.argmin(abs(events.energy - DISPLAYED_GEV)))
    (nz, nx, ny), (depth, width, _) = events.detector.cells, events.detector.size_mm
    hits = events[chosen]
    image = np.bincount(hits.cell // ny, hits.deposit, nz * nx).reshape(nz, nx)
    extent = (-width / 2, width / 2, 0, depth)
    shown = axes.imshow(
        image, norm=LogNorm(1e-4, max(image.max(), 1)), extent=extent, origin="lower", aspect="auto"
    )
    axes.figure.colorbar(shown, ax=axes, label="deposit (GeV)")
    axes.set(title=f"a muon of {events.energy[chosen]:,.0f} GeV", xlabel="x (mm)", ylabel="z (mm)")
