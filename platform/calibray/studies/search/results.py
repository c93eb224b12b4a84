"""A finished search, as `trials.csv` and `metrics.json` give it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats

from calibray.pipeline.measures import Measure, Value
from calibray.reports.numbers import spelt
from calibray.studies.search.campaign import Campaign
from calibray.studies.search.importance import Importance, importances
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

    @cached_property
    def finals(self) -> dict[str, Value]:
        """Each finalist's mean over its seeds, best first. One seed alone has no error."""
        values = {each.name: self.campaign.final_values(each.name) for each in self.ranked}
        return {
            name: Value(value=float(np.mean(each)), error=stats.sem(each) if len(each) > 1 else np.nan)
            for name, each in values.items()
            if each
        }

    @cached_property
    def rivals(self) -> list[str]:
        """The finalists that the winner does not lead significantly, by Student's t over their seeds."""
        best, *others = [self.campaign.final_values(name) for name in self.finals] or [[]]
        return [
            name
            for name, values in zip(list(self.finals)[1:], others, strict=True)
            if len(values) == len(best) and not _differ(best, values)
        ]

    @cached_property
    def importances(self) -> list[Importance]:
        return importances([each.values for each in self.ranked])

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
        finals = [self.finals.get(each.name) for each in self.ranked]
        return pa.table(
            {
                "trial": [variant.name for variant in self.ranked],
                "status": [each.status for each in records],
                **{key: _column([each.values[key] for each in self.ranked]) for key in self.search.space},
                f"validation_{self.measure.name}": [evaluation and evaluation.value for evaluation in last],
                "standard_error": [evaluation and evaluation.error for evaluation in last],
                "mean_over_seeds": pa.array([each and each.value for each in finals], pa.float64()),
                "error_over_seeds": pa.array(
                    [each and each.error for each in finals], pa.float64(), from_pandas=True
                ),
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
                "as_good": self.rivals,
            },
            "finalists": {name: self.campaign.finals[name] for name in self.finals},
            "importance": {each.key: each.share for each in self.importances},
            "mattered": [each.key for each in self.importances if each.matters],
        }


def _differ(first: Sequence[float], second: Sequence[float]) -> bool:
    """At a risk of 5%, from samples of one size. Samples without a spread differ if they are unequal."""
    if len(first) < 2:
        return False
    error = np.hypot(stats.sem(first), stats.sem(second))
    return bool(abs(np.mean(first) - np.mean(second)) > stats.t.isf(0.025, 2 * len(first) - 2) * error)


def _column(values: Sequence[Any]) -> pa.Array:
    is_plain = all(type(value) in (int, float, type(None)) for value in values)
    return pa.array(values if is_plain else list(map(spelt, values)))
