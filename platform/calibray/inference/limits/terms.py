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
HAT_WIDTHS, PEAK_WIDTHS = (1, 1 / 3, 1 / 9), (1 / 2, 1 / 4)
# A product needs a χ² this far above 2 ln m, for the m that there are, and about so many rows under it.
PRODUCT_PENALTY, FEWEST_UNDER, SHORTLISTED = 8, 10, 24


@dataclass(frozen=True)
class Term:
    """A function of places, whose columns are θ's offset and then each ν, all from −1 to 1.

    Attributes:
        axes: the columns that it reads.
        prior: the deviation of its shift of the probit, before any row is seen.
        is_smooth: whether it is a polynomial, and so rests on all the rows.
    """

    at: Callable[[np.ndarray], np.ndarray]
    axes: frozenset[int]
    prior: float = 1.0
    is_smooth: bool = False


def power(*axes: int, prior: float = 1.0) -> Term:
    """The product of these columns."""
    return Term(partial(_product, axes), frozenset(axes), prior, is_smooth=True)


def hat(axis: int, centre: float, width: float, prior: float = 1.0) -> Term:
    return Term(partial(_hat, axis, centre, width), frozenset([axis]), prior)


def design(terms: list[Term], places: np.ndarray) -> np.ndarray:
    columns = np.ascontiguousarray(places.T)
    return np.array([np.ones(len(places)), *(term.at(columns) for term in terms)]).T


def select(
    classes: Classes,
    places: np.ndarray,
    given: list[Term],
    likely: list[Term],
    gives_up: Callable[[list[Term]], bool],
) -> tuple[list[Term], OrdinalFit] | None:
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
    every = [power(), *terms, *likely, *_candidates(places.shape[1])]
    columns, chosen, start = design(every[1:], places), list(range(len(terms) + 1)), None
    needed = [LITTLE_EVIDENCE if term in likely else EVIDENCE for term in every]
    products = Products(places, classes.weights) if places.shape[1] > 2 else None
    for number in range(ROUNDS):
        terms = [every[column] for column in chosen[1:]]
        if gives_up(terms):
            return None
        priors = np.array([term.prior for term in terms])
        fit = OrdinalFit(classes, np.ascontiguousarray(columns[:, chosen]), priors, start)
        if number == ROUNDS - 1:
            break
        residuals = fit.residuals()
        noise = np.sqrt(classes.squares @ residuals**2 / classes.weights.sum()) + 1e-12
        residuals = classes.weights[:, None] * residuals / noise
        if products and (found := products.promising(terms, residuals)):
            every, needed = every + found, needed + [products.evidence] * len(found)
            columns = np.hstack([columns, design(found, places)[:, 1:]])
        if not (more := _called_for(columns, classes.weights, residuals, chosen, np.array(needed))):
            break
        chosen, start = chosen + more, fit.coefficients
    return terms, fit


class Products:
    """Terms in several ν at once, such as a peak inside their box, found as in Friedman's MARS (1991).

    Each is a shape along one ν, times a shape along another, two slopes, or a term that is already chosen.

    Attributes:
        evidence: what one of so many needs.
    """

    def __init__(self, places: np.ndarray, weights: np.ndarray) -> None:
        axes = range(1, places.shape[1])
        peaks = [(centre, width) for width in PEAK_WIDTHS for centre in np.arange(-1, 1.01, width)]
        self._shapes = [power(axis) for axis in axes]
        self._shapes += [
            Term(partial(_peak, axis, *each), frozenset([axis])) for axis in axes for each in peaks
        ]
        self._places, self._weights = places, weights.astype(np.float32)[:, None]
        self._columns = self._of(self._shapes)
        self._pairs = [power(*pair) for pair in combinations(axes, 2)]
        self.evidence = np.sqrt(2 * np.log(len(self._shapes) ** 2 / 2) + PRODUCT_PENALTY)

    def promising(self, chosen: list[Term], residuals: np.ndarray) -> list[Term]:
        """Those with the strongest scores, each judged alone."""
        others = self._pairs + [term for term in chosen if 0 not in term.axes]
        parents, left = self._shapes + others, np.hstack([self._columns, self._of(others)])
        squares = sum(
            (left.T @ (each[:, None] * self._columns)) ** 2 for each in residuals.T.astype(np.float32)
        )
        squares /= (left**2).T @ (self._weights * self._columns**2) + FEWEST_UNDER * self._weights.mean()
        squares *= [[parent.axes.isdisjoint(shape.axes) for shape in self._shapes] for parent in parents]
        squares[np.tril_indices(len(self._shapes))] = 0
        best = np.argsort(squares, axis=None)[-SHORTLISTED:]
        # Part of a product is in the model already, which hides part of its evidence here.
        best = best[squares.flat[best] > self.evidence**2 / 3]
        pairs = [
            (parents[i], self._shapes[j]) for i, j in zip(*np.unravel_index(best, squares.shape), strict=True)
        ]
        return [Term(partial(_times, *pair), pair[0].axes | pair[1].axes) for pair in pairs]

    def _of(self, terms: list[Term]) -> np.ndarray:
        return design(terms, self._places)[:, 1:].astype(np.float32)


def _called_for(
    columns: np.ndarray, weights: np.ndarray, residuals: np.ndarray, chosen: list[int], needed: np.ndarray
) -> list[int]:
    """The columns with the strongest scores, each apart from what those before it explain."""
    sizes, scores, more = weights @ columns**2, columns.T @ residuals, list[int]()
    gram = (weights * columns.T[chosen]) @ columns
    while len(more) < MOST_IN_ROUND:
        known = chosen + more
        along = np.linalg.solve(gram[:, known] + 1e-6 * np.eye(len(known)), gram)
        left = sizes - np.sum(along * gram, axis=0)
        strength = np.linalg.norm(scores - along.T @ scores[known], axis=1) / np.sqrt(np.maximum(left, 1))
        strength[(strength < needed) | (left < 1e-4 * sizes)] = 0
        if not strength.any():
            break
        # A smooth term that does nearly as well is the likelier, and they are listed first.
        more.append(int(np.argmax(strength > 0.9 * strength.max())))
        gram = np.vstack([gram, (weights * columns[:, more[-1]]) @ columns])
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


def _peak(axis: int, centre: float, width: float, columns: np.ndarray) -> np.ndarray:
    # The cut keeps single precision clear of subnormal numbers, which are slow.
    return np.maximum(np.exp(-(((columns[axis] - centre) / width) ** 2) / 2) - 1e-3, 0)


def _times(first: Term, second: Term, columns: np.ndarray) -> np.ndarray:
    return first.at(columns) * second.at(columns)
