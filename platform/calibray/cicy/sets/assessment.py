"""How the sets of one Hodge number fare on the test rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.cicy.sets.classes import Classes
from calibray.inference.diagnostics.diagnosis import Diagnosis, diagnose_misses
from calibray.inference.parameters import Parameter
from calibray.pipeline.assessment import worst_verdict


class ValueRange(BaseModel):
    """The test rows whose true values run from `low` to `high`, and how many are missed or get one value."""

    low: int
    high: int
    rows: int
    misses: int
    single: int


class SetsAssessment(BaseModel):
    """`tenths` and `top_hundredth` are those of the rows in the order of their true values.

    Attributes:
        diagnosis: along the percentile of the true value. The rows of a class are shuffled within its
            stretch, so it tests what is promised: the coverage of each class, and of no single rare value.
    """

    diagnosis: Diagnosis
    classes: list[ValueRange]
    tenths: list[ValueRange]
    top_hundredth: ValueRange

    @staticmethod
    def of(name: str, true: NDArray, sets: pa.ListArray, classes: Classes, level: float) -> SetsAssessment:
        sizes, owners = sets.value_lengths().to_numpy(), sets.value_parent_indices().to_numpy()
        missed = np.bincount(owners, sets.flatten().to_numpy() == true[owners], len(true)) == 0
        which, ties = classes.index(true), np.random.default_rng(0).random(len(true))
        percentile = 100 * (np.lexsort((ties, which)).argsort() + 0.5) / len(true)
        ascending = np.lexsort((ties, true))

        def part(rows: NDArray[np.int64]) -> ValueRange:
            misses, single = missed[rows].sum(), np.sum(sizes[rows] == 1)
            return ValueRange(
                low=true[rows].min(), high=true[rows].max(), rows=len(rows), misses=misses, single=single
            )

        axis = Parameter(f"the percentile of {name}", (0, 100))
        return SetsAssessment(
            diagnosis=diagnose_misses(percentile, missed, sizes, [axis], level),
            classes=[part(np.flatnonzero(which == each)) for each in np.unique(which)],
            tenths=[part(rows) for rows in np.array_split(ascending, 10) if len(rows)],
            top_hundredth=part(ascending[len(true) * 99 // 100 :]),
        )

    @property
    def single_share(self) -> float:
        return sum(each.single for each in self.classes) / self.diagnosis.rows

    def metrics(self) -> dict[str, Any]:
        shared = {"verdict", "explanation", "level", "coverage", "coverage_error", "mean_length"}
        own = self.model_dump(exclude={"diagnosis"}) | {"single_share": self.single_share}
        return self.diagnosis.model_dump(include=shared) | own


def worst_diagnosis(found: Mapping[str, SetsAssessment]) -> Diagnosis:
    """The one that stands for a model."""
    diagnoses = [each.diagnosis for each in found.values()]
    verdict = worst_verdict(each.verdict for each in diagnoses)
    worst = (each for each in diagnoses if each.verdict == verdict)
    return min(worst, key=lambda each: (not each.is_unsafe, each.assured_coverage))
