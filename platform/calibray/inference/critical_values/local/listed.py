"""Critical values for a parameter with listed values, whose laws may be unrelated.

Each value stands on its own rows. Where they are too few for a level, the critical value is infinite.
"""

import numpy as np

from calibray.inference.critical_values.local.margin import UNBIASED_MARGIN, safe_ranks
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.statistics.protocol import VAST


def listed_critical_values(sample: OrderedRows, levels: np.ndarray, point: float) -> np.ndarray:
    return safe_quantiles(sample.own[rows_at(sample, point)], levels)


def safe_quantiles(own: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The critical values of rows that share one law, from their statistics."""
    values = np.append(np.sort(own), VAST)
    if len(values) == 1:
        return np.full(len(levels), VAST)
    return values[safe_ranks(levels, UNBIASED_MARGIN, len(values) - 1) - 1]


def rows_at(sample: OrderedRows, point: float) -> slice:
    return slice(sample.unit.searchsorted(point), sample.unit.searchsorted(point, "right"))
