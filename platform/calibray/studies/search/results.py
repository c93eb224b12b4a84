"""A finished search, as `trials.csv` and `metrics.json` give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from calibray.pipeline.measures import Measure
from calibray.reports.numbers import spelt
from calibray.studies.search.campaign import Campaign
from calibray.studies.search.settings import Search
from calibray.studies.search.trials import TrialRecord
from calibray.studies.variants import Variant


@dataclass(frozen=True)
class SearchResults:
    """`sources` is 1 unless the searched settings change the data."""

    search: Search
    model: str
    measure: Measure
    variants: Sequence[Variant]
    campaign: Campaign
    sources: int

    @cached_property
    def ranked(self) -> list[Variant]:
        by_name = {variant.name: variant for variant in self.variants}
        return [by_name[name] for name in self.campaign.ranked(self.measure)]

    @property
    def winner(self) -> Variant:
        return self.ranked[0]

    def record(self, variant: Variant) -> TrialRecord:
        return self.campaign.records[variant.name]

    @property
    def steps(self) -> tuple[int, int]:
        """Those that the trials took, and those of full trainings. Failed trials count in neither."""
        records = [record for record in self.campaign.records.values() if not record.failure]
        return sum(each.steps for each in records), sum(each.planned_steps for each in records)

    def table(self) -> pa.Table:
        """A row for each trial, best first."""
        records = list(map(self.record, self.ranked))
        last = [each.evaluations[-1] if each.evaluations and not each.failure else None for each in records]
        return pa.table(
            {
                "trial": [variant.name for variant in self.ranked],
                "status": [each.status for each in records],
                **{key: _column([each.values[key] for each in self.ranked]) for key in self.search.space},
                f"validation_{self.measure.name}": [evaluation and evaluation.value for evaluation in last],
                "standard_error": [evaluation and evaluation.error for evaluation in last],
                "epochs": [len(each.epochs) for each in records],
                "steps": [each.steps for each in records],
                "seconds": [round(each.seconds, 1) for each in records],
                "failure": pa.array([each.failure for each in records], pa.string()),
            }
        )

    def metrics(self) -> dict[str, Any]:
        evaluation, (steps, planned) = self.record(self.winner).evaluations[-1], self.steps
        return {
            "model": self.model,
            "measure": self.measure.name,
            "trials": len(self.variants),
            **{status: self.campaign.count(status) for status in ("complete", "stopped", "failed")},
            "steps": steps,
            "steps_without_stopping": planned,
            "winner": {
                "trial": self.winner.name,
                "settings": self.winner.values,
                "validation": evaluation.value,
                "validation_error": evaluation.error,
            },
        }


def _column(values: Sequence[Any]) -> pa.Array:
    is_plain = all(type(value) in (int, float, type(None)) for value in values)
    return pa.array(values if is_plain else list(map(spelt, values)))
