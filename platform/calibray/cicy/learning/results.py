"""A model's result at one point, pooled over the splits, and the published figures to set beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from calibray.cicy.learning.scores import Score
from calibray.cicy.learning.settings import Bound, Point
from calibray.cicy.sets.assessment import SetsAssessment
from calibray.training.history import Epoch


class SplitResult(BaseModel):
    """What one training gave. `excluded` is the part of `test` that lies beyond the point's bound.

    Attributes:
        sets: by Hodge number, if they were diagnosed. If not, `why_no_sets` says why.
    """

    training_rows: int
    validation_rows: int
    epochs: list[Epoch]
    test: Score
    excluded: Score | None
    calibration_rows: int = 0
    sets: dict[str, SetsAssessment] = {}
    why_no_sets: str = "it was trained before Hodge numbers had sets: run the job in a new folder"

    def sets_metrics(self) -> dict[str, Any]:
        sets = {name: each.metrics() for name, each in self.sets.items()}
        return {"calibration_rows": self.calibration_rows, "sets": sets}


@dataclass(frozen=True)
class PooledResult:
    model: str
    point: Point
    splits: Sequence[SplitResult]
    labelled: int

    @cached_property
    def test(self) -> Score:
        return Score.pooled([each.test for each in self.splits], self.labelled)

    @cached_property
    def excluded(self) -> Score | None:
        """Every split is tested on the same excluded region."""
        scores = [each.excluded for each in self.splits if each.excluded is not None]
        return Score.pooled(scores, scores[0].rows) if scores else None

    @property
    def training_rows(self) -> int:
        return self.splits[0].training_rows

    def metrics(self) -> dict[str, Any]:
        bound = self.point.bound
        splits = [
            {
                "accuracy": each.test.metrics()["accuracy"],
                "epochs": [epoch.model_dump() for epoch in each.epochs],
                **each.sets_metrics(),
            }
            for each in self.splits
        ]
        return {
            **self.test.metrics(),
            **({"bound": str(bound)} if bound else {"share": self.point.share}),
            **({"excluded": self.excluded.metrics()} if self.excluded else {}),
            "training_rows": self.training_rows,
            "validation_rows": self.splits[0].validation_rows,
            **self.splits[0].sets_metrics(),
            "splits": splits,
        }


def headline(results: Sequence[PooledResult], model: str) -> PooledResult:
    """The point that stands for a model: its largest share, or else its widest bound."""
    own = [result for result in results if result.model == model]
    return max(own, key=lambda result: (result.point.bound is None, result.training_rows))


@dataclass(frozen=True)
class Published:
    """Per cent exactly right, to the digits of the source, in the order h11, h21, h31, h22."""

    source: str
    point: Point
    per_cent: tuple[float, ...]


MINER, LSTM, ENSEMBLE = "CICYMiner", "Dao, LSTM", "Dao, ensemble"
SOURCES = (
    "CICYMiner: Erbin, Finotello and Tamaazousti, “Machine learning for complete intersection Calabi-Yau "
    "manifolds” (2022), who give whole per cents. Their 50 for h21 of three-folds is approximate, as "
    "is its share. Dao: arXiv 2405.17406."
)
PUBLISHED: Mapping[int, Sequence[Published]] = {
    3: [Published(MINER, Point(0.3), (97,)), Published(MINER, Point(0.7), (99, 50))],
    4: [
        Published(MINER, Point(0.3), (100, 97, 81, 49)),
        Published(MINER, Point(0.8), (100, 100, 96, 83)),
        Published(LSTM, Point(0.8), (99.85, 98.66, 96.26, 84.77)),
        Published(ENSEMBLE, Point(0.8), (99.90, 99.03, 97.06, 87.34)),
        Published(MINER, Point(bound=Bound("h11", "<=", 5)), (6, 70, 7, 2)),
        Published(MINER, Point(bound=Bound("h11", "<=", 8)), (53, 83, 27, 11)),
        Published(MINER, Point(bound=Bound("h11", "<=", 10)), (93, 95, 62, 40)),
        Published(MINER, Point(bound=Bound("h22", ">", 225)), (100, 88, 39, 4)),
        Published(MINER, Point(bound=Bound("h22", ">", 250)), (98, 80, 9, 3)),
        Published(MINER, Point(bound=Bound("h22", ">", 300)), (95, 72, 5, 3)),
        Published(MINER, Point(bound=Bound("h22", ">", 400)), (76, 70, 3, 0)),
    ],
}


def published_near(dimension: int, point: Point) -> list[Published]:
    """The figures for this bound, or for the nearest published share."""
    if point.bound:
        return [each for each in PUBLISHED[dimension] if each.point == point]
    shares = [each for each in PUBLISHED[dimension] if each.point.bound is None]
    nearest = min(shares, key=lambda each: abs(each.point.share - point.share)).point
    return [each for each in shares if each.point == nearest]
