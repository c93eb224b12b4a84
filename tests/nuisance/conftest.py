from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize, special

from calibray import Normal, Parameter, Waldo
from calibray.inference.nuisance.space import JointSpace


@dataclass(frozen=True)
class Detector:
    """A prediction is N(θ + tilt + 5 (gain − 1), 0.8²), and `idle` and `spare` do nothing."""

    space = JointSpace.of(
        [
            Parameter("energy", (0, 100), "GeV"),
            Parameter("gain", constraint=Normal(1, 0.12)),
            Parameter("tilt", (-0.5, 1), nuisance=True, nominal=0),
            Parameter("idle", (1, 100), nuisance=True, scale="log"),
            Parameter("spare", constraint=Normal(0, 1)),
        ]
    )

    def predict(self, points, rng):
        theta, gain, tilt = points.T[:3]
        return rng.normal(theta + tilt + 5 * (gain - 1), 0.8), np.ones(len(theta))

    def simulate(self, rows, seed):
        """θ, the mean and the variance; and ν."""
        rng = np.random.default_rng(seed)
        points = self.space.first_points(rows, rng)
        return (points[:, 0], *self.predict(points, rng)), points[:, 1:]

    @staticmethod
    def coverage(critical, bias=1.0, spread=1.0):
        """By default at the worst tilt, and on average over the gain."""
        return special.ndtr((critical - bias) / spread) - special.ndtr((-critical - bias) / spread)

    def exact(self, level, bias=1.0, spread=1.0):
        return optimize.brentq(lambda critical: self.coverage(critical, bias, spread) - level, 0, 20)


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def waldo(detector):
    rows, nu = detector.simulate(30_000, 0)
    space = detector.space
    return Waldo.calibrate(*rows, space.interest.parameters, nuisance=nu, nuisance_bounds=space.nuisance)
