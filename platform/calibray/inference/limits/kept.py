"""The rows of T′ that a calibration keeps for one-sided results: all of a small T′, or a weighted sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibray.errors import InputError
from calibray.inference.limits.signed import Signed

# Sorting cannot order rows by nuisance parameters too, so with those it takes more rows.
MOST_ROWS, MOST_WITH_NUISANCE = 50_000, 120_000
# A user's statistic needs whole rows of data. If these numbers make too few rows, none are kept.
MOST_NUMBERS, FEWEST_ROWS = 1_000_000, 4000
STRATA, END_ROWS = 256, 50
# A row's chance to be kept goes as its tail probability to minus this power.
TAIL_POWER = 0.75
# Within this share of T′ from the lower bound, where limits are set, rows are kept more and more densely.
NEAR_BOUND, FEWEST_IN_STRATUM = 0.05, 500


@dataclass(frozen=True)
class KeptRows:
    """In the order of θ.

    Attributes:
        points: θ and the strict nuisance parameters.
        brief: what the signed statistic needs of the data.
        weights: how many rows of T′ each stands for.
    """

    points: np.ndarray
    brief: np.ndarray
    weights: np.ndarray

    @staticmethod
    def of(signed: Signed, points: np.ndarray, data: np.ndarray) -> KeptRows | None:
        """From effective rows. None if the data are too wide to keep."""
        brief = signed.brief(data)
        most = MOST_WITH_NUISANCE if points.shape[1] > 1 else MOST_ROWS
        most = min(most, MOST_NUMBERS // (points.shape[1] + brief.shape[1]))
        if most < min(len(points), FEWEST_ROWS):
            return None
        if len(points) <= most:
            rows, weights = np.arange(len(points)), np.ones(len(points))
        else:
            rows, weights = _thinned(signed, np.ascontiguousarray(points[:, 0]), brief, most)
        order = np.argsort(points[rows, 0], kind="stable")
        return KeptRows(points[rows[order]], brief[rows[order]], weights[order].astype(np.float32))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return dict(vars(self))

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray], bounds: np.ndarray, width: int) -> KeptRows:
        """They must be rows within the `bounds` of θ and the strict ν, with `width` numbers each."""
        points, brief, weights = arrays["points"], arrays["brief"], arrays["weights"]
        rows = weights.size
        is_whole = (
            (points.shape, brief.shape, weights.shape) == ((rows, len(bounds)), (rows, width), (rows,))
            and rows > 0
            and all(each.dtype.kind == "f" and np.isfinite(each).all() for each in (points, brief, weights))
            and np.all((bounds[:, 0] <= points) & (points <= bounds[:, 1]))
            and np.all(np.diff(points[:, 0]) >= 0)
            and np.all(weights > 0)
        )
        if not is_whole:
            raise InputError("is damaged: its kept rows are not whole")
        return KeptRows(points, brief, weights)


def _thinned(
    signed: Signed, theta: np.ndarray, brief: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """About `most` rows and their weights, by systematic sampling (Madow, 1949) within strata of θ.

    Each stratum is taken in the order of the statistic, and densely in both tails. So the weight beyond any
    value is right to within one kept row, which is far better than a random sample of that size does.
    """
    total, rng = len(theta), np.random.default_rng(0)
    # Sixteen bits sort in linear time. The root makes the bins finest at the lower bound, which has its own.
    bins = np.ceil(np.sqrt(signed.parameter.to_unit(theta)) * (2**16 - 1)).astype(np.uint16)
    order, ends = np.argsort(bins, kind="stable"), np.cumsum(np.bincount(bins))
    halvings = np.arange(1, np.log2(total / STRATA / FEWEST_IN_STRATUM))
    shares = np.append(0.5**halvings, np.arange(1, STRATA + 1)) / STRATA
    ends = np.unique(ends[ends.searchsorted(shares * total)])
    boosts = np.maximum(NEAR_BOUND * total / ends, 1)
    rate, chosen, weights = _rate(most / (np.diff(ends, prepend=0) @ boosts)), [], []
    for rows, boost in zip(np.split(order, ends[:-1]), boosts, strict=True):
        ranks, sizes = _systematic(len(rows), boost * rate, rng.random())
        chosen.append(rows[np.argsort(_values(signed, theta, brief, rows))[ranks]])
        weights.append(sizes)
    return np.concatenate(chosen), np.concatenate(weights)


def _values(signed: Signed, theta: np.ndarray, brief: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The statistic of a stratum's rows at its highest θ; or at their own, if its two ends differ clearly."""
    data = brief.take(rows, axis=0)
    values = signed.rough(data, np.full(len(rows), theta[rows[-1]]))
    is_sharp = np.mean(values[:END_ROWS] > np.median(values[-END_ROWS:])) > 0.85
    return signed.rough(data, theta[rows]) if is_sharp else values


def _systematic(count: int, rate: float, start: float) -> tuple[np.ndarray, np.ndarray]:
    """One rank from each of a series of runs, which lengthen towards the middle, and the runs' lengths."""
    rest = 1 - TAIL_POWER
    steps = np.arange(rate * count * 0.5**rest / rest)
    lower = (count * (steps * rest / (rate * count)) ** (1 / rest)).astype(int)
    edges = np.unique(np.concatenate([lower, [count // 2], count - lower]))
    return edges[:-1] + (start * np.diff(edges)).astype(int), np.diff(edges)


def _rate(share: float) -> float:
    """The r at which min(r u^−p, 1) has this mean, for tail probabilities u that are uniform up to ½."""
    certain = np.geomspace(1e-24, 0.5, 500)
    rates, rest = certain**TAIL_POWER, 1 - TAIL_POWER
    return float(np.interp(share, 2 * (certain + rates * (0.5**rest - certain**rest) / rest), rates))
