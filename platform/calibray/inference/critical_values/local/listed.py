"""Critical values for a parameter with listed values, whose laws may be unrelated.

Each value stands on its own rows. Where they are too few for a level, the critical value is infinite.
"""

import numpy as np

from calibray.inference.critical_values.local.margin import safe_ranks
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.statistics.protocol import VAST

# Order statistics have no bias, so their margin is close to the 1.64 standard errors of a 5% risk.
MARGIN = 1.9


def listed_critical_values(sample: OrderedRows, levels: np.ndarray, point: float) -> np.ndarray:
    values = np.append(np.sort(sample.own[rows_at(sample, point)]), VAST)
    return values[safe_ranks(levels, MARGIN, len(values) - 1) - 1 if len(values) > 1 else [0] * len(levels)]


def rows_at(sample: OrderedRows, point: float) -> slice:
    return slice(sample.unit.searchsorted(point), sample.unit.searchsorted(point, "right"))
