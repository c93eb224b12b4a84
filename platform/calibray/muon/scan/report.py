"""What a scan adds to the report of its finalists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from calibray.muon.scan.screening import Screened
from calibray.muon.segmentation.answer import Answer
from calibray.muon.segmentation.plots import Backdrop, range_label
from calibray.muon.segmentation.report import design_findings
from calibray.reports.numbers import figure
from calibray.reports.page import Section, Table
from calibray.studies.compare.results import CompareResults
from calibray.studies.findings import Findings

PERFECT = {"losses": "true losses", "path": "true path", "both": "true losses and path"}


@dataclass(frozen=True)
class ScanResults:
    """The `answer` is from the finalists alone.

    Attributes:
        perfect: by view, the measure in each range.
        varied: by what each changes, the name of a variation of the chosen design.
        trained: the finalists and the variations.
    """

    answer: Answer
    screened: Sequence[Screened]
    perfect: Mapping[str, list[float]]
    varied: Mapping[str, str]
    trained: CompareResults

    def findings(self) -> Findings:
        lines = {PERFECT[view]: values for view, values in self.perfect.items()}
        found = design_findings(self.answer, Backdrop([(it.cost, it.values) for it in self.screened], lines))
        changes = self.trained.among([self.answer.chosen or "", *self.varied.values()], self.answer.chosen)
        gains = {each["to"]: each for each in changes.shared_metrics()["differences"]}
        metrics = {
            "screened": {
                each.design.label: each.design.model_dump() | {"cost": each.cost, "by_range": each.values}
                for each in self.screened
            },
            "variations": {
                words: {"name": name, **changes.metrics(name), "difference": gains.get(name)}
                for words, name in self.varied.items()
            },
            "perfect_cells": dict(self.perfect),
        }
        first, *rest = found.report.sections
        sections = [first, *self._changes(changes), self._perfect(), *rest, self._method()]
        return replace(
            found, metrics=found.metrics | metrics, report=replace(found.report, sections=sections)
        )

    def _changes(self, changes: CompareResults) -> list[Section]:
        if not self.varied:
            return []
        table = changes.differences_table(list(map(range_label, self.answer.job.ranges)))
        gains = {row[1]: row[2:] for row in table.rows}
        rows = [
            [words, changes.sets(name, changes.measure.statistic)["verdict"], *gains.get(name, [])]
            for words, name in self.varied.items()
        ]
        note = (
            f"The gain in {changes.measure.label} when {self.answer.chosen} is trained in full with one "
            "thing changed, whatever that costs. A loss is what the design owes to that thing. * marks "
            "what is significant at 5%, over the whole table at once."
        )
        return [Section("What each thing buys", [note, Table(["with", "verdict", *table.header[2:]], rows)])]

    def _perfect(self) -> Section:
        rows = [[PERFECT[view], *map(figure, values)] for view, values in self.perfect.items()]
        note = (
            f"The {self.trained.measure.label} if cells gave the energy of each of a muon's losses; or "
            "exactly how far it has turned and moved when it leaves; or both. These are estimates, from "
            "small networks on the fast simulator's truth. They leave out what single scatterings would tell."
        )
        return Section("Perfect cells", [note, Table(["", *map(range_label, self.answer.job.ranges)], rows)])

    def _method(self) -> Section:
        scan = self.answer.job.scan
        assert scan is not None
        text = (
            f"One network, trained on {scan.events:,} events of the fast simulator, screened "
            f"{len(self.screened):,} designs on {scan.scored_events:,} more. The best {scan.finalists} "
            "within each budget were then trained in full, and compared on other events, which chose none of "
            "them. A winner's length is the least of a few, so it is low by up to the error of a difference."
        )
        return Section("How they were chosen", [text])
