"""How many plain rows each weighted or related row is worth.

A weighted mean of residuals r has the variance Σ_g (Σ w r)² / (Σ w)², where g runs over groups (Liang and
Zeger, 1986). Weights e = w / c make that the variance of Σ e plain rows if c = Σ_g (Σ w r)² / Σ w r². For
single rows that is Kish's Σ w² / Σ w, and for groups of k rows with the correlation ρ, 1 + (k − 1) ρ.

Coverage is conditional on θ, so c may be any function of θ. Rows come in an order that keeps neighbours in
θ together.
"""

from collections.abc import Iterator

import numpy as np

from calibray.errors import InputError
from calibray.inference.space import Space

# Rows on each side from which c is taken, at the least.
FEWEST_NEIGHBOURS = 8
# In standard errors: what the sum of weights must reach over a stretch, and never fall to over a shorter run.
LEAST_SUM, SURELY_NEGATIVE = 3, -5
# A stretch is this share of the rows, or as many as should reach this many standard errors.
STRETCH, EXPECTED_SUM = 1 / 50, 7


def rescaled(
    unit: np.ndarray, ranks: np.ndarray, weights: np.ndarray, labels: np.ndarray, space: Space
) -> np.ndarray:
    """The weights e, for the mean of the ranks. Their scale follows each parameter, then all at once."""
    first = np.unique(labels, return_index=True)[1]
    orders = [np.argsort(first)]
    if len(space) > 1:
        orders = [*(np.lexsort((first, column)) for column in unit[first].T), *orders]
    residuals = ranks - np.average(ranks, weights=np.abs(weights))
    for order in orders:
        weights = weights * _scales(_sums(np.abs(weights), residuals, labels), order)[labels]
    if weights.min() < 0:
        for order in orders:
            _check_sums(np.bincount(labels, weights)[order], unit[first[order]], space)
        residuals = ranks - np.average(ranks, weights=weights).clip(0, 1)
        for order in orders:
            weights = weights * _scales(_sums(weights, residuals, labels), order)[labels]
    return weights * _scale(_sums(weights, residuals, labels).sum(axis=1))


def of_event(weights: np.ndarray, event: np.ndarray, labels: np.ndarray) -> float:
    """The c for the share of rows in which something holds. If that is under its error, it was seen once."""
    share = np.average(event, weights=weights).clip(0, 1)
    error = np.linalg.norm(np.bincount(labels, weights * (event - share)))
    return float(error**2 / max(weights.sum() * share * (1 - share), error, 1e-300))


def _sums(weights: np.ndarray, residuals: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """By group: Σ w, Σ |w|, Σ |w| r² and (Σ w r)². Where all ranks tie, a group counts as one row."""
    net, gross = np.bincount(labels, weights), np.bincount(labels, np.abs(weights))
    spread = np.bincount(labels, np.abs(weights) * residuals**2) + 1e-6 * gross
    return np.array([net, gross, spread, np.bincount(labels, weights * residuals) ** 2 + 1e-6 * net**2])


def _scale(sums: np.ndarray) -> np.ndarray:
    """1 / c, or 0 where the weights leave nothing."""
    net, gross, spread, variance = sums
    return np.maximum(net, 0) / np.maximum(gross, 1e-300) * spread / np.maximum(variance, 1e-300)


def _scales(sums: np.ndarray, order: np.ndarray) -> np.ndarray:
    """1 / c for each group from its neighbours in an order, as many as leave the most effective rows.

    A group's own rows are left out, so that their scale is independent of them, and biases nothing.
    """
    ordered = sums[:, order]

    def rows(scales: np.ndarray) -> float:
        # Normalising keeps the squares finite.
        scales = scales / max(np.max(scales * ordered[1]), 1e-300)
        net, gross, spread = ordered[:3] @ scales
        return float(net * _scale(np.array([net, gross, spread, ordered[3] * scales @ scales])))

    best = np.ones(len(order))
    # A scale that gains less than the noise only follows the noise.
    most = rows(best) + np.sqrt(max(rows(best), 0))
    for width, around in _sums_around(ordered):
        if width >= FEWEST_NEIGHBOURS and (found := rows(scales := _scale(around))) > most:
            best, most = scales, found
    return best[np.argsort(order)]


def _sums_around(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Sums over the 1, 2, 4… columns on either side of each. Doubling loses no small ones to cancellation."""
    before, after, width = np.zeros_like(values), np.zeros_like(values), 1
    before[:, 1:], after[:, :-1] = values[:, :-1], values[:, 1:]
    while width < 2 * values.shape[1]:
        yield width, before + after
        before[:, width:] += before[:, :-width]
        after[:, :-width] += after[:, width:]
        width *= 2


def _check_sums(totals: np.ndarray, unit: np.ndarray, space: Space) -> None:
    """Refuse groups whose weights all but cancel around some θ."""
    values = np.array([totals, np.abs(totals), totals**2])
    needed = EXPECTED_SUM**2 * values[2].sum() / max(totals.sum() ** 2, 1e-300)
    stretch = len(totals) * np.clip(needed, STRETCH, 1)
    for width, around in _sums_around(values):
        net, gross, squares = around + values
        pulls = np.where(net < 0.7 * gross, net / np.sqrt(np.maximum(squares, 1e-300)), np.inf)
        if pulls.min() < (LEAST_SUM if width >= stretch else SURELY_NEGATIVE):
            near = unit[max(pulls.argmin() - width, 0) : pulls.argmin() + width + 1]
            box = space.from_unit(np.array([near.min(axis=0), near.max(axis=0)])).T
            raise InputError(
                f"the weights for {space.describe(box)} sum to {pulls.min():.1f} times their error, and it "
                f"takes {LEAST_SUM}: negative weights cancel the others there, so simulate more rows"
            )
