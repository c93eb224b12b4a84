"""What critical values are, however they were estimated."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from calibray.errors import InputError
from calibray.inference.checks import check_level

# A critical value needs some rows of T′ beyond it. With none it is infinite, not the largest value seen.
ROWS_BEYOND = 5
# Every half per cent, and the customary levels up to 4σ.
LEVELS = np.union1d(
    np.arange(1, 200) / 200, [0.6827, 0.683, 0.9545, 0.996, 0.9973, 0.998, 0.999, 0.9995, 0.9999, 0.99994]
)
LARGEST_SHORTFALL = 0.05


def rows_for(level: float) -> int:
    """The fewest rows of T′ that serve a level.

    >>> rows_for(0.999)
    5000
    """
    return int(np.ceil(ROWS_BEYOND / (1 - level) * (1 - 1e-9)))


def check_rows_serve(level: float, rows: int) -> None:
    if rows < rows_for(level):
        raise InputError(
            f"level {level:g} needs at least {rows_for(level):,} calibration rows, and there are {rows:,} "
            "effective ones: simulate more, or ask for a lower level"
        )


def levels_served(rows: int) -> np.ndarray:
    """The levels at which a calibration is kept. The highest that the rows serve closes the list."""
    highest = min(1 - ROWS_BEYOND / rows, LEVELS[-1])
    return np.append(LEVELS[highest - 1e-9 > LEVELS], round(highest, 12))


def check_level_served(level: float, rows: int, highest: float) -> None:
    check_level(level)
    check_rows_serve(level, rows)
    if level > highest:
        raise InputError(f"level {level:g} is above this calibration's highest, {highest:g}")


def p_value_floor(levels: np.ndarray) -> float:
    """The upper limit that stands for any p-value past the highest level: just under one minus that level."""
    return (1 - levels[-1]) * (1 - 1e-6)


def safety_bound(levels: np.ndarray) -> np.ndarray:
    """The coverage that at most one T′ in twenty may fall below: 5 points low, or twice the miss rate.

    >>> safety_bound(np.array([0.683, 0.99]))
    array([0.633, 0.98 ])
    """
    return levels - np.minimum(LARGEST_SHORTFALL, 1 - levels)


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
    """C(θ, level), from `rows` rows of T′, at any level up to the last of `levels`."""

    @property
    def rows(self) -> int: ...

    @property
    def levels(self) -> np.ndarray: ...

    @property
    def axes(self) -> tuple[np.ndarray, ...]: ...

    def surface(self, level: float) -> CriticalSurface: ...

    def p_values(self, theta: np.ndarray, statistic: np.ndarray) -> np.ndarray: ...
