"""What a study is, and what it gives."""

from dataclasses import dataclass
from typing import Any, Protocol

from calibray.reports.page import Report, Table
from calibray.runs.stages import Run


@dataclass(frozen=True)
class Findings:
    """What a job found: for `metrics.json`, for the terminal and for `report.html`."""

    metrics: dict[str, Any]
    table: Table
    report: Report


class Study(Protocol):
    """Makes a job's experiments, and reads their results."""

    def run(self, run: Run) -> Findings: ...
