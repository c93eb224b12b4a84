"""How well T′ determines the coverage, and how many more rows would do better."""

import numpy as np
from pydantic import BaseModel

from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.inference.weighting.counted import Counted

# The error falls as rows to minus this power: a little slower than 1/2, because windows narrow as rows grow.
RATE = 0.44
TARGET = 0.01


class ThinEnd(BaseModel):
    """The stretch within one set's length of a bound, when it has too few rows to fix the coverage there."""

    low: float
    high: float
    rows: int


class Precision(Counted, BaseModel):
    """The error of the true coverage that comes from T′ being finite.

    Attributes:
        theta: points of a grid over the bounds, each with a value for every parameter.
        standard_error: the root mean square of coverage − level at each point, as a fraction.
        band: at all points at once, the coverage is within this of the level, at 95% confidence.
        typical_error: the median standard error.
        excess: the part of coverage − level at each point that is foreseen, as from a margin or from ties.
        lasting: as much of that as ties can force, which no number of rows would remove.
        parameters: what the columns of `theta` are.
    """

    level: float
    resamples: int
    theta: list[list[float]]
    standard_error: list[float]
    band: list[float]
    typical_error: float
    excess: list[float] = []
    lasting: list[float] = []
    thin_ends: list[ThinEnd] = []
    parameters: list[Parameter] = []

    def rows_needed(self, error: float = TARGET) -> int:
        """About how many rows of T′ in all, spread like these, leave a typical random error of `error`."""
        noise = self.typical_error
        if self.excess:
            noise = np.median(np.sqrt(np.maximum(np.square(self.standard_error) - np.square(self.excess), 0)))
        return int(float(f"{self.rows * (noise / error) ** (1 / RATE):.2g}"))

    @property
    def explanation(self) -> str:
        worst = int(np.argmax(self.standard_error))
        place = self._describe([(value, value) for value in self.theta[worst]])
        text = (
            f"{self.rows:,} calibration rows{self.worth} fix the coverage to about "
            f"±{100 * self.typical_error:.1f} points, and to ±{100 * self.standard_error[worst]:.1f} at the "
            f"worst of {len(self.theta)} places, {place}"
        )
        if self.excess and abs(self.excess[worst]) > 0.8 * self.standard_error[worst]:
            text += f", where sets may be too {'long' if self.excess[worst] > 0 else 'short'}"
        text += "."
        if self.rows_needed() > 1.2 * self.rows:
            text += f" About {self.rows_needed():,} rows in all would cut the random error"
            text += f" to ±{100 * TARGET:.0f}."
        if self.thin_ends:
            ends = " and ".join(
                f"{end.rows} with {self._describe([(end.low, end.high)])}" for end in self.thin_ends
            )
            text += f" Few rows are near a bound ({ends}): coverage there is less certain."
        return text

    def _describe(self, box: list[tuple[float, float]]) -> str:
        space = Space(tuple(self.parameters)) if self.parameters else Space.between([(0, 1)] * len(box))
        return space.describe(box)
