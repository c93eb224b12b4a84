"""A regression on (θ, ν) that grows until its residuals call for nothing more."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from calibray.inference.nuisance import terms
from calibray.inference.nuisance.corners import Corner
from calibray.inference.nuisance.indices import Index, extended, reach
from calibray.inference.nuisance.regression import FREE, Regression
from calibray.inference.nuisance.ridges import best_ridge
from calibray.inference.nuisance.selection import SIGNIFICANCE, TO_ACTIVATE, called_for
from calibray.inference.nuisance.terms import Term

# The terms of a ν that the rows are too few to clear have this much freedom.
DOUBTFUL = 0.25
# A ν is active once it has a selected term, or a coefficient that is this many standard errors.
ACTIVE = 2.8
MOST_TERMS, MOST_STEPS, MOST_RIDGES, MOST_CORNERS = 400, 9, 4, 4
# A fit has settled once a step moves the quantiles by less than the first of these, in spreads, and is far
# off while it moves them by the second.
SETTLED, FAR = 0.02, 0.5
# To miss a corner costs coverage, and to take a false one only length. So it needs only this share of the
# best term's score, and where the rows are too few to clear a ν, only this score.
RIVAL_SHARE, HINT = 0.8, 3.0


@dataclass
class Axes:
    """The rows' places along `size` parameters of interest, the axes `nu`, and then the `indices`."""

    unit: np.ndarray
    size: int
    nu: list[int]
    doubtful: list[int]
    indices: list[Index] = field(default_factory=list)
    corners: int = 0

    @property
    def reach(self) -> np.ndarray:
        return reach(self.unit, self.indices)

    def add(self, index: Index) -> int:
        """The result is its axis."""
        self.indices.append(index)
        self.unit = extended(self.unit, [index])
        return self.unit.shape[1] - 1


def started(axes: Axes, response: np.ndarray, probits: np.ndarray, watched: int | None = None) -> Regression:
    fit = Regression(axes.unit, response, probits, terms.of_theta(axes.size), watched)
    fit.add(terms.of_nu(axes.size, [], axes.doubtful), DOUBTFUL)
    return fit


def grow(axes: Axes, fit: Regression, bends: list[int]) -> bool:
    """The result is whether any ν is active.

    If so, what ν adds becomes one more axis. The shapes `bends` along it allow for effects that interact.
    """
    active = _settle(axes, fit, [])
    if active:
        summed = np.array(fit.terms)
        slopes = fit.coefficients[len(fit.probits) // 2] * np.isin(summed[..., 0], axes.nu).any(axis=1)
        axis = axes.add(Index(summed, slopes).from_zero_to_one(axes.reach))
        free, shrunk = terms.of_effect(axes.size, axis, bends)
        fit.unit = axes.unit
        fit.add(free, FREE)
        fit.add(shrunk)
        _settle(axes, fit, active)
    fit.converge()
    return bool(active)


def _settle(axes: Axes, fit: Regression, active: list[int]) -> list[int]:
    """Fit and select in turn, until neither changes anything. The result is the axes of the active ν."""
    size, nu, doubtful = axes.size, axes.nu, axes.doubtful
    for _ in range(MOST_STEPS):
        moved, count = fit.step(), len(fit.terms)
        notable = [each for each, pull in zip(fit.terms, fit.pulls, strict=True) if pull > ACTIVE]
        found = _next_terms(axes, fit, {*nu} - {*active, *doubtful}) if count < MOST_TERMS else []
        notable = found + notable
        active = sorted({*active, *(axis for each in notable for axis, _ in each if axis in nu)})
        fit.add(found + terms.of_nu(size, active, doubtful))
        fit.add(terms.beside(size, nu, notable)[: max(MOST_TERMS - count, 0)])
        if moved > FAR:
            fit.start_again()
        if len(fit.terms) == count and moved < SETTLED:
            return active
    fit.step()
    return active


def _next_terms(axes: Axes, fit: Regression, idle: set[int]) -> list[Term]:
    """A corner or a ridge, if that is the plainest thing in the residuals.

    A ridge's axis counts as one more ν. A corner's does not, or the bends of `grow` could turn it over.
    """
    found, size = called_for(fit, idle), axes.unit.shape[1] - len(axes.indices)
    rival = max(found.values(), default=0)
    if len(nu := range(axes.size, size)) > 1 and axes.corners < MOST_CORNERS:
        corner, least = Corner.best(fit, nu), HINT if axes.doubtful else SIGNIFICANCE + TO_ACTIVATE
        if corner.steepness > least - HINT and corner.score > max(least, RIVAL_SHARE * rival):
            axes.corners += 1
            corner.allow_for(fit, _joined(axes, fit, corner.index), axes.size)
            return [terms.term(*map(tuple, each)) for each in corner.index.terms[1:].tolist()]
    if sum(axis >= size for axis in axes.nu) < MOST_RIDGES:
        pairs = [pair for pair in combinations(range(size), 2) if pair[1] in axes.nu]
        score, index, shape = best_ridge(fit, pairs)
        if score > max(SIGNIFICANCE + TO_ACTIVATE, rival):
            axes.nu.append(axis := _joined(axes, fit, index))
            return [terms.term((axis, shape))]
    return list(found)


def _joined(axes: Axes, fit: Regression, index: Index) -> int:
    axis = axes.add(index)
    fit.unit = axes.unit
    return axis
