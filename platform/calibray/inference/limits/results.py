"""Upper limits and significances as users receive them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

BAND_NAMES = ("expected_m2", "expected_m1", "expected", "expected_p1", "expected_p2")


@dataclass(frozen=True)
class Limits:
    """Upper limits on θ, one for each observation.

    Attributes:
        expected: the quantiles of the limit from −2σ to +2σ, where θ is at its lower bound and the nuisance
            parameters are nominal.
        is_conservative: whether the data lie past the tail that T′ resolves, so that the limit is that of
            less extreme data. More rows would lower it. Likewise `expected_is_conservative`.
        bounds: of θ.
    """

    observed: np.ndarray
    expected: np.ndarray
    is_conservative: np.ndarray
    expected_is_conservative: np.ndarray
    level: float
    cls: bool
    bounds: tuple[float, float]

    @property
    def at_upper_bound(self) -> np.ndarray:
        """Whether not even the upper bound is excluded, so that there is no measured limit."""
        return self.observed >= self.bounds[1]


@dataclass(frozen=True)
class Significance:
    """Of an excess over θ = `null`, for each observation, at the least favourable nuisance parameters.

    Attributes:
        p: the chance that data from the null show as large an excess.
        is_floor: whether the simulations ran out, and show only that the significance is at least this.
        searched: what the model looks for a signal over. The p-value allows for looking there.
        toys: how many background-only toys there were, beside T′.
    """

    p: np.ndarray
    is_floor: np.ndarray
    null: float
    searched: tuple[str, ...] = ()
    toys: int = 0

    @property
    def sigma(self) -> np.ndarray:
        """Φ⁻¹(1 − p), and 0 for data that are no excess.

        >>> Significance(np.array([2.87e-7, 0.9]), np.zeros(2, bool), null=0).sigma.round(2)
        array([5., 0.])
        """
        from scipy.special import ndtri

        return np.where(self.p >= 0.5, 0.0, -ndtri(self.p))

    @property
    def scope(self) -> Literal["local", "global"]:
        return "global" if self.searched else "local"

    @property
    def explanation(self) -> str:
        source = f"{self.toys:,} background-only toys" if self.toys else "the calibration's rows"
        scope = (
            f"global over {', '.join(self.searched)}, as far as this model searches"
            if self.searched
            else "local: it allows for no search beyond what this one model does"
        )
        return f"The significance comes from {source}, and is {scope}."
