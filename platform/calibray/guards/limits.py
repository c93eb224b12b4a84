"""Upper limits of which some may be withheld."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from calibray.guards.sets import has_reason
from calibray.inference.limits.results import Limits


@dataclass(frozen=True)
class ScreenedLimits(Limits):
    """For observations. `reason` is None, or says why a row has no limit, which is then NaN."""

    reason: np.ndarray

    @staticmethod
    def of(given: Limits, reason: np.ndarray) -> ScreenedLimits:
        """From the limits of the rows that have no reason."""
        observed, is_conservative = np.full(len(reason), np.nan), np.zeros(len(reason), bool)
        observed[~has_reason(reason)], is_conservative[~has_reason(reason)] = (
            given.observed,
            given.is_conservative,
        )
        spread = replace(given, observed=observed, is_conservative=is_conservative)
        return ScreenedLimits(**vars(spread), reason=reason)
