"""A user's problem. The tests copy this folder to where no node sees it."""

import os
import signal
import time

from sklearn.linear_model import LinearRegression
from torch import nn

import calibray

FATAL_BATCH = 37


def simulate(theta, rng):
    from noise import smear

    # A careless user's debugging.
    print(
        calibray.__file__,
        {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "RAY_AUTH"))},
    )
    return smear(theta, rng)


class Summary(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(4, 16), nn.SiLU())

    def forward(self, draws):
        if self.training and len(draws) == FATAL_BATCH:
            # This is what the system does to a process that runs out of memory.
            os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(draws)


problem = calibray.Problem(
    parameters=[calibray.Parameter("shift", (-5.0, 5.0))],
    simulate=simulate,
    models={"trees": calibray.BoostedTrees(), "neural": calibray.Module(Summary, features=16)},
)


def simulate_slowly(theta, rng):
    """A shard lasts long enough for a test to find its worker."""
    time.sleep(len(theta) == 100)
    return rng.normal(theta)


slow = calibray.Problem(problem.parameters, {"trees": calibray.BoostedTrees()}, simulate_slowly)


class Waiting(LinearRegression):
    def fit(self, X, y):
        time.sleep(900 * (len(X) > 600 and "SLURM_RESTART_COUNT" not in os.environ))
        return super().fit(X, y)


waiting = calibray.Problem(problem.parameters, {"line": calibray.Estimator(Waiting())}, simulate)
