"""The statistic as a rank among neighbours in θ, which means the same at every θ.

Rows come in an order that keeps such neighbours together.
"""

import numpy as np

FEWEST_IN_CELL = 32
# A linear trend is removed from a cell once it explains this share of the statistic's variance.
TREND_SHARE = 0.5
# Sets that share θ are related once their correlation is this many standard errors, and this large.
EVIDENCE, LEAST_CORRELATION = 3, 0.02


def local_ranks(
    unit: np.ndarray, statistic: np.ndarray, counts: np.ndarray, power: float = 1 / 2
) -> np.ndarray:
    """Each row's mid-rank, from 0 to 1, among the other rows of a cell of about n to this `power`.

    A row counts as `counts` of the n. Its own count is left out, or heavy rows would rank nearer the middle.
    """
    running = counts.cumsum()
    cells = max(int(running[-1] / max(running[-1] ** power, FEWEST_IN_CELL)), 1)
    # Rounding keeps the scale of whole-numbered weights from deciding ties.
    edges = np.setdiff1d((running / running[-1] * cells).round(9).searchsorted(np.arange(1, cells)), 0)
    parts = (np.split(each, edges) for each in (unit, statistic, counts))
    return np.concatenate(list(map(_ranks, *parts))).round(9)


def _ranks(unit: np.ndarray, statistic: np.ndarray, counts: np.ndarray) -> np.ndarray:
    x, y = unit - unit.mean(axis=0), statistic - statistic.mean()
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    has_trend = residuals @ residuals < (1 - TREND_SHARE) * (y @ y)
    value = np.unique(residuals if has_trend else statistic, return_inverse=True)[1]
    tied = np.bincount(value, counts)
    below, others = (tied.cumsum() - tied / 2)[value] - counts / 2, tied.sum() - counts
    return np.divide(below, others, out=np.full(len(counts), 0.5), where=others > 0)


def are_correlated(ranks: np.ndarray, parts: np.ndarray, sets: np.ndarray) -> bool:
    """Whether the parts of one set have significantly similar ranks, as in an analysis of variance."""
    sums, owner = np.bincount(parts, ranks - 0.5), np.zeros(parts.max() + 1, int)
    owner[parts] = sets

    def over_pairs(values: np.ndarray) -> float:
        return max(float(np.sum(np.bincount(owner, values) ** 2 - np.bincount(owner, values**2))), 0)

    least = max(EVIDENCE * np.sqrt(2 * over_pairs(sums**2)), LEAST_CORRELATION * over_pairs(np.abs(sums)))
    return bool(over_pairs(sums) > least)
