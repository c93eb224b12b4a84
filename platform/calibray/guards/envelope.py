"""What the observations of T′ look like: fences around them that hold at every θ, and so for any spectrum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from calibray.guards.bulk import FEWEST_ROWS, Bulk
from calibray.guards.fences import Fence
from calibray.guards.layout import Positions
from calibray.guards.quantities import Quantity
from calibray.guards.relations import Relations
from calibray.guards.rulers import Ruler, distances, scores
from calibray.inference.space import Space
from calibray.inference.weighting.copies import copy_labels
from calibray.inference.weighting.labels import first_rows

# At no θ is T′'s own simulator to give more outlying rows than this.
OUTLYING_SHARE = 0.05
MOST_WITHHELD, SHARE_OF_MISSES = 1 / 500, 1 / 20
# More rows of T′ would cost time and memory, and hardly move the fences.
MOST_ROWS = 100_000


def withheld_share(level: float) -> float:
    """The most sets that rows of T′'s own simulator may lose, at any θ.

    >>> withheld_share(0.683), round(withheld_share(0.99), 6)
    (0.002, 0.0005)
    """
    return min(MOST_WITHHELD, SHARE_OF_MISSES * (1 - level))


class Side(BaseModel, frozen=True):
    """The high or the low side of a score.

    Attributes:
        score: its number. The quantities' scores come first, and then the relations'.
    """

    score: int = Field(ge=0)
    is_high: bool
    fence: Fence


class Envelope(BaseModel, frozen=True):
    """All that is kept of T′'s observations: a few numbers for each quantity, and no row.

    A row past an inner fence is *outlying*. One past an outer fence is *withheld*: it gets no set. The sides
    share each of the two rates equally (Bonferroni).

    Attributes:
        medians: of the quantities, rounded, for messages.
        bulks: for the quantities that are judged in bulk, which are not among `quantities`.
    """

    quantities: list[Quantity] = Field(min_length=1)
    medians: list[FiniteFloat]
    rulers: list[Ruler]
    relations: Relations | None
    sides: list[Side] = Field(min_length=1)
    bulks: list[Bulk] = []

    @staticmethod
    def fit(quantities: Sequence[Quantity], values: np.ndarray, theta: np.ndarray, space: Space) -> Envelope:
        """From the quantities' values `(n, q)` in T′, and its θ. Copies of a row count once."""
        distinct = first_rows(copy_labels(theta, np.nan_to_num(values), space))
        if len(distinct) > MOST_ROWS:
            distinct = np.random.default_rng(0).choice(distinct, MOST_ROWS, replace=False)
        values, unit = values[distinct], space.to_unit(theta[distinct])
        bulks = [
            Bulk.fit(each, column, values, unit)
            for column, each in enumerate(quantities[: values.shape[1]])
            if each.in_bulk and len(values) >= FEWEST_ROWS
        ]
        quantities = [each for each in quantities if not each.in_bulk]
        values, layout = np.asfortranarray(values[:, : len(quantities)]), Positions(unit)
        rulers = [Ruler.fit(own, each.is_magnitude) for each, own in zip(quantities, values.T, strict=True)]
        candidates = [number for number, each in enumerate(quantities) if not each.is_summary]
        relations = Relations.fit(distances(rulers, values), candidates)
        found = _scores(rulers, relations, values).T
        # Entries that agree better than in T′ cost no coverage.
        of_relations = [*["both"] * len(relations.related), "high"] if relations else []
        kinds = [*(each.sides for each in quantities), *of_relations]
        fenced = [
            (number, side == "high")
            for number, kind in enumerate(kinds)
            for side in ("high", "low")
            if kind in (side, "both")
        ]
        rate, medians = OUTLYING_SHARE / len(fenced), np.ma.median(np.ma.masked_invalid(values), axis=0)
        return Envelope(
            quantities=list(quantities),
            medians=[float(f"{each:.3g}") for each in np.ma.filled(medians, 0)],
            rulers=rulers,
            relations=relations,
            bulks=bulks,
            sides=[
                Side(
                    score=j,
                    is_high=is_high,
                    fence=Fence.fit(found[j] if is_high else -found[j], layout, rate),
                )
                for j, is_high in fenced
            ],
        )

    def is_of(self, quantities: Sequence[Quantity]) -> bool:
        """Whether it judges these. It may lack any that are judged in bulk."""
        measured = dict(enumerate(quantities))
        return self.quantities == [each for each in quantities if not each.in_bulk] and all(
            measured.get(each.column) == each.quantity for each in self.bulks
        )

    def past_inner(self, values: np.ndarray) -> np.ndarray:
        """By how much each row is past the inner fence of each side; negative within it."""
        return self._outwards(values) - [each.fence.inner for each in self.sides]

    def past_outer(self, values: np.ndarray, level: float) -> np.ndarray:
        rate = withheld_share(level) / len(self.sides)
        return self._outwards(values) - [each.fence.outer(rate) for each in self.sides]

    @property
    def is_direct(self) -> np.ndarray:
        """Whether each side is that of a quantity itself, and not of a relation."""
        return np.array([each.score < len(self.quantities) for each in self.sides])

    def crossing(self, side: Side) -> str:
        """In words, what it is to be past this side."""
        related = [self.quantities[each] for each in self.relations.related] if self.relations else []
        if side.score == len(named := [*self.quantities, *related]):
            return "the entries agree with each other too badly"
        text = f"{named[side.score].name} is too {'high' if side.is_high else 'low'}"
        return text if side.score < len(self.quantities) else f"{text} for the rest of the observation"

    def _outwards(self, values: np.ndarray) -> np.ndarray:
        values = values[:, : len(self.quantities)]
        found = _scores(self.rulers, self.relations, values)[:, [each.score for each in self.sides]]
        return found * [1 if each.is_high else -1 for each in self.sides]

    @model_validator(mode="after")
    def _agree(self) -> Self:
        count, related = len(self.quantities), self.relations.related if self.relations else []
        if not (
            count == len(self.medians) == len(self.rulers)
            and set(related) <= set(range(count))
            and max(each.score for each in self.sides) < count + len(related) + bool(related)
        ):
            raise ValueError("the fences do not fit the quantities")
        return self


def _scores(rulers: Sequence[Ruler], relations: Relations | None, values: np.ndarray) -> np.ndarray:
    direct = scores(rulers, values)
    return np.vstack([direct.T, relations.scores(distances(rulers, values)).T]).T if relations else direct
