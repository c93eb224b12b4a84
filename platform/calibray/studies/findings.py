"""What a study is, and what it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from calibray.pipeline.saved.calibrated_model import CalibratedModel
from calibray.reports.page import Report, Table
from calibray.runs.stages import Run


@dataclass(frozen=True)
class Findings:
    """What a job found: for `metrics.json`, for the terminal and for `report.html`.

    Attributes:
        figures, models: for `calibray.run`: the table as numbers, and what reads the model of each row.
    """

    metrics: dict[str, Any]
    table: Table
    report: Report
    figures: Sequence[Mapping[str, Any]] = ()
    models: Mapping[str, Callable[[], CalibratedModel]] = field(default_factory=dict)


class Study(Protocol):
    """Makes a job's experiments, and reads their results."""

    def run(self, run: Run) -> Findings: ...
