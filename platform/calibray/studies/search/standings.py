"""A finished search, as `trials.csv` and `metrics.json` give it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from calibray.studies.search.campaign import Campaign
from calibray.studies.search.candidates import Candidate
from calibray.studies.search.measures import Measure
from calibray.studies.search.settings import Search
from calibray.studies.search.trials import Record


@dataclass(frozen=True)
class Standings:
    """`data_kinds` is 1 unless the searched settings change the data."""

    search: Search
    model: str
    measure: Measure
    candidates: Sequence[Candidate]
    campaign: Campaign
    data_kinds: int

    @cached_property
    def ranked(self) -> list[Candidate]:
        by_name = {candidate.name: candidate for candidate in self.candidates}
        return [by_name[name] for name in self.campaign.ranked(self.measure)]

    @property
    def winner(self) -> Candidate:
        return self.ranked[0]

    def record(self, candidate: Candidate) -> Record:
        return self.campaign.records[candidate.name]

    @property
    def steps(self) -> tuple[int, int]:
        """Those that the trials took, and those of full trainings. Failed trials count in neither."""
        records = [record for record in self.campaign.records.values() if not record.failure]
        return sum(each.steps for each in records), sum(each.planned_steps for each in records)

    def table(self) -> pa.Table:
        """A row for each trial, best first."""
        records = list(map(self.record, self.ranked))
        last = [each.marks[-1] if each.marks and not each.failure else None for each in records]
        return pa.table(
            {
                "trial": [candidate.name for candidate in self.ranked],
                "status": [each.status for each in records],
                **{key: _column([each.values[key] for each in self.ranked]) for key in self.search.space},
                f"validation_{self.measure.name}": [mark and mark.value for mark in last],
                "standard_error": [mark and mark.error for mark in last],
                "epochs": [len(each.epochs) for each in records],
                "steps": [each.steps for each in records],
                "seconds": [round(each.seconds, 1) for each in records],
                "failure": pa.array([each.failure for each in records], pa.string()),
            }
        )

    def metrics(self) -> dict[str, Any]:
        mark, (steps, planned) = self.record(self.winner).marks[-1], self.steps
        return {
            "model": self.model,
            "measure": self.measure.name,
            "trials": len(self.candidates),
            **{status: self.campaign.count(status) for status in ("complete", "stopped", "failed")},
            "steps": steps,
            "steps_without_stopping": planned,
            "winner": {
                "trial": self.winner.name,
                "settings": self.winner.values,
                "validation": mark.value,
                "validation_error": mark.error,
            },
        }


def spelt(value: Any) -> str:
    return (
        value if isinstance(value, str) else f"{value:g}" if isinstance(value, float) else json.dumps(value)
    )


def _column(values: Sequence[Any]) -> pa.Array:
    is_plain = all(type(value) in (int, float, type(None)) for value in values)
    return pa.array(values if is_plain else list(map(spelt, values)))
