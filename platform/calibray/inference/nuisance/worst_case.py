"""Every row of T′, made to look as if it had been simulated at the worst ν.

Sets cover at every ν if C(θ) is the largest of C(θ, ν). A row's statistic is at some quantile of its own law,
F(· | θ, ν), and is carried to the same quantile of the worst law:

    τ′ = max over ν′ of F⁻¹(F(τ | θ, ν) | θ, ν′).

The law of τ′ is the same at every ν, and its quantiles are C(θ). So the ordinary estimators find those from
all the rows, and follow whatever is sharp in θ. What they store is an ordinary calibration.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from calibray.inference.nuisance.law import NuisanceLaw
from calibray.inference.nuisance.search import worst_nu
from calibray.inference.sample import Sample
from calibray.inference.statistics.protocol import Statistic, evaluate

SEARCHED_LEVELS, NODES = (0.3, 0.683, 0.95, 0.997), 193


@dataclass(frozen=True)
class Carried:
    """The statistic τ′. Its data are the numbers of rows of T′.

    Attributes:
        own: by row and probit, the quantiles of the row's own law, and `rises`, how far the worst are above.
    """

    statistic: Statistic
    data: np.ndarray
    own: np.ndarray
    rises: np.ndarray

    def __call__(self, numbers: np.ndarray, theta: np.ndarray, /) -> np.ndarray:
        rows = numbers.astype(int)
        values = evaluate(self.statistic, self.data[rows], theta[:, None] if theta.ndim == 1 else theta)
        return _raised(values, rows, self.own, self.rises)


def carried_to_worst(statistic: Statistic, sample: Sample, law: NuisanceLaw) -> tuple[Statistic, Sample]:
    own = law.fitted(sample.points)
    own, worst = map(law.stabiliser.undo, (own, np.maximum(_highest(law, sample), own)))
    carried = Carried(statistic, sample.data, own.T.copy(), (worst - own).T.copy())
    return carried, replace(sample, data=np.arange(len(sample), dtype=float))


def _highest(law: NuisanceLaw, sample: Sample) -> np.ndarray:
    """By probit and row, the largest quantile over ν, with its margin."""
    space, theta = sample.space.interest, sample.theta
    if len(space) == 1:
        theta = np.unique(space.nearest(space.from_unit(np.linspace(0, 1, NODES)[:, None])), axis=0)
    found = [law.upper(np.hstack([theta, worst_nu(law, theta, level)])) for level in SEARCHED_LEVELS]
    highest = np.max(found, axis=0)
    if len(space) > 1:
        return highest
    return np.array([np.interp(sample.theta[:, 0], theta[:, 0], each) for each in highest])


@njit(cache=True, error_model="numpy")
def _raised(values: np.ndarray, rows: np.ndarray, own: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """Each value plus its rise, which is linear between its row's quantiles and level beyond them."""
    raised = np.empty(len(values))
    for i, row in enumerate(rows):
        knots, cell = own[row], 0
        while cell < len(knots) - 2 and values[i] > knots[cell + 1]:
            cell += 1
        low, high = knots[cell], knots[cell + 1]
        along = 1.0 if values[i] >= high else 0.0 if values[i] <= low else (values[i] - low) / (high - low)
        raised[i] = values[i] + rises[row, cell] + along * (rises[row, cell + 1] - rises[row, cell])
    return raised
