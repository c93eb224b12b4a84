"""The bias that ν causes, from the statistic as an `Unfolded` vector.

A statistic folds the two signs of a bias together, so biases that add up do not add up in it. Rows seldom
come near the corner in which they all agree. They do add up in the vector, which carries a fit that far.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calibray.inference.nuisance import terms
from calibray.inference.nuisance.growth import Axes, grow, started
from calibray.inference.nuisance.indices import Index
from calibray.inference.nuisance.regression import DRAWS, Regression

# The centre of a component is the mean of its quantiles at these probits.
CENTRAL = np.linspace(-1.1, 1.1, 5)
# The fold shows within this many times the noise. The terms for it have this much freedom.
FOLD, UNBOUND = 3.5, 10_000


@dataclass(frozen=True)
class Bias:
    """The `size` of the vector's centre at each (θ, ν), and the typical `noise` about that centre."""

    size: Index
    noise: float

    @staticmethod
    def of(axes: Axes, components: np.ndarray, rng: np.random.Generator) -> Bias | None:
        """None if no ν acts on the vector's `components`."""
        centres, noises, is_moved = [], [], False
        for component in components:
            fit = started(axes, component, CENTRAL, watched=1)
            is_moved |= grow(axes, fit, [terms.PARABOLA])
            noises.append(
                np.median((fit.coefficients[-1] - fit.coefficients[0]) @ fit.values) / np.ptp(CENTRAL)
            )
            drawn = np.concatenate([fit.coefficients[None], fit.errors(rng)]).mean(axis=1)
            centres.append(dict(zip(fit.terms, drawn.T, strict=True)))
        if not is_moved:
            return None
        summed, absent = (
            list(dict.fromkeys(each for centre in centres for each in centre)),
            np.zeros(DRAWS + 1),
        )
        drawn = np.transpose([[centre.get(each, absent) for each in summed] for centre in centres], (2, 0, 1))
        return Bias(Index(np.array(summed), drawn[0], drawn[1:].reshape(-1, len(summed))), max(noises))

    def quantiles(self, axes: Axes, response: np.ndarray, probits: np.ndarray) -> Regression:
        """Of the statistic itself. Each rises as a large bias does, unless the rows show otherwise."""
        top = float(self.size.at(axes.reach, raised=1).max()) or 1.0
        axis = axes.add(self.size.over(top))
        fit = started(axes, response - top * axes.unit[:, axis], probits)
        free, shrunk = terms.of_bias(axes.size, axis, FOLD * self.noise / top)
        fit.add(free, UNBOUND)
        fit.add(shrunk)
        grow(axes, fit, terms.UPPER_BENDS)
        # The line runs from −1 to 1, and the first term is the constant.
        fit.coefficients[:, [0, fit.terms.index(terms.term((axis, terms.LINE)))]] += top / 2
        return fit
