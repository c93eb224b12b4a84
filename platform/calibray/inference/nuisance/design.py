"""How well T′ fixes the coverage at the worst ν, and where in (θ, ν) more rows would help."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from calibray.inference.critical_values.design import Plan, first_theta
from calibray.inference.critical_values.precision import Precision
from calibray.inference.nuisance.law import NuisanceLaw
from calibray.inference.nuisance.search import worst_nu
from calibray.inference.nuisance.space import JointSpace

# This share of a plan's rows is at the worst ν, of so many laws that T′ allows (Thompson, 1933).
AT_WORST, LAWS = 0.5, 4


def with_error_of(law: NuisanceLaw, precision: Precision) -> Precision:
    """From the precision of rows that were carried to the worst ν, which takes the law for granted."""
    theta, level, weights = np.array(precision.theta), precision.level, law.weights(precision.level)
    points = np.hstack([theta, worst_nu(law, theta, level)])
    fitted, error = law.estimate(points)
    shifts = (
        weights @ [error, law.upper(points) - fitted] / (weights @ np.gradient(fitted, law.probits, axis=0))
    )
    noise = level - special.ndtr(special.ndtri(level) - shifts[0])
    margin, before = special.ndtr(special.ndtri(level) + shifts[1]) - level, np.array(precision.excess)
    errors = np.sqrt(np.square(precision.standard_error) - before**2 + (before + margin) ** 2 + noise**2)
    band = np.hypot(precision.band, 3 * noise) + margin
    found = {
        "standard_error": errors,
        "excess": before + margin,
        "band": band.clip(max=max(level, 1 - level)),
    }
    update = {name: each.tolist() for name, each in found.items()}
    return precision.model_copy(update=update | {"typical_error": float(np.median(errors))})


@dataclass(frozen=True)
class JointPlan:
    """A `Plan` for θ, whose rows get nuisance parameters too."""

    of_theta: Plan
    space: JointSpace
    law: NuisanceLaw | None

    @property
    def precision(self) -> Precision:
        return self.of_theta.precision

    @property
    def worst_error(self) -> float:
        return self.of_theta.worst_error

    def rows_for(self, error: float) -> int:
        return self.of_theta.rows_for(error)

    def explanation(self, error: float) -> str:
        return self.of_theta.explanation(error)

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """(θ, ν) for so many more rows, shaped `(rows, p + k)`."""
        points, theta = first_theta(self.space.strict, rows, rng), self.of_theta.draw(rows, rng)
        points[:, : theta.shape[1]] = theta
        if law := self.law:
            columns = theta.shape[1] + np.flatnonzero(law.is_kept)
            for chosen in filter(len, np.array_split(rng.permutation(rows)[: int(AT_WORST * rows)], LAWS)):
                likely = replace(law, coefficients=law.coefficients + rng.choice(law.errors))
                worst = worst_nu(likely, theta[chosen], self.precision.level)
                points[np.ix_(chosen, columns)] = worst[:, law.is_kept]
        return self.space.completed(points, rng)
