"""The terms that residuals call for, by forward selection as in Friedman's MARS (1991)."""

from itertools import combinations

import numpy as np

from calibray.inference.nuisance.regression import Regression
from calibray.inference.nuisance.terms import COSTS, NODES, SHAPES, Term, term, values_of

# A term joins when its χ² is above this, the costs of its shapes, and that of choosing a second axis.
# Along a ν that has no term yet, it takes this much more.
SIGNIFICANCE, TO_ACTIVATE = 9.0, 5.0
# Changes of location, scale and shape count as evidence by as much as their χ² is above these.
HURDLES = np.array([0, 1.5, 5, 6, 7])
SHORTLISTED, MOST_ADDED = 60, 16
# A term that has less than this share of itself outside the model is a copy of it.
LEAST_NEW = 0.002


def called_for(fit: Regression, idle: set[int]) -> list[Term]:
    """Terms that are significant beside the model's, and beside each other."""
    unit, residuals, weights, values, covariance = (
        fit.unit,
        fit.residuals,
        fit.weights,
        fit.values,
        fit.covariances[0],
    )
    terms, costs = _shortlist(unit, residuals, weights)
    costs += [TO_ACTIVATE * any(axis in idle for axis, _ in each) for each in terms]
    new = values_of(np.array(terms), unit)
    weighted = new * weights
    gram, shared, sums = (
        np.asarray(weighted @ new.T, np.float64),
        weighted @ values.T,
        np.asarray(weighted @ residuals.T, np.float64),
    )
    # A few rows of a skewed residual are far from Gaussian, so they count with their own variance too.
    sizes = np.diag(gram) + 1e-9
    inflation = np.maximum(weighted**2 @ residuals.T**2 / sizes[:, None], 1)
    outside, chosen = gram - shared @ covariance @ shared.T, []
    for _ in range(MOST_ADDED):
        variance = np.maximum(np.diag(outside), LEAST_NEW * sizes)
        scores = _evidence((sums**2 / inflation).T / variance) - costs
        if scores[best := int(scores.argmax())] < SIGNIFICANCE:
            break
        chosen.append(terms[best])
        slopes = outside[:, best] / variance[best]
        sums, outside = sums - np.outer(slopes, sums[best]), outside - np.outer(slopes, outside[best])
        costs[best] = np.inf
    return chosen


def _shortlist(unit: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> tuple[list[Term], np.ndarray]:
    """The best products of two shapes, each judged alone from a histogram over its axes, with their costs."""
    nodes, size = np.rint(unit.T.clip(0, 1) * (NODES - 1)).astype(int), unit.shape[1]
    costs = COSTS[:, None] + COSTS + 2 * np.log(size) * np.outer(COSTS > 0, COSTS > 0)
    weighted, found = np.asarray(np.vstack([weights, weights * residuals]), np.float64), {}
    for a, b in combinations(range(size), 2):
        cells = nodes[a] * NODES + nodes[b]
        tables = np.asarray([np.bincount(cells, each, NODES**2) for each in weighted], np.float32).reshape(
            -1, NODES, NODES
        )
        information = SHAPES**2 @ tables[0] @ SHAPES.T**2 + 10 * weights.mean()
        # Part of a term is in the model already, which hides part of its evidence here.
        scores = _evidence((SHAPES @ tables[1:] @ SHAPES.T) ** 2 / information) - costs / 2
        for _ in range(SHORTLISTED // 3):
            i, j = np.unravel_index(scores.argmax(), scores.shape)
            found[term((a, int(i)), (b, int(j)))] = scores[i, j], costs[i, j]
            scores[i, j] = -np.inf
    terms = sorted(found, key=found.__getitem__, reverse=True)[:SHORTLISTED]
    return terms, np.array([found[each][1] for each in terms])


def _evidence(chi_squares: np.ndarray) -> np.ndarray:
    """From those of each direction, along the first axis."""
    return np.maximum(chi_squares.T - HURDLES[: len(chi_squares)], 0).T.sum(axis=0)
