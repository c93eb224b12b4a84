"""How much the law of the statistic changes over distances too short for any one window to show.

A prediction that moves in steps, or that θ alone fixes, makes the coverage of a smooth critical value a
saw-tooth in θ. No single tooth has the rows to show it, but together they do.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.critical_values.local.tuning import Tuning
from calibray.inference.critical_values.local.windows import FEWEST_ROWS

BLOCKS, FEWEST_IN_BLOCK, MOST_IN_BLOCK = 32, 48, 2**15
# Evidence is an interquartile mean over this many blocks, so that a bound or a cusp does not count.
POOLS = (9, 2 * BLOCKS)
LEVELS = np.array([0.4, 0.683, 0.88])
# Values are all but tied within these shares of their distribution.
TIE_WIDTHS = np.array([0, 0.01, 0.03, 0.07])
# A smooth law with a sharp peak can have this many.
LEAST_NEAR_TIES = 0.08
# At one point, exact ties count once they are this share of the nearest rows' pairs, a few places apart.
TIE_ROWS, TIE_LAGS, LEAST_LOCAL_TIES = 48, 8, 0.05
# In lengths of the run.
SPOT_OFFSETS = np.array([-3, -1.5, -0.75, -0.25, 0.25, 0.75, 1.5, 3])
# Coverage that varies by 1.5 points, and by 15, which is what it does when a few atoms hold the whole law.
NEGLIGIBLE, MOST_FROM_TIES = 1e-3, 0.1


@dataclass(frozen=True)
class Roughness:
    """The variance of that coverage along θ, in units of one row's, at the middle of each block of rows.

    It is the intraclass correlation of 1[τ ≤ c] within short runs of rows, as in an analysis of variance,
    or what the ties between neighbours imply if that is more. Each is zero unless it is significant.

    Attributes:
        spots: points around lone places where the law stands out from its surroundings.
    """

    points: np.ndarray
    values: np.ndarray
    spots: np.ndarray

    @staticmethod
    def estimate(sample: OrderedRows) -> Roughness:
        count = int(np.clip(len(sample) // FEWEST_IN_BLOCK, 1, BLOCKS))
        size = min(len(sample) // count, MOST_IN_BLOCK)
        firsts = np.linspace(0, len(sample) - size, count).astype(int)
        blocks = [slice(first, first + size) for first in firsts]
        below, tuning = [_below(sample, block) for block in blocks], sample.tuning
        serial = np.array([_serial_correlation(sample, block) for block in blocks])
        measures = np.dstack([list(map(_correlations, below)), serial])
        correlation = _significant(measures, tuning.rough_evidence)
        ties = _significant(np.array([_ties(sample, block) for block in blocks]), tuning.rough_evidence)
        values = np.maximum(correlation, _from_ties(ties, tuning))
        # The outer blocks have anchors enough.
        smooth = 1 + np.flatnonzero(values[1:-1] <= NEGLIGIBLE)
        spots = [_spot(sample, blocks[each], below[each]) for each in smooth]
        return Roughness(sample.unit[firsts + size // 2], values, np.concatenate([[], *spots]))

    def at(self, point: float, nearest: np.ndarray, tuning: Tuning) -> float:
        """`nearest` is MOVED on the nearest rows. They show ties that a block dilutes, as of small counts."""
        # The highest value is left out: rows from far away tie there if the statistic saturates.
        nearest = np.where(nearest < nearest.max(), nearest, np.nan)
        ties = np.concatenate([nearest[lag:] == nearest[:-lag] for lag in range(1, TIE_LAGS + 1)]).mean()
        here = _from_ties(ties, tuning) if ties > LEAST_LOCAL_TIES else 0
        value = float(max(np.interp(point, self.points, self.values), here))
        return value if value > NEGLIGIBLE else 0.0


def _from_ties(ties: np.ndarray, tuning: Tuning) -> np.ndarray:
    return np.minimum(tuning.tie_weight * ties**2, MOST_FROM_TIES)


def _significant(measures: np.ndarray, evidence: float) -> np.ndarray:
    """By block, the largest estimate that stands out, from estimates, variances and the least that count."""
    found = np.zeros(len(measures))
    for pool in POOLS:
        for block in np.flatnonzero(found == 0).tolist():
            first = max(min(block - pool // 2, len(measures) - pool), 0)
            near = measures[first : first + pool]
            quarter = len(near) // 4
            estimate, variance, least = np.sort(near, axis=0)[quarter : len(near) - quarter].mean(axis=0)
            # An interquartile mean has 1.2 times the variance of a plain one.
            needed = np.maximum(evidence * np.sqrt(1.2 * variance / len(near)), least)
            found[block] = np.max(estimate * (estimate > needed))
    return found


def _below(sample: OrderedRows, block: slice) -> np.ndarray:
    """1[τ ≤ c], by level and row."""
    values = sample.without_drift(block)
    return values <= np.quantile(values, LEVELS)[:, None]


def _residuals(values: np.ndarray, degree: int) -> np.ndarray:
    """From a polynomial in the row's number, which runs along the last axis."""
    trends = np.linalg.qr(np.vander(np.linspace(-1, 1, values.shape[-1]), degree + 1))[0]
    return values - values @ trends @ trends.T


def _run_sums(below: np.ndarray, degree: int) -> dict[int, np.ndarray]:
    """Sums of residuals from a polynomial over runs of 2, 4, 8… rows, of unit variance if independent."""
    residuals = _residuals(below, degree) / np.sqrt(LEVELS * (1 - LEVELS))[:, None]
    sums = {1: residuals / np.sqrt(max(np.mean(residuals**2), 1e-6))}
    while (last := sums[max(sums)]).shape[1] >= 12:
        sums[2 * max(sums)] = (last[:, :-1:2] + last[:, 1::2]) / np.sqrt(2)
    return {run: each for run, each in sums.items() if run > 1}


def _correlations(below: np.ndarray) -> np.ndarray:
    """For each length of run, the correlation between two of its rows."""
    sums = _run_sums(below, 3)
    runs, rows = np.array(list(sums)), below.shape[1]
    excess = np.array([np.mean(each**2) - 1 for each in sums.values()])
    # The three levels are worth about two that are independent.
    return np.array([excess / (runs - 1), 1 / (rows * (runs - 1)), 0 * runs])


def _serial_correlation(sample: OrderedRows, block: slice) -> np.ndarray:
    """The same from the ranks of neighbours, which show it on half as many rows. It is 3/2 as large there."""
    values = sample.without_drift(block)
    ranks = _residuals(np.sort(values).searchsorted(values), 3)
    # A cubic takes four degrees of freedom, which makes independent rows look anticorrelated.
    correlation = ranks[1:] @ ranks[:-1] / max(ranks @ ranks, 1) + 4 / len(ranks)
    return np.array([2 / 3 * correlation, (2 / 3) ** 2 / len(ranks), 0])


def _spot(sample: OrderedRows, block: slice, below: np.ndarray) -> np.ndarray:
    """Points in and around the run that misses most significantly often, if one does (a scan statistic)."""
    sums = _run_sums(below, 1)
    lowest = {run: each.min() for run, each in sums.items() if run >= FEWEST_ROWS}
    if not lowest or lowest[run := min(lowest, key=lowest.__getitem__)] > -sample.tuning.spot_evidence:
        return np.zeros(0)
    middle = block.start + run * (sums[run].min(axis=0).argmin() + 0.5)
    return sample.unit[np.clip(middle + run * SPOT_OFFSETS, 0, len(sample) - 1).astype(int)]


def _ties(sample: OrderedRows, block: slice) -> np.ndarray:
    """For each width: how many more neighbours are that close than are up to twice as far apart."""
    here, following = slice(block.start, block.stop - 1), slice(block.start + 1, block.stop)
    points = sample.unit[here]
    pairs = np.array([sample.to_own(sample.moved(points, rows), points) for rows in (here, following)])
    pairs -= sample.drift(block) * points
    shares = np.linspace(0, 1, 9)
    apart = np.ptp(np.interp(pairs, np.quantile(pairs, shares), shares), axis=0)
    near, far = (np.mean(apart <= multiple * TIE_WIDTHS[:, None], axis=1) for multiple in (1, 2))
    # A smooth law has an excess too, of about the square of the share that is near.
    return np.array(
        [2 * near - far - (far - near) ** 2, far / len(points), LEAST_NEAR_TIES * (TIE_WIDTHS > 0)]
    )
