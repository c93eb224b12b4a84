"""An unbinned bump hunt: the strength of a signal near 125 GeV, with the background and mass scale uncertain.

python examples/bump.py
"""

import numpy as np
import torch
from torch import nn

import calibray

LOW, HIGH, DECAY = 100.0, 160.0, 40.0
BACKGROUND, SIGNAL, MASS, RESOLUTION = 100, 10, 125.0, 2.0
KERNELS = 12


def simulate(theta, rng):
    """For each row, the masses of its events: 100 b of a falling background, and 10 μ at 125 (1 + s) GeV."""
    mu, b, s = theta.T
    counts = rng.poisson(BACKGROUND * b + SIGNAL * mu)
    mu, b, s = np.repeat(theta, counts, axis=0).T
    is_signal = rng.random(len(mu)) < SIGNAL * mu / (SIGNAL * mu + BACKGROUND * b)
    masses = LOW - DECAY * np.log1p(rng.random(len(mu)) * np.expm1((LOW - HIGH) / DECAY))
    masses[is_signal] = rng.normal(MASS * (1 + s[is_signal]), RESOLUTION)
    return calibray.EventLists(masses, counts)


def prior(rows, rng):
    """b and s are trained past their bounds. A network that knew those would be biased on them."""
    return rng.uniform([0, 0.55, -0.045], [3, 1.45, 0.045], (rows, 3))


class Kernels(nn.Module):
    """How near an event is to each of some masses. They start where the signal may be, and are learnt."""

    def __init__(self):
        super().__init__()
        self.places = nn.Parameter(torch.linspace(-4.5, 4.5, KERNELS))

    def forward(self, masses):
        return torch.exp(-0.5 * ((masses - MASS) / RESOLUTION - self.places) ** 2)


problem = calibray.Problem(
    parameters=[
        calibray.Parameter("mu", (0, 3)),
        calibray.Parameter("b", (0.7, 1.3), nuisance=True),
        calibray.Parameter("s", (-0.03, 0.03), nuisance=True),
    ],
    models={"net": calibray.SetModule(Kernels, features=KERNELS, components=2, context=2)},
    simulate=simulate,
    prior=prior,
    columns=["mass"],
    auxiliary={"b": 0.1, "s": 0.01},
)

SETTINGS = {
    "rows": 730_000,
    "level": 0.95,
    "split": {"train": 400_000, "calibration": 300_000, "test": 30_000},
    "training": {"epochs": 5, "batch_size": 1024, "optimiser": "muon", "learning_rate": 0.01},
    "calibration": {"rounds": 1},
}

if __name__ == "__main__":
    run = calibray.run(problem, out="runs/bump", **SETTINGS)
    masses = simulate(np.array([[0.0, 1.0, 0.0]]), np.random.default_rng(1))[0]
    observed = calibray.EventLists.of([masses], context=[[1.04, -0.002]])
    limits, found = run.models["net"].limits(observed), run.models["net"].significance(observed)
    print(run)
    print(f"At 95%, mu < {limits.observed[0]:.2f}; expected, from −2σ to +2σ: {limits.expected.round(2)}")
    print(f"The excess has a significance of {found.sigma[0]:.1f}σ")
