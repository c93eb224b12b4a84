"""The set of every θ whose test accepts the data."""

from dataclasses import replace
from functools import partial

import numpy as np

from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.inversion import invert_margin, invert_waldo
from calibray.inference.sets.results import ConfidenceSets, Regions
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic, evaluate
from calibray.inference.statistics.waldo import WaldoRoot


def invert(statistic: Statistic, critical: CriticalSurface, space: Space, data: np.ndarray) -> ConfidenceSets:
    """For each checked row of data, every θ with τ(data, θ) ≤ C(θ)."""
    margin = partial(_margin, statistic, critical)
    if len(space) > 1:
        return Regions(margin, data, space)
    (nodes,) = critical.axes
    if isinstance(statistic, WaldoRoot):
        sets = invert_waldo(data[:, 0], 1 / data[:, 1], nodes, np.maximum(critical.at(nodes[:, None]), 0))
    else:
        sets = invert_margin(margin, data, nodes)
    return replace(sets, space=space)


def _margin(
    statistic: Statistic, critical: CriticalSurface, data: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    """The statistic less its critical value, at one point `(p,)` or at a point for each row."""
    return evaluate(statistic, data, theta) - critical.at(np.atleast_2d(theta))
