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
STRATA = 256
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
        rows, weights = np.arange(len(points)), np.ones(len(points))
        if len(points) > most:
            rows, weights = _thinned(points[:, 0], signed.rough(brief, points[:, 0]), most)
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


def _thinned(theta: np.ndarray, values: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """About `most` rows and their weights, by systematic sampling (Madow, 1949) within strata of θ.

    Each stratum is taken in the order of the values, and densely in both tails. So the weight beyond any
    value is right to within one kept row, which is far better than a random sample of that size does.
    """
    total, rng = len(theta), np.random.default_rng(0)
    halvings = np.arange(1, np.log2(total / STRATA / FEWEST_IN_STRATUM))
    shares = np.append(0.5 ** halvings[::-1], np.arange(1, STRATA)) / STRATA
    edges = np.unique(np.quantile(theta[:: -(-total // 400_000)], shares, method="lower"))
    strata = edges.searchsorted(theta).astype(np.uint16)
    sizes = np.bincount(strata)
    members = np.split(np.argsort(strata, kind="stable"), np.cumsum(sizes)[:-1])
    boosts = np.maximum(NEAR_BOUND * total / np.maximum(np.cumsum(sizes), 1), 1)
    rate, chosen, weights = _rate(most / (sizes @ boosts)), [], []
    for rows, boost in zip(members, boosts, strict=True):
        ranks = np.arange(len(rows)) + 0.5
        chances = np.minimum(
            boost * rate * (np.minimum(ranks, ranks[::-1]) / max(len(rows), 1)) ** -TAIL_POWER, 1
        )
        is_kept = np.diff(np.floor(np.cumsum(chances) + rng.random()), prepend=0) > 0
        chosen.append(rows[np.argsort(values[rows])[is_kept]])
        weights.append(1 / chances[is_kept])
    return np.concatenate(chosen), np.concatenate(weights)


def _rate(share: float) -> float:
    """The r at which min(r u^−p, 1) has this mean, for tail probabilities u that are uniform up to ½."""
    certain = np.geomspace(1e-24, 0.5, 500)
    rates, rest = certain**TAIL_POWER, 1 - TAIL_POWER
    return float(np.interp(share, 2 * (certain + rates * (0.5**rest - certain**rest) / rest), rates))
