"""How the quantities of an observation agree with each other. Noise shows here before it does in any one."""

from __future__ import annotations

from typing import Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from calibray.guards.rulers import Ruler, scores

# With fewer rows for each quantity, a fitted relation would hold for the rows of T′ alone.
ROWS_PER_QUANTITY = 30
# In widths. A row that lies further out would decide the fit by itself.
FARTHEST = 3
# In widths. A relation that is tighter would be broken by rounding the data.
TIGHTEST = 2e-3


class Relations(BaseModel, frozen=True):
    """Each of the `related` quantities less its linear regression on the others, and their mean size."""

    related: list[int] = Field(min_length=2)
    coefficients: list[list[FiniteFloat]]
    rulers: list[Ruler]
    overall: Ruler

    @staticmethod
    def fit(distances: np.ndarray, candidates: list[int]) -> Relations | None:
        """None if too few of the candidates vary, or there are too few rows."""
        bulk = distances[np.all(np.abs(distances[:, candidates]) < FARTHEST, axis=1)]
        related = [each for each in candidates if np.any(bulk[:, each] != bulk[:1, each])]
        if not 2 <= len(related) <= len(bulk) / ROWS_PER_QUANTITY:
            return None
        precision = np.linalg.inv(np.cov(bulk[:, related].T) + 1e-8 * np.eye(len(related)))
        coefficients = precision / precision.diagonal()
        residuals = distances[:, related] @ coefficients
        rulers = [Ruler.fit(each, least_width=TIGHTEST) for each in residuals.T]
        overall = Ruler.fit(np.abs(scores(rulers, residuals)).mean(axis=1), least_width=0.1)
        return Relations(related=related, coefficients=coefficients.tolist(), rulers=rulers, overall=overall)

    def scores(self, distances: np.ndarray) -> np.ndarray:
        each = scores(self.rulers, distances[:, self.related] @ np.array(self.coefficients))
        return np.column_stack([each, self.overall.score(np.abs(each).mean(axis=1))])

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        if {len(self.rulers), len(self.coefficients), *map(len, self.coefficients)} != {len(self.related)}:
            raise ValueError("needs a ruler, a row and a column for each related quantity")
        return self
