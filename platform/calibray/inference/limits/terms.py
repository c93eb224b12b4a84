"""How a law may depend on θ and ν near one θ: a few terms always, and others where the rows call for them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product

import numpy as np

from calibray.inference.limits.ordinal import Classes, OrdinalFit

# A term joins once its score is this many standard errors; if it is likely, fewer.
EVIDENCE, LITTLE_EVIDENCE = 3.8, 2.3
# With fewer rows, a slope in ν or a bend in θ that goes unnoticed could be large, so all are fitted.
ROWS_TO_DROP, ROWS_TO_STRAIGHTEN = 5000, 100_000
ROUNDS, MOST_IN_ROUND = 4, 6
HAT_WIDTHS = (1, 1 / 3, 1 / 9)


@dataclass(frozen=True)
class Term:
    """A function of places, whose columns are θ's offset and then each ν, all from −1 to 1.

    Attributes:
        axes: the columns that it reads.
        prior: the deviation of its shift of the probit, before any row is seen.
    """

    at: Callable[[np.ndarray], np.ndarray]
    axes: frozenset[int]
    prior: float = 1.0


def power(*axes: int, prior: float = 1.0) -> Term:
    """The product of these columns."""
    return Term(partial(_product, axes), frozenset(axes), prior)


def hat(axis: int, centre: float, width: float, prior: float = 1.0) -> Term:
    return Term(partial(_hat, axis, centre, width), frozenset([axis]), prior)


def design(terms: list[Term], places: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(places.T)
    return np.array([np.ones(len(places)), *(term.at(columns) for term in terms)]).T


def select(
    classes: Classes, places: np.ndarray, given: list[Term], likely: list[Term]
) -> tuple[list[Term], OrdinalFit]:
    """The given terms and those that forward selection adds by score tests (Rao, 1948), with their fit.

    The `likely` ones, and each nuisance parameter's slope, need little evidence, and none if rows are few.
    """
    slopes = [power(axis) for axis in range(1, places.shape[1])]
    terms = (
        given
        + likely * bool(classes.weights.sum() < ROWS_TO_STRAIGHTEN)
        + slopes * (len(places) < ROWS_TO_DROP)
    )
    likely = [term for term in likely + slopes if term not in terms]
    others = likely + _candidates(places.shape[1])
    columns = design(terms + others, places)
    rooted = columns * np.sqrt(classes.weights)[:, None]
    gram, chosen, start = rooted.T @ rooted, list(range(len(terms) + 1)), None
    every = [power(), *terms, *others]
    needed = np.array([LITTLE_EVIDENCE if term in likely else EVIDENCE for term in every])
    for number in range(ROUNDS):
        priors = np.array([every[column].prior for column in chosen[1:]])
        fit = OrdinalFit(classes, np.ascontiguousarray(columns[:, chosen]), priors, start)
        residuals = fit.residuals()
        noise = np.sqrt(classes.squares @ residuals**2 / classes.weights.sum()) + 1e-12
        scores = columns.T @ (classes.weights[:, None] * residuals) / noise
        if number == ROUNDS - 1 or not (more := _called_for(gram, scores, chosen, needed)):
            break
        chosen, start = chosen + more, fit.coefficients
    return [every[column] for column in chosen[1:]], fit


def _called_for(gram: np.ndarray, scores: np.ndarray, chosen: list[int], needed: np.ndarray) -> list[int]:
    """The columns with the strongest scores, each apart from what those before it explain."""
    sizes, more = np.diag(gram), list[int]()
    while len(more) < MOST_IN_ROUND:
        known = chosen + more
        along = np.linalg.solve(gram[np.ix_(known, known)] + 1e-6 * np.eye(len(known)), gram[known])
        left = sizes - np.sum(along * gram[known], axis=0)
        strength = np.linalg.norm(scores - along.T @ scores[known], axis=1) / np.sqrt(np.maximum(left, 1))
        strength[(strength < needed) | (left < 1e-4 * sizes)] = 0
        if not strength.any():
            break
        # A smooth term that does nearly as well is the likelier, and they are listed first.
        more.append(int(np.argmax(strength > 0.9 * strength.max())))
    return more


def _candidates(size: int) -> list[Term]:
    axes = range(size)
    terms = [power(axis, axis) for axis in axes] + [power(*pair) for pair in combinations(axes, 2)]
    terms += [power(*[axis] * degree) for degree, axis in product((3, 4), axes)]
    terms += [power(a, a, b) for a, b in product(axes, axes) if a != b and size <= 4]
    for width, axis in product(HAT_WIDTHS, axes):
        terms += [hat(axis, centre, width) for centre in np.linspace(-1, 1, round(2 / width) + 1)]
    return terms + [Term(partial(_step, edge), frozenset([0])) for edge in np.linspace(-1, 1, 17)[1:-1]]


def _product(axes: tuple[int, ...], columns: np.ndarray) -> np.ndarray:
    return columns[list(axes)].prod(axis=0)


def _hat(axis: int, centre: float, width: float, columns: np.ndarray) -> np.ndarray:
    return np.maximum(1 - np.abs(columns[axis] - centre) / width, 0)


def _step(edge: float, columns: np.ndarray) -> np.ndarray:
    return columns[0] > edge
