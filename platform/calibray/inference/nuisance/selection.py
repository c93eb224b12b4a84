"""The terms that residuals call for, by forward selection as in Friedman's MARS (1991)."""

from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from calibray.inference.nuisance.regression import Regression
from calibray.inference.nuisance.terms import (
    CONSTANT,
    COSTS,
    FIRST_FINE,
    LINE,
    NODES,
    SHAPES,
    Term,
    term,
    values_of,
)

# A term joins when its χ² is above this, the costs of its shapes, and that of choosing a second axis.
# Along a ν that has no term yet, it takes this much more.
SIGNIFICANCE, TO_ACTIVATE = 9.0, 5.0
# Changes of location, scale and shape count as evidence by as much as their χ² is above these.
HURDLES = np.array([0, 1.5, 5, 6, 7, 7, 7])
SHORTLISTED, MOST_ADDED = 60, 16
# A term that has less than this share of itself outside the model is a copy of it.
LEAST_NEW = 0.002
# Histograms over two axes have one node in so many. A shape counts as if it had so many more, empty, rows.
COARSER, EMPTY = 8, 10

# Terms, each with its evidence and its cost.
Candidates = Iterator[tuple[Term, float, float]]


def called_for(fit: Regression, idle: set[int]) -> dict[Term, float]:
    """Terms that are significant beside the model's and each other, with their evidence less their cost."""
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
    outside, chosen = gram - shared @ covariance @ shared.T, {}
    for _ in range(MOST_ADDED):
        variance = np.maximum(np.diag(outside), LEAST_NEW * sizes)
        scores = evidence_of((sums**2 / inflation).T / variance) - costs
        if scores[best := int(scores.argmax())] < SIGNIFICANCE:
            break
        chosen[terms[best]] = scores[best]
        slopes = outside[:, best] / variance[best]
        sums, outside = sums - np.outer(slopes, sums[best]), outside - np.outer(slopes, outside[best])
        costs[best] = np.inf
    return chosen


def _shortlist(unit: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> tuple[list[Term], np.ndarray]:
    """The best terms, each judged alone, with their costs."""
    columns, weighted = unit.T.clip(0, 1), np.asarray(np.vstack([weights, weights * residuals]), np.float64)
    found = {}
    for search in _products, _fine, _triples:
        for each, evidence, cost in search(columns, weighted, EMPTY * weights.mean()):
            # Part of a term is in the model already, which hides part of its evidence here.
            found[each] = evidence - cost / 2, cost
    terms = sorted(found, key=found.__getitem__, reverse=True)[:SHORTLISTED]
    return terms, np.array([found[each][1] for each in terms])


def _products(columns: np.ndarray, weighted: np.ndarray, empty: float) -> Candidates:
    """Of two shapes, from a histogram over their axes."""
    shapes, own = SHAPES[:FIRST_FINE, ::COARSER].copy(), COSTS[:FIRST_FINE]
    nodes, count = np.rint(columns * (shapes.shape[1] - 1)).astype(int), shapes.shape[1]
    costs = own[:, None] + own + 2 * np.log(len(columns)) * np.outer(own > 0, own > 0)
    for a, b in combinations(range(len(columns)), 2):
        tables = histograms(nodes[a] * count + nodes[b], weighted, count**2).reshape(-1, count, count)
        information = shapes**2 @ tables[0] @ shapes.T**2 + empty
        evidence = evidence_of((shapes @ tables[1:] @ shapes.T) ** 2 / information)
        for i, j in zip(*np.unravel_index(_best(evidence - costs / 2), costs.shape), strict=True):
            yield term((a, int(i)), (b, int(j))), evidence[i, j], costs[i, j]


def _fine(columns: np.ndarray, weighted: np.ndarray, empty: float) -> Candidates:
    """Narrow shapes, alone or times a line, for their effect on the location and the scale."""
    shapes, nodes = SHAPES[FIRST_FINE:], np.rint(columns * (NODES - 1)).astype(int)
    squares = shapes**2
    for a, b in product(range(len(columns)), repeat=2):
        line = 2 * columns[b] - 1 if a != b else np.ones(columns.shape[1])
        tables = histograms(nodes[a], weighted[:3] * [line**2, line, line][: len(weighted)], NODES)
        evidence = evidence_of((tables[1:] @ shapes.T) ** 2 / (squares @ tables[0] + empty))
        costs = COSTS[FIRST_FINE:] + (a != b) * (COSTS[LINE] + 2 * np.log(len(columns)))
        for i in _best(evidence - costs / 2):
            yield term((a, FIRST_FINE + int(i)), (b, LINE if a != b else CONSTANT)), evidence[i], costs[i]


def _triples(columns: np.ndarray, weighted: np.ndarray, empty: float) -> Candidates:
    """Products of three lines, which no pair of axes shows."""
    lines, cost = 2 * columns - 1, 3 * COSTS[LINE] + 4 * np.log(len(columns))
    for axes in combinations(range(len(columns)), 3):
        values = lines[axes[0]] * lines[axes[1]] * lines[axes[2]]
        evidence = evidence_of((weighted[1:] @ values) ** 2 / (weighted[0] @ values**2 + empty))
        yield term(*product(axes, [LINE])), float(evidence), cost


def histograms(cells: np.ndarray, weighted: np.ndarray, count: int) -> np.ndarray:
    return np.asarray([np.bincount(cells, each, count) for each in weighted], np.float32)


def _best(scores: np.ndarray) -> np.ndarray:
    return np.argpartition(-scores, SHORTLISTED // 3, axis=None)[: SHORTLISTED // 3]


def evidence_of(chi_squares: np.ndarray) -> np.ndarray:
    """From those of each direction, along the first axis."""
    return np.maximum(chi_squares.T - HURDLES[: len(chi_squares)], 0).T.sum(axis=0)
