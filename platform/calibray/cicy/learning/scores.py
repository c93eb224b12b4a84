"""Counting exact predictions, in a form that can be pooled over splits."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

LARGEST_ERROR = 40


class NumberScore(BaseModel):
    """How one Hodge number was predicted.

    Attributes:
        rows, wrong: by the true value.
        errors: the rows by prediction minus truth, which is clipped to ± `LARGEST_ERROR`.
        baseline: the rows that have the most common value of the training rows.
    """

    rows: Counter[int]
    wrong: Counter[int]
    errors: Counter[int]
    absolute_error: float
    baseline: int

    def __add__(self, other: NumberScore) -> NumberScore:
        return NumberScore(**{name: value + getattr(other, name) for name, value in self})


class Score(BaseModel):
    """Predictions on some test matrices. `distinct` is at most how many of the `rows` differ."""

    rows: int
    distinct: int
    all_right: int
    numbers: dict[str, NumberScore]

    @staticmethod
    def of(
        names: Sequence[str], true: NDArray[np.int64], predicted: NDArray[np.float64], modes: Sequence[int]
    ) -> Score:
        error, numbers = np.nan_to_num(predicted - true, nan=LARGEST_ERROR), {}
        for name, values, errors, mode in zip(names, true.T, error.T, modes, strict=True):
            numbers[name] = NumberScore(
                rows=_counted(values),
                wrong=_counted(values[errors != 0]),
                errors=_counted(errors.clip(-LARGEST_ERROR, LARGEST_ERROR).astype(np.int64)),
                absolute_error=np.abs(errors).sum(),
                baseline=int(np.sum(values == mode)),
            )
        all_right = int(np.sum(~error.any(axis=1)))
        return Score(rows=len(true), distinct=len(true), all_right=all_right, numbers=numbers)

    @staticmethod
    def pooled(scores: Sequence[Score], population: int) -> Score:
        """Several splits together, whose test sets all come from `population` matrices."""
        first, *rest = scores
        rows = sum(score.rows for score in scores)
        return Score(
            rows=rows,
            distinct=min(rows, population),
            all_right=sum(score.all_right for score in scores),
            numbers={
                name: sum((score.numbers[name] for score in rest), number)
                for name, number in first.numbers.items()
            },
        )

    def mistakes(self, name: str) -> int:
        return self.numbers[name].wrong.total()

    def accuracy(self, name: str) -> float:
        return 1 - self.mistakes(name) / self.rows

    def baseline(self, name: str) -> float:
        return self.numbers[name].baseline / self.rows

    def error(self, name: str) -> float:
        return binomial_error(self.accuracy(name), self.distinct)

    def metrics(self) -> dict[str, Any]:
        measures = {
            "accuracy": self.accuracy,
            "accuracy_error": self.error,
            "mistakes": self.mistakes,
            "mean_absolute_error": lambda name: self.numbers[name].absolute_error / self.rows,
            "baseline": self.baseline,
        }
        by_number = {key: {name: of(name) for name in self.numbers} for key, of in measures.items()}
        return by_number | {"all_right": self.all_right / self.rows, "test_rows": self.rows}


def binomial_error(share: float, rows: int) -> float:
    """Half the width of Wilson's 1σ interval. It is √(p (1 − p) / n) for large n, and is never 0.

    >>> round(binomial_error(0.5, 10_000), 5), round(binomial_error(1.0, 99), 5)
    (0.005, 0.005)
    """
    return math.sqrt(share * (1 - share) * rows + 0.25) / (rows + 1)


def _counted(values: NDArray[np.int64]) -> Counter[int]:
    found, counts = np.unique(values, return_counts=True)
    return Counter(dict(zip(found.tolist(), counts.tolist(), strict=True)))
