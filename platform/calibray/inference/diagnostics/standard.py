"""What a verdict asks of the sets at a level. Every tolerance scales with the miss rate, 1 − level."""

import math
from dataclasses import dataclass

RISK = 0.05
# A row is near a bound within this share of the range, on the parameter's scale.
NEAR = 0.01
# Where this many misses are due, three times as many stand out of any search.
MISSES_TO_LOOK = 10


@dataclass(frozen=True)
class Standard:
    """The coverages that part the verdicts.

    >>> for each in Standard(0.683), Standard(0.9973):
    ...     print(each.percent(each.tolerated), each.percent(each.required), each.rows_to_look)
    67.3% 63.3% 32
    99.68% 99.46% 3704
    """

    level: float

    @property
    def tolerance(self) -> float:
        """1 point or a fifth of the miss rate, whichever is less. It leaves the lowest levels a test."""
        return min(0.01, (1 - self.level) / 5, self.level / 2)

    @property
    def tolerated(self) -> float:
        """Sets fail if they cover significantly less than this somewhere."""
        return self.level - self.tolerance

    @property
    def required(self) -> float:
        """A pass rules out this coverage: 5 points low or twice the miss rate, whichever is nearer."""
        return max(self.level - min(0.05, 1 - self.level), 0)

    @property
    def rows_to_look(self) -> int:
        """The fewest rows with which a place counts as tested."""
        return math.ceil(MISSES_TO_LOOK / (1 - self.level) - 1e-6)

    @property
    def decimals(self) -> int:
        """Of a percentage, so that it shows a tenth of the miss rate."""
        return max(1, math.ceil(-math.log10(1 - self.level) - 1 - 1e-6))

    def percent(self, share: float) -> str:
        return f"{share:.{self.decimals}%}"

    def at_least(self, share: float) -> str:
        """A lower limit, rounded down so that it still holds."""
        steps = 10 ** (self.decimals + 2)
        return self.percent(math.floor(share * steps) / steps)
