"""The set of every θ whose test accepts the data."""

import numpy as np

from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.inversion import invert_waldo
from calibray.inference.sets.results import ConfidenceSets, Regions
from calibray.inference.sets.scanning import invert_by_scan
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.statistics.waldo import WaldoRoot


def invert(statistic: Statistic, critical: CriticalSurface, space: Space, data: np.ndarray) -> ConfidenceSets:
    """For each checked row of data, every θ that can be true with τ(data, θ) ≤ C(θ)."""
    if len(space) > 1:
        return Regions(statistic, critical, space, data)
    nodes = np.array(space.parameters[0].values or critical.axes[0])
    at_nodes = critical.at(nodes[:, None])
    if isinstance(statistic, WaldoRoot):
        return invert_waldo(data[:, 0], 1 / data[:, 1], nodes, np.maximum(at_nodes, 0), space)
    return invert_by_scan(statistic, data, nodes, at_nodes, space)
