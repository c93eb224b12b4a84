"""Composite quantile regression (Zou and Yuan, 2008) with a sparse prior, by Fisher scoring.

A quantile q at the level α = Φ(z), where q rises with z at the slope s, has the working residual
s (α − 1[y ≤ q]) / φ(z). Those of one row are correlated as a Brownian bridge is. They are combined into
independent *directions*, a location, a scale and changes of shape, and each is a linear regression.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from calibray.inference.nuisance.terms import Term, values_of

# The indicator is smoothed over this many spreads, and slopes are within these factors of the typical ones.
SMOOTHING, SLOPES = 0.08, (0.15, 20)
# A coefficient's prior is Cauchy's. Its scale squared is this share of the variance that the coefficient
# would have by itself, by direction, times the term's freedom.
PRIOR_SHARES, FREE = np.array([1.5, 0.7, 0.2, 0.2, 0.05, 0.005, 0.005]), 30
# The other terms' scales share a factor, which is estimated within these limits (MacKay, 1992). A small T′
# could miss large effects, so the factor is also at least this many over the rows, up to the middle limit.
WIDTHS, PRIOR_ROWS = (0.05, 0.5, 8), 10_000
# A fit has converged once its step, in all directions together, has a χ² below this.
CONVERGED, LAST_STEPS, DRAWS = 1.0, 10, 32
PRIOR_STEPS, HALVINGS, ROWS_AT_ONCE = 24, 6, 8192


class Regression:
    """The quantiles of `response` at `probits`, as sums of terms in `unit`. The first terms are free.

    The `residuals` and the `pulls` are of the first `watched` directions, or of all.

    Attributes:
        coefficients: by probit and term.
        means: after a `step`, the coefficients by direction and term.
        residuals: after a `step`, by direction and row, each with the variance 1 / `weights`.
        covariances: after a `step`, of the coefficients in each direction.
    """

    def __init__(
        self,
        unit: np.ndarray,
        response: np.ndarray,
        probits: np.ndarray,
        first: list[Term],
        watched: int | None,
    ) -> None:
        self.unit, self.response, self.probits = unit, np.asarray(response, np.float32), probits
        self.terms: list[Term] = []
        self._watched = watched
        self.values, self._freedom = np.empty((0, len(unit)), np.float32), np.empty(0)
        self.coefficients, self._expected = np.empty((2, len(probits), 0))
        self.add(first, FREE)
        self.coefficients = self._least_squares()

    def start_again(self) -> None:
        """If that is better, as it is once new terms explain many times the noise."""
        starts = self.coefficients, self._least_squares()
        self.coefficients = min(
            starts, key=lambda each: self._loss(np.asarray(each, np.float32) @ self.values)
        )

    def add(self, terms: list[Term], freedom: float = 1) -> None:
        if new := [each for each in dict.fromkeys(terms) if each not in self.terms]:
            self.terms += new
            self._unsettled, self._pace = np.inf, 1.0
            self.values = np.vstack([self.values, values_of(np.array(new), self.unit)])
            self._freedom = np.append(self._freedom, [freedom] * len(new))
            both = np.array([self.coefficients, self._expected])
            self.coefficients, self._expected = np.pad(both, [(0, 0), (0, 0), (0, len(new))])

    def allow(self, terms: list[Term], size: float, expected: ArrayLike = ()) -> None:
        """Terms that may well be this `size` off what is `expected`, in the first directions."""
        self.add(terms)
        chosen = [self.terms.index(each) for each in terms]
        self._freedom[chosen] = size**2 * (self.values[chosen] ** 2 @ self.weights + 10) / PRIOR_SHARES[0]
        self._expected[: np.size(expected), chosen] = np.reshape(expected, (-1, 1))

    def step(self) -> float:
        """The result is how far the quantiles have moved."""
        quantiles = np.asarray(self.coefficients, np.float32) @ self.values
        base = np.maximum.accumulate(quantiles.mean(axis=1) - self.probits / 10) + self.probits / 10
        working = self._linearised(quantiles, base)
        self.means = self._posterior(working)
        self.residuals = (working - np.asarray(self.means, np.float32) @ self.values)[: self._watched]
        change = self._directions.T @ self.means - self.coefficients
        change[:, 0] += base
        whitened = np.asarray(np.linalg.solve(self._directions.T, change), np.float32) @ self.values
        last, self._unsettled = self._unsettled, float(np.sum(whitened**2 @ self.weights))
        # Where the spread is far under the typical one, whole steps swing to and fro.
        self._pace /= 2 if self._unsettled > last else 1
        change *= self._pace
        moved, before = np.asarray(change, np.float32) @ self.values, self._loss(quantiles)
        # Far from the answer, a step can overshoot. Near it, the prior may raise the loss a little.
        allowed = before + len(self.terms) * len(self.probits) / len(self.response)
        share = next((2.0**-k for k in range(HALVINGS) if self._loss(quantiles + moved / 2**k) <= allowed), 0)
        self.coefficients += share * change
        return float(moved[2].std())

    def converge(self) -> None:
        """Quantiles in the tails, and where rows are few, take more steps than the rest."""
        for _ in range(LAST_STEPS):
            if self._unsettled < CONVERGED or self._pace < 1 / 4:
                break
            self.step()

    @property
    def pulls(self) -> np.ndarray:
        """By term, its effect on the location or on the scale in standard errors."""
        variances = np.diagonal(self.covariances[:2], axis1=1, axis2=2)
        return np.max((np.abs(self.means[:2]) / np.sqrt(variances))[: self._watched], axis=0)

    def errors(self, rng: np.random.Generator) -> np.ndarray:
        """Draws of the coefficients' errors, by draw, probit and term."""
        variances, axes = np.linalg.eigh(self.covariances)
        draws = rng.normal(size=(DRAWS, *variances.shape)) * np.sqrt(np.maximum(variances, 0))
        return self._directions.T @ np.matvec(axes, draws)

    def _least_squares(self) -> np.ndarray:
        """Steps are bounded, so this gives the start. The first term is the constant."""
        clipped, probits = self.response.clip(*np.quantile(self.response, [0.002, 0.998])), self.probits
        gram = np.asarray(self.values @ self.values.T, np.float64)
        start = np.tile(np.linalg.lstsq(gram, self.values @ clipped, 1e-6)[0], (len(probits), 1))
        spread = np.quantile(self.response - start[0] @ self.values, special.ndtr(probits))
        start[:, 0] += np.maximum.accumulate(spread - probits / 10) + probits / 10
        return start

    def _linearised(self, quantiles: np.ndarray, base: np.ndarray) -> np.ndarray:
        """By direction and row, the working response, as a departure from the quantiles `base`."""
        probits = self.probits
        levels, density, typical = special.ndtr(probits), stats.norm.pdf(probits), np.gradient(base, probits)
        stretches = np.clip(np.gradient(quantiles, probits, axis=0) / typical[:, None], *SLOPES)
        slopes = stretches * typical[:, None]
        below = special.expit((quantiles - self.response) / (SMOOTHING * slopes))
        working = quantiles - base[:, None] + slopes * (levels[:, None] - below) / density[:, None]
        bridge = np.minimum.outer(levels, levels) - np.outer(levels, levels)
        root = np.linalg.cholesky(bridge * np.outer(typical / density, typical / density))
        shapes = [probits**0, base, np.maximum(probits - 1.1, 0), probits == probits[0], probits > 2.5]
        first = np.linalg.solve(root, np.transpose([each for each in shapes if each.any()]))
        basis = np.linalg.qr(first, "complete")[0]
        self._directions = (root @ basis).T
        self.weights = np.asarray(1 / np.maximum(np.mean(stretches[:5] ** 2, axis=0), 0.15), np.float32)
        return np.asarray(np.linalg.solve(root.T, basis).T @ working, np.float32)

    def _posterior(self, working: np.ndarray) -> np.ndarray:
        """The coefficients by direction and term, by variational Bayes."""
        gram, sums = np.zeros((len(self.terms),) * 2), np.zeros((len(working), len(self.terms)))
        for start in range(0, len(self.response), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            roots = np.sqrt(self.weights[rows], dtype=float)
            scaled = self.values[:, rows] * roots
            gram += scaled @ scaled.T
            sums += (working[:, rows] * roots) @ scaled.T
        sums -= self._expected @ gram
        scales = PRIOR_SHARES[: len(sums), None] * self._freedom / (np.diag(gram) + 10)
        variances, is_shrunk = 1000 * scales, self._freedom < FREE
        least, width = min(PRIOR_ROWS / len(self.response), WIDTHS[1]), np.ones((len(sums), 1))
        for step in range(PRIOR_STEPS):
            self.covariances = np.linalg.inv(gram + np.eye(len(gram)) / variances[:, None])
            means, errors = np.matvec(self.covariances, sums), np.diagonal(self.covariances, axis1=1, axis2=2)
            if step >= PRIOR_STEPS // 3 and is_shrunk.any():
                found, expected = (
                    (each @ is_shrunk)[:, None] for each in (means**2 / variances, 1 - errors / variances)
                )
                width = np.clip(
                    width * ((found + 1) / (expected + 1)) ** 1.5, max(least, WIDTHS[0]), WIDTHS[2]
                )
            variances = (scales * np.where(is_shrunk, width, 1) + means**2 + errors) / 2
        return self._expected + means

    def _loss(self, quantiles: np.ndarray) -> float:
        """The mean pinball loss, on a scale on which each level counts as a log likelihood does."""
        above, levels = self.response - quantiles, special.ndtr(self.probits)
        losses = levels * above.mean(axis=1, dtype=float) - np.minimum(above, 0).mean(axis=1, dtype=float)
        return float(losses @ (stats.norm.pdf(self.probits) / (levels * (1 - levels))))
