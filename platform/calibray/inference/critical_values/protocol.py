"""What critical values are, however they were estimated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from calibray.errors import InputError

# A critical value needs some rows of T′ beyond it. With none it is infinite, not the largest value seen.
ROWS_BEYOND = 5


def rows_for(level: float) -> int:
    """The fewest rows of T′ that serve a level.

    >>> rows_for(0.999)
    5000
    """
    return int(np.ceil(ROWS_BEYOND / (1 - level) * (1 - 1e-9)))


def check_rows_serve(level: float, rows: int) -> None:
    if rows < rows_for(level):
        raise InputError(
            f"level {level:g} needs at least {rows_for(level):,} calibration rows, and there are {rows:,}: "
            "simulate more, or ask for a lower level"
        )


@dataclass(frozen=True)
class CriticalSurface:
    """C(θ) at one level. It is continuous.

    Attributes:
        axes: nodes along each parameter, from bound to bound, which crowd where C may change fast. Between
            neighbours C is linear with one parameter, and close to linear with several.
        at: from points within the bounds, `(n, p)`, to their critical values, `(n,)`.
    """

    axes: tuple[np.ndarray, ...]
    at: Callable[[np.ndarray], np.ndarray]


class CriticalValues(Protocol):
    """C(θ, level). It never falls as the level rises, so sets nest."""

    def surface(self, level: float) -> CriticalSurface:
        """The critical values at one level. A level that is not served is refused."""

    def p_values(self, theta: np.ndarray, statistic: np.ndarray) -> np.ndarray:
        """One minus the lowest level at which each value of the statistic is accepted."""
