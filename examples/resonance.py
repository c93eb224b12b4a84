"""The mass and width of a resonance from 20 events, with a neural posterior whose prior is far from uniform.

calibray run examples/resonance.yaml
"""

import numpy as np
import torch
from torch import nn

import calibray

EVENTS = 20
MASS, WIDTH = (89.0, 93.0), (1.5, 4.5)


def simulate(theta, rng):
    """For each row of θ, the masses of 20 events from a Breit-Wigner line shape."""
    mass, width = theta[:, :1], theta[:, 1:]
    return mass + width / 2 * rng.standard_cauchy((len(theta), EVENTS))


def prior(rows, rng):
    """Belief in a light, narrow resonance. Credible regions inherit it; confidence sets must not."""
    unit = rng.beta(1.2, 3.5, (rows, 2))
    return np.column_stack([np.interp(unit[:, 0], (0, 1), MASS), np.interp(unit[:, 1], (0, 1), WIDTH)])


class Summary(nn.Module):
    """The events' order means nothing, so they are sorted, and then measured from their median."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(EVENTS + 1, 96), nn.SiLU(), nn.Linear(96, 96), nn.SiLU())

    def forward(self, masses):
        ordered = masses.sort(1).values
        median = ordered[:, EVENTS // 2 - 1 : EVENTS // 2 + 1].mean(1, keepdim=True)
        return self.layers(torch.cat([median - 91, torch.asinh(ordered - median)], 1))


problem = calibray.Problem(
    parameters=[calibray.Parameter("mass", MASS, "GeV"), calibray.Parameter("width", WIDTH, "GeV")],
    simulate=simulate,
    prior=prior,
    models={"neural": calibray.Module(Summary, features=96, components=3)},
)
