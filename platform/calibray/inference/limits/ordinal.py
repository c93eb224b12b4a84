"""Cumulative probit regression (McCullagh, 1980): P(t ≥ cⱼ | x) = Φ(−ηⱼ), with ηⱼ = aⱼ + Σ x_f b_f(j).

Each threshold cⱼ has a free aⱼ, so the law may have any shape, and atoms. A term's effect b_f is a shift, a
stretch and a few bumps along the thresholds, so the bulk of the rows tells how the tail moves, unless the
tail's own rows say otherwise.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import special

# The prior deviations of a stretch and of a bump, as shares of a shift's; and the probits of the bumps.
STRETCH, BUMP, BUMPS, BUMP_WIDTH = 0.25, 0.1, np.arange(-2.5, 3), 0.8
# It stands for infinity at the ends of the outer classes.
FAR = 37.0
MOST_STEPS, CONVERGED = 30, 0.05


@dataclass(frozen=True)
class Classes:
    """Rows in the order of their class. Class j lies between the thresholds j and j + 1.

    Attributes:
        weights: of each row, and `squares`, the sum of the squared weights of those merged into it.
    """

    numbers: np.ndarray
    weights: np.ndarray
    squares: np.ndarray

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(*each) for each in pairwise(self.numbers.searchsorted(np.arange(self.numbers[-1] + 2)))]

    @cached_property
    def probits(self) -> np.ndarray:
        """Of the thresholds after the first, in all the rows together."""
        masses = np.bincount(self.numbers, self.weights)
        return special.ndtri(np.cumsum(masses)[:-1] / masses.sum())


class OrdinalFit:
    """The most probable coefficients, for a `design` whose first column is ones.

    Args:
        priors: the prior deviation of each later column's shift.
        start: the coefficients of a fit to the first columns.
    """

    def __init__(
        self, classes: Classes, design: np.ndarray, priors: np.ndarray, start: np.ndarray | None = None
    ) -> None:
        self.classes, self.design, probits = classes, design, classes.probits
        bumps = BUMP * np.exp(-(((probits[:, None] - BUMPS) / BUMP_WIDTH) ** 2) / 2)
        shapes = np.column_stack([np.ones(len(probits)), STRETCH * probits, bumps])
        free, effects = len(probits), len(priors) * shapes.shape[1]
        # From the coefficients to each column's effect at each threshold. The outer two are infinite.
        self._map = np.zeros((free + 2, design.shape[1], free + effects))
        self._map[1:-1, 0, :free] = np.eye(free)
        self._map[1:-1, 1:, free:] = np.kron(np.diag(priors), shapes[:, None, :])
        self._ridge = np.append(np.full(free, 1e-6), np.ones(effects))
        given = probits if start is None else start
        self.coefficients = np.append(given, np.zeros(free + effects - len(given)))
        self._maximise()

    def probits(self, design: np.ndarray) -> np.ndarray:
        """η, by row of a design and by threshold after the first."""
        return design @ (self._map[1:-1] @ self.coefficients).T

    def at(self, design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """η and its standard error."""
        inner = self._map[1:-1]
        variances = np.einsum("jgd,gd->gj", design @ (inner @ self._covariance @ inner.mT), design)
        return self.probits(design), np.sqrt(np.maximum(variances, 0))

    def residuals(self) -> np.ndarray:
        """Each row's score for a shift of its own law, and for a stretch."""
        low, high, at_low, at_high = self._state
        return np.column_stack([at_low + at_high, at_low * low + at_high * high])

    def _maximise(self) -> None:
        """Newton's method. The posterior is log-concave, and a step is halved until it gains."""
        height, self._state = self._evaluated(self.coefficients)
        weights = self.classes.weights
        for _ in range(MOST_STEPS):
            low, high, at_low, at_high = self._state
            pairs = [at_low * (at_low + low), at_low * at_high, at_high * (at_high + high)]
            self._curvature, slope = self._sums(weights * np.array(pairs), weights * self._state[2:])
            self._curvature += np.diag(self._ridge)
            slope -= self._ridge * self.coefficients
            step = np.linalg.solve(self._curvature, slope)
            if step @ slope < CONVERGED:
                return
            for share in 0.5 ** np.arange(20):
                higher, state = self._evaluated(self.coefficients + share * step)
                if higher > height:
                    height, self._state, self.coefficients = higher, state, self.coefficients + share * step
                    break
            else:
                return

    def _evaluated(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """The log posterior; and η at the ends of each row's class, with the slopes of its log chance."""
        effects, spans = self._map @ coefficients, self.classes.spans
        effects[[0, -1], 0] = -FAR, FAR
        ends = np.hstack([effects[j : j + 2] @ self.design[rows].T for j, rows in enumerate(spans)])
        # Far in the upper tail, only the complements differ in floating point.
        chances = np.abs(np.subtract(*special.ndtr(np.where(ends[0] > 0, -ends, ends))))
        if not np.all((ends[1] > ends[0]) & (chances > 0)):
            return -np.inf, ends
        slopes = np.exp(-(ends**2) / 2) / (np.sqrt(2 * np.pi) * chances) * [[-1], [1]]
        height = self.classes.weights @ np.log(chances) - self._ridge @ coefficients**2 / 2
        return float(height), np.vstack([ends, slopes])

    def _sums(self, pairs: np.ndarray, singles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sums over rows of second and first derivatives, from those by the two ends of the row's class."""
        size, design = self.design.shape[1], self.design
        factors = np.hstack([*(design * each[:, None] for each in pairs), singles.T])
        sums = np.array([design[rows].T @ factors[rows] for rows in self.classes.spans])
        low, mixed, high, first = np.split(sums, [size, 2 * size, 3 * size], axis=2)
        below, above = self._map[:-1], self._map[1:]
        second = np.tensordot(below, low @ below + mixed @ above, ((0, 1), (0, 1)))
        second += np.tensordot(above, mixed @ below + high @ above, ((0, 1), (0, 1)))
        return second, np.tensordot(first[..., 0], below) + np.tensordot(first[..., 1], above)

    @cached_property
    def _covariance(self) -> np.ndarray:
        """The sandwich estimate, which allows for the weights, plus what is left of the prior."""
        slopes = self._state[2:]
        products = self.classes.squares * np.array([slopes[0] ** 2, slopes[0] * slopes[1], slopes[1] ** 2])
        inverse = np.linalg.inv(self._curvature)
        return inverse @ (self._sums(products, slopes)[0] + np.diag(self._ridge)) @ inverse
