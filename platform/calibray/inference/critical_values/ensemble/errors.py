"""How far from the level the coverage of critical values for several parameters is likely to be."""

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.model import QuantileEnsemble, ascending, probit_of
from calibray.inference.critical_values.ensemble.networks import additive
from calibray.inference.critical_values.precision import Precision
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.space import Space

POINTS_INSIDE, POINTS_ON_FACES, MOST_CORNERS = 192, 40, 32
RISK = 0.05
# Equally likely values of a standard normal number.
NORMAL = special.ndtri((np.arange(200) + 0.5) / 200)


def ensemble_precision(
    ensemble: QuantileEnsemble, critical: CriticalSurface, space: Space, level: float
) -> Precision:
    """The coverage of `critical` under the ensemble's law, as that law moves by its standard error.

    The members are a half-sample bootstrap of T′. The result counts the margin, which is an error too.
    """
    theta = _points(space)
    estimate, probits = ensemble.estimate(theta), ensemble.probits
    law, values = ascending(estimate.mean, probits), ensemble.stabiliser.apply(critical.at(theta))
    error = np.abs(ensemble.weights(level)) @ estimate.error

    def off_by(errors: np.ndarray) -> np.ndarray:
        positions = [probit_of(values + each * error, law, probits) for each in errors]
        return np.interp(positions, ensemble.residuals, ensemble.levels) - level

    likely = off_by(NORMAL)
    standard_error = np.sqrt(np.mean(likely**2, axis=0))
    # The margin for ties and for structure that is too fine for the networks does not shrink with rows.
    margin, excess = ensemble.margin, likely.mean(axis=0)
    ties = np.exp(additive(ensemble.axes, margin.terms, theta)[:, 1])
    rough = ties + np.interp(estimate.mean.mean(axis=0), *margin.misfit)
    lasting = np.abs(ensemble.weights(level)) @ np.sqrt(margin.growth[:, None] * rough) / error
    members = len(ensemble.networks.output)
    extremes = off_by(special.stdtrit(members - 1, RISK / (2 * len(theta))) * np.array([-1, 1]))
    return Precision(
        level=level,
        rows=ensemble.rows,
        resamples=members,
        theta=theta.tolist(),
        standard_error=standard_error.tolist(),
        band=np.abs(extremes).max(axis=0).tolist(),
        typical_error=float(np.median(standard_error)),
        excess=excess.tolist(),
        lasting=(lasting * excess.clip(0)).tolist(),
        parameters=list(space.parameters),
    )


def _points(space: Space) -> np.ndarray:
    """Points spread over the space, on each of its faces, and in its corners."""
    rng, size = np.random.default_rng(0), len(space)
    inside, faces = np.split(space.draw(POINTS_INSIDE + POINTS_ON_FACES, rng), [POINTS_INSIDE])
    axis, bound = np.divmod(np.arange(len(faces)) % (2 * size), 2)
    faces[np.arange(len(faces)), axis] = space.bounds[axis, bound]
    numbers = np.linspace(0, 2**size - 1, min(2**size, MOST_CORNERS)).astype(int)
    corners = space.bounds[np.arange(size), numbers[:, None] >> np.arange(size) & 1]
    return np.vstack([inside, faces, corners])
