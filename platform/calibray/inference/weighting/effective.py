"""Weighted, repeated and related rows, reduced to the plain rows that they are worth.

The *effective rows* are a subset that has the weighted law of the statistic at each θ. It is so large that
its binomial variance is the variance of the weighted estimate: n over the design effect (Kish, 1965). So
every estimator, margin and test of plain rows holds for it unchanged.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks
from calibray.inference.space import Space
from calibray.inference.weighting.copies import copy_labels
from calibray.inference.weighting.groups import small_sets
from calibray.inference.weighting.labels import by_appearance, first_rows, joined
from calibray.inference.weighting.ranks import are_correlated, local_ranks

# The correlation within groups is measured from the scatter between them.
FEWEST_GROUPS = 10
# One number of rows serves every level, so it is the least of those for these quantiles.
THRESHOLDS = np.array([0.25, 0.5, 0.683, 0.83, 0.93])
# Ranks far in the tail need larger cells than a correlation does.
TAIL_POWER = 2 / 3
# A miss that is worth several looks like a cluster of misses. So it is worth at most one row, or this many
# times the share of misses where they are common.
HEAVIEST_MISS = 12


@dataclass(frozen=True)
class EffectiveRows:
    """A choice among the rows that were given.

    Attributes:
        chosen: the effective rows, ascending. With plain rows, it is all of them.
        weights: of every row given, and `labels`, which those that are related share.
    """

    chosen: np.ndarray
    weights: np.ndarray
    labels: np.ndarray

    @staticmethod
    def of(
        theta: np.ndarray,
        data: np.ndarray,
        space: Space,
        weights: ArrayLike | None,
        groups: ArrayLike | None,
        statistic: Callable[[], np.ndarray],
        missed: np.ndarray | None = None,
        *,
        is_signed: bool = False,
    ) -> EffectiveRows:
        """From checked rows.

        Args:
            statistic: gives each row's at its own θ. Plain rows have no need of it.
            missed: for a diagnosis, whether each row's set misses. The choice then keeps the share of misses.
            is_signed: whether both tails of the statistic count, as they do for one-sided results.
        """
        given, declared = checks.as_weights(weights, len(theta)), checks.as_groups(groups, len(theta))
        if declared.max() + 1 < min(FEWEST_GROUPS, len(theta)):
            raise InputError(
                f"groups has {declared.max() + 1} different values, but it takes {FEWEST_GROUPS} to measure "
                "how alike the rows of a group are, and thousands are better"
            )
        copies = copy_labels(theta, data, space)
        summed, labels = np.bincount(copies, given / np.abs(given).max()), joined(copies, declared)
        if not summed.any():
            raise InputError("the weights of equal rows cancel, and leave no row")
        rows, summed = first_rows(copies)[summed != 0], summed[summed != 0]
        related = _renumbered(labels[rows])
        suspected = joined(related, small_sets(theta[rows], space))
        if _are_plain(summed, suspected):
            return EffectiveRows(rows, given, labels)

        from calibray.inference.weighting import design_effect, resampling

        own, unit = statistic()[rows], space.to_unit(theta[rows])
        path = resampling.path_through(unit, own, summed)
        rows, unit, own, summed, related, suspected = (
            each[path] for each in (rows, unit, own, summed, related, suspected)
        )
        ranks = local_ranks(unit, own, 1 / np.bincount(suspected)[suspected])
        if are_correlated(ranks, related, suspected):
            related, links = suspected, np.arange(len(theta)) + len(theta)
            links[rows] = suspected
            labels = joined(labels, by_appearance(links))
        if not _are_plain(summed, related):
            worth = design_effect.rescaled(unit, ranks, summed, related, space)
            ranks = local_ranks(unit, own, np.abs(worth), TAIL_POWER)
            sides, ranks = (np.where(ranks < 0.5, -1, 1), np.abs(2 * ranks - 1)) if is_signed else (1, ranks)
            beyond = ranks > _quantiles(ranks, worth, THRESHOLDS)[:, None]
            events = [
                *(event & (sides == side) for side in np.unique(sides) for event in beyond),
                *([] if missed is None else [missed[rows]]),
            ]
            worth /= max(1, *(design_effect.of_event(worth, event, related) for event in events))
            if missed is not None:
                heaviest = worth[missed[rows]].max(initial=0)
                worth /= max(1, heaviest / max(1, HEAVIEST_MISS * np.average(missed, weights=np.abs(given))))
            bands = resampling.bands_of(ranks, sides) if missed is None else missed[rows]
            rows = rows[resampling.resampled(worth, bands)]
        return EffectiveRows(np.sort(rows), given, labels)

    def __len__(self) -> int:
        return len(self.chosen)

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The weighted mean of the values that are not NaN, and its cluster-robust standard error."""
        known = ~np.isnan(values)
        shares, values = self.weights[known] / self.weights[known].sum(), values[known]
        mean = np.average(values, weights=self.weights[known])
        return float(mean), float(np.linalg.norm(np.bincount(self.labels[known], shares * (values - mean))))

    def median(self, values: np.ndarray) -> float:
        """The weighted median of the values that are not NaN."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        running = self.weights[order].cumsum()
        middle = [np.argmax(2 * running >= running[-1]), np.argmax(2 * running > running[-1])]
        return float(values[order[middle]].mean())


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The least values at which the sum of weights reaches each share. Negative weights count against it."""
    order = np.argsort(values)
    running = np.maximum.accumulate(weights[order].cumsum())
    return values[order[running.searchsorted(levels * weights.sum()).clip(max=len(values) - 1)]]


def _renumbered(labels: np.ndarray) -> np.ndarray:
    # Sorting millions of plain rows would take longer than all else here.
    return np.arange(len(labels)) if np.all(labels[1:] > labels[:-1]) else by_appearance(labels)


def _are_plain(weights: np.ndarray, labels: np.ndarray) -> bool:
    return bool(labels.max() == len(labels) - 1 and weights.min() > (1 - 1e-9) * weights.max() > 0)
