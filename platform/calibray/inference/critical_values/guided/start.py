"""The refusal of a cheap calibration that cannot be of the same predictor and parameters."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from calibray.errors import InputError
from calibray.inference.critical_values.guided.model import GuidedEnsemble
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.stored import Calibration, CalibrationRecord, UserStatistic

if TYPE_CHECKING:
    from calibray.inference.critical_values.ensemble.model import QuantileEnsemble

# Bounds that were read off rows differ by about this share of the range.
SLACK = 0.02


def checked_start(cheap: Calibration, faithful: CalibrationRecord) -> CriticalTable | QuantileEnsemble:
    """The critical values of `cheap`, if a calibration with the `faithful` settings can start from them."""
    given, critical = cheap.settings, cheap.critical_values
    if cheap.start or isinstance(critical, GuidedEnsemble):
        raise InputError("the cheap calibration itself started from another: start from that one")
    if {given.method, faithful.method} != {"adaptive"}:
        raise InputError("to start from a cheap calibration, both need the method 'adaptive'")
    if len(given.space) != len(faithful.space):
        raise InputError(
            f"the cheap calibration is for {', '.join(given.space.names)}, but theta has "
            f"{len(faithful.space)} column(s)"
        )
    are_own = all(isinstance(each.statistic, UserStatistic) for each in (given, faithful))
    if not (are_own or given.statistic == faithful.statistic) or given.data_shape != faithful.data_shape:
        raise InputError("the cheap calibration is for another statistic, or for data of another shape")
    names, others = ([name.casefold() for name in each.space.names] for each in (given, faithful))
    if names != others and sorted(names) == sorted(others):
        raise InputError(f"the parameters must be in the cheap calibration's order: {', '.join(names)}")
    bounds, held = faithful.space.bounds, given.space.bounds
    beyond = np.maximum(held[:, 0] - bounds[:, 0], bounds[:, 1] - held[:, 1])
    if np.any(beyond / np.ptp(bounds, axis=1) > SLACK):
        raise InputError(
            f"the cheap calibration is for {given.space.describe(given.bounds)}, which does not hold "
            f"{faithful.space.describe(bounds)}"
        )
    return critical
