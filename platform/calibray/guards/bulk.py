"""A limit on how many of a sample's rows are high in one quantity.

Some changes move every row a little, and none past a fence. They show in the share of rows above a level that
ordinary rows seldom pass. The level is the highest over neighbourhoods of θ, so it holds for any spectrum.
"""

from __future__ import annotations

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from calibray.guards.quantities import Quantity

# So many rows of a neighbourhood are above its level. Three times as many are allowed, for the error of that
# quantile, and for what changes within a neighbourhood.
SEEN_SHARE, BULK_SHARE = 0.05, 0.15
NEIGHBOURHOODS, FEWEST_NEIGHBOURS = 50, 200
# With fewer rows, a neighbourhood would be too much of the range.
FEWEST_ROWS = 5 * FEWEST_NEIGHBOURS


class Bulk(BaseModel, frozen=True):
    """At no θ are more than `BULK_SHARE` of the rows above the `level`, in this `column` of the values."""

    quantity: Quantity
    column: int = Field(ge=0)
    level: FiniteFloat

    @staticmethod
    def fit(quantity: Quantity, column: int, values: np.ndarray, unit: np.ndarray) -> Bulk:
        """From the quantities `(n, q)` of T′, and its θ in the unit cube."""
        rows = max(FEWEST_NEIGHBOURS, len(unit) // NEIGHBOURHOODS)
        centres = unit[np.random.default_rng(0).choice(len(unit), NEIGHBOURHOODS)]
        centres = np.unique(np.vstack([centres, centres.round()]), axis=0)
        near = (np.argpartition(np.square(unit - centre).sum(axis=1), rows)[:rows] for centre in centres)
        level = max(np.quantile(values[each, column], 1 - SEEN_SHARE, method="higher") for each in near)
        return Bulk(quantity=quantity, column=column, level=level)
