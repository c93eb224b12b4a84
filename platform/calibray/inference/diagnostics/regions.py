"""Parts of the parameter space, with the coverage that T″ shows in them."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from calibray.inference.diagnostics.binomial import lower_limit
from calibray.inference.diagnostics.standard import RISK
from calibray.inference.space import Space


class Region(BaseModel):
    """A box of θ, with a low and a high for each parameter. Its coverage is None if it has no rows.

    Attributes:
        shape: in words, if the region is only a part of its box.
    """

    box: list[tuple[float, float]]
    rows: int
    coverage: float | None
    shape: str | None = None

    def describe(self, space: Space) -> str:
        """Where it is. Parameters that it does not restrict go unnamed."""
        if self.shape:
            return self.shape
        pairs = list(zip(space.parameters, self.box, strict=True))
        narrowed = [(parameter, span) for parameter, span in pairs if span != parameter.bounds]
        if not narrowed:
            return space.describe(self.box) if len(space) == 1 else "the whole parameter space"
        parameters, box = zip(*narrowed, strict=True)
        return Space(parameters).describe(box)


class Bin(Region):
    """One of several boxes. The bands `low` to `high` hold for all of them at once, at 95%."""

    low: float
    high: float
    median_length: float | None

    def pull(self, level: float) -> float:
        """How many standard errors its coverage is above the level. Without rows, it is infinite."""
        if self.coverage is None:
            return math.inf
        return (self.coverage - level) * math.sqrt(self.rows / level / (1 - level))


def banded(
    boxes: np.ndarray, rows: np.ndarray, misses: np.ndarray, medians: Sequence[float | None] | None = None
) -> list[Bin]:
    """Bins with Clopper–Pearson bands under Bonferroni's correction, so they may share rows."""
    risk = RISK / 2 / max(int(np.count_nonzero(rows)), 1)
    lows, highs = lower_limit(rows - misses, rows, risk), 1 - lower_limit(misses, rows, risk)
    return [
        Bin(
            box=boxes[each].tolist(),
            rows=rows[each],
            coverage=(rows[each] - misses[each]) / rows[each] if rows[each] else None,
            low=lows[each],
            high=highs[each],
            median_length=medians[each] if medians else None,
        )
        for each in range(len(rows))
    ]


def pooled(bins: Sequence[Bin], axes: Sequence[int], space: Space) -> list[Bin]:
    """Bins that tile the bounds, summed over every parameter but these."""
    spans = np.array([each.box for each in bins])[:, list(axes)]
    spans, which = np.unique(spans, axis=0, return_inverse=True)
    boxes = np.tile(space.bounds, (len(spans), 1, 1))
    boxes[:, list(axes)] = spans
    rows = np.bincount(which.ravel(), [each.rows for each in bins])
    misses = np.bincount(which.ravel(), [round(each.rows * (1 - (each.coverage or 0))) for each in bins])
    return banded(boxes, rows.astype(int), misses.astype(int))
