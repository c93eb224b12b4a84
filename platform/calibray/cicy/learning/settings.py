"""What a CICY job may say."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.task import CicyModels, Dimension
from calibray.pipeline.jobs import Data
from calibray.runs.jobs import listed
from calibray.studies.jobs import ComparisonJob, StudyJob

FOLD_COUNT = 10
# One fold tests and one validates.
FULL_SHARE = 0.8

_COMPARISONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}


@dataclass(frozen=True)
class Bound:
    """The range of one Hodge number that training may see.

    >>> str(Bound.parse("h11≤5")), Bound.parse("h21 > 2").holds(np.array([[9, 2], [1, 3]])).tolist()
    ('h11 <= 5', [False, True])
    """

    number: str
    comparison: str
    value: int

    @staticmethod
    def parse(text: str) -> Bound:
        plain = text.lower().replace("≤", "<=").replace("≥", ">=")
        if not (found := re.fullmatch(r"\s*(h11|h21|h31|h22)\s*([<>]=?)\s*([0-9]{1,6})\s*", plain)):
            raise ValueError(f"{text!r} is not a bound such as 'h11 <= 8' or 'h22 > 250'")
        return Bound(found[1], found[2], int(found[3]))

    def __str__(self) -> str:
        return f"{self.number} {self.comparison} {self.value}"

    @property
    def name(self) -> str:
        return f"{self.number}-{_COMPARISONS[self.comparison].__name__}-{self.value}"

    def holds(self, labels: NDArray[np.int64]) -> NDArray[np.bool_]:
        return _COMPARISONS[self.comparison](labels[:, HODGE_NAMES[4].index(self.number)], self.value)


@dataclass(frozen=True)
class Point:
    """One choice of training rows: a share of the list, or all that a bound lets through."""

    share: float = FULL_SHARE
    bound: Bound | None = None

    @property
    def name(self) -> str:
        """For folders."""
        return self.bound.name if self.bound else f"share-{self.share:g}"

    @property
    def label(self) -> str:
        if self.bound:
            return str(self.bound).replace("<=", "≤").replace(">=", "≥")
        return f"{100 * self.share:g}%"


Share = Annotated[float, Field(gt=0, le=FULL_SHARE)]
BoundText = Annotated[str, AfterValidator(lambda text: str(Bound.parse(text)))]


class HodgeJob(StudyJob):
    """Each model is trained once for each point, a share or a bound, and for each split.

    Attributes:
        shares: of the labelled matrices, to train on. Without shares or bounds, 0.8.
        bounds: each keeps training and validation to one range of a Hodge number.
        splits: how many to pool. Each tests on another tenth of the list.
        validation_rows: the most validation rows that training looks at.
        test_rows: score a random sample of this many test rows, to save time.
        level: at which the sets are diagnosed. A stored model serves any level.
    """

    study_class = "calibray.cicy.learning.study:HodgeStudy"
    task_keys = ("dimension", "level", "shares", "bounds", "splits")

    data: Data = Data()
    dimension: Dimension
    shares: Annotated[list[Share], BeforeValidator(listed)] = Field(default_factory=list, max_length=100)
    bounds: Annotated[list[BoundText], BeforeValidator(listed)] = Field(default_factory=list, max_length=100)
    splits: int = Field(default=1, ge=1, le=FOLD_COUNT)
    validation_rows: int = Field(default=10_000, ge=10)
    test_rows: int | None = Field(default=None, ge=10)
    level: float = Field(default=0.99, gt=0, lt=1)
    models: CicyModels

    @property
    def data_paths(self) -> list[str]:
        return self.data.path

    @property
    def points(self) -> list[Point]:
        points = [Point(share) for share in sorted(self.shares)]
        return points + [Point(bound=Bound.parse(text)) for text in self.bounds] or [Point()]

    @property
    def _ranks(self) -> bool:
        return self.search is not None or isinstance(self, ComparisonJob)

    def continues(self, earlier: dict[str, Any]) -> bool:
        """No training depends on another, so points and splits may be added, but not to a ranking."""
        free = {} if self._ranks else self.model_dump(include={"shares", "bounds", "splits"})
        return super().continues(earlier | free)

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        for name in self.models.names:
            try:
                getattr(self.models, name).weights(self.dimension)
            except ValueError as error:
                raise ValueError(f"models.{name}.{error}") from None
        return self

    @model_validator(mode="after")
    def _points_are_sound(self) -> Self:
        names = [point.name for point in self.points]
        if self._ranks and len(names) * self.splits > 1:
            raise ValueError(
                "a search or a comparison takes one split of one share or bound, since one split's "
                "validation rows are another's test rows; run the winner's job with more"
            )
        for point in self.points:
            if names.count(point.name) > 1:
                raise ValueError(f"{'bounds' if point.bound else 'shares'}: {point.label} is listed twice")
            if point.bound and point.bound.number not in HODGE_NAMES[self.dimension]:
                raise ValueError(f"bounds: three-folds have only h11 and h21, not {point.bound.number}")
        return self
