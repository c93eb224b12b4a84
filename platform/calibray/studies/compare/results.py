"""A finished comparison, as `metrics.json` and its tables give it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from calibray.inference.diagnostics.standard import RISK
from calibray.pipeline.assessment import worst_verdict
from calibray.pipeline.inputs import Origin
from calibray.pipeline.measures import Measure
from calibray.reports.numbers import figure, with_error
from calibray.reports.page import Table
from calibray.studies.compare.ranking import Difference, Result, differences, ranked
from calibray.studies.compare.repeats import Repeat

NOTE = (
    "The gain from the first to the second, with the error of the paired bootstrap and of the training seeds "
    "together. * marks a difference that is significant at 5%, over the whole table at once."
)


@dataclass(frozen=True)
class CompareResults:
    """The `repeats` and the `settings` of each compared model, by its name; and where its rows came from.

    Attributes:
        against: the one that all differences start from. By default every pair has one.
    """

    measure: Measure
    repeats: Mapping[str, Sequence[Repeat]]
    settings: Mapping[str, Mapping[str, Any]]
    origins: Mapping[str, Origin]
    against: str | None = None

    def among(self, names: Collection[str], against: str | None = None) -> Self:
        repeats = {name: each for name, each in self.repeats.items() if name in names}
        return replace(self, repeats=repeats, against=against)

    @cached_property
    def results(self) -> dict[str, Result]:
        return {
            name: Result(
                name,
                by_seed=np.array([each.values for each in repeats]),
                resampled=np.mean([each.resampled for each in repeats], axis=0),
                fails=self.sets(name, self.measure.statistic).get("verdict") == "fail",
            )
            for name, repeats in self.repeats.items()
        }

    @cached_property
    def ranked(self) -> list[Result]:
        return ranked(list(self.results.values()), self.measure.is_higher_better)

    @cached_property
    def differences(self) -> list[Difference]:
        return differences(list(self.results.values()), self.measure.is_higher_better, self.against)

    def sets(self, name: str, statistic: str) -> dict[str, Any]:
        """Over the seeds, the worst verdict and the means. Nothing if the model lacks this statistic.

        Among many trainings some would fail by chance, so they share the risk of one diagnosis.
        """
        found = [sets.diagnosis for each in self.repeats[name] if (sets := each.sets(statistic))]
        if not found:
            return {}
        verdict, tests = worst_verdict(each.verdict for each in found), sum(map(len, self.repeats.values()))
        worst = min((each for each in found if each.verdict == verdict), key=lambda each: each.p_value)
        reason = worst.explanation
        if verdict == "fail" and worst.p_value > RISK / tests:
            verdict, reason = "inconclusive", f"{reason} Among {tests} trainings, that may be chance."
        return {
            "verdict": verdict,
            "reason": reason,
            "coverage": np.mean([each.coverage for each in found]),
            "mean_length": np.mean([each.mean_length for each in found]),
        }

    def text(self, result: Result) -> str:
        return with_error(
            self.measure.factor * result.mean[0], self.measure.factor * result.bootstrap_error[0]
        )

    def metrics(self, name: str) -> dict[str, Any]:
        result, posterior = self.results[name], self.sets(name, "posterior")
        return {
            **self.sets(name, "waldo"),
            **({"posterior": posterior} if posterior else {}),
            "rmse": np.mean([each.rmse for each in self.repeats[name]], axis=0).tolist(),
            f"{self.measure.name}_by_range": result.mean.tolist(),
            "bootstrap_error": result.bootstrap_error.tolist(),
            "seed_spread": result.seed_spread.tolist(),
        }

    def shared_metrics(self) -> dict[str, Any]:
        pairs = [
            {
                "from": each.first,
                "to": each.second,
                "gain": each.gain.tolist(),
                "error": each.error.tolist(),
                "significant": each.is_significant.tolist(),
            }
            for each in self.differences
        ]
        data = {stage: origin.summary() for stage, origin in self.origins.items()}
        return {"measure": self.measure.name, "differences": pairs, "data": data}

    def table(self, heading: str) -> Table:
        rows = []
        for name, result in self.results.items():
            sets = self.sets(name, self.measure.statistic)
            judged = [sets["verdict"], f"{sets['coverage']:.1%}"] if sets else []
            rank = "fails" if result.fails else str(self.ranked.index(result) + 1)
            rows.append(
                [
                    name,
                    *judged,
                    self.text(result),
                    figure(self.measure.factor * result.seed_spread[0], 2),
                    rank,
                ]
            )
        return Table(
            [heading, *["verdict", "coverage"] * bool(sets), self.measure.label, "seed spread", "rank"], rows
        )

    def verdicts_table(self, heading: str) -> Table:
        judged = {name: self.sets(name, self.measure.statistic) for name in self.results}
        rows = [[name, sets["verdict"], sets["reason"]] for name, sets in judged.items() if sets]
        return Table([heading, "verdict", "why"], rows)

    def differences_table(self, ranges: Sequence[str]) -> Table:
        rows = []
        for each in self.differences:
            cells = zip(
                each.gain * self.measure.factor,
                each.error * self.measure.factor,
                each.is_significant,
                strict=True,
            )
            gains = [
                f"{'+' * bool(gain > 0)}{with_error(gain, error)}{' *' * bool(is_clear)}"
                for gain, error, is_clear in cells
            ]
            rows.append([each.first, each.second, *gains])
        return Table(["from", "to", *ranges], rows)
