"""The worked example's coverage on 5 × 5 grids: at the middles of 25 equal boxes, and from bound to bound.

    calibray run examples/resonance.yaml
    python -m benchmarks.two_parameters runs/resonance

A credible region holds θ when the posterior's mass above the density at θ is at most the level.
"""

import sys
from itertools import product

import numpy as np
import torch
from examples.resonance import MASS, WIDTH, simulate

from calibray.inference.neyman import Neyman
from calibray.pipeline.saved.prediction import read_model
from calibray.storage.columns import to_column
from calibray.storage.locations import Location

LEVEL, ROWS, CREDIBLE_ROWS, DRAWS = 0.683, 20_000, 1_000, 100


def credible(statistic, posterior, theta, rng):
    """Whether each row's highest-density region holds θ, from draws of its mixture."""
    parts = posterior.reshape(len(posterior), -1, 7)
    means, whiteners = parts[..., :2], parts[..., 2:6].reshape(len(parts), -1, 2, 2)
    weights = 2 * np.pi * np.exp(parts[..., 6]) / np.linalg.det(whiteners)
    at_truth, above, rows = statistic(posterior, theta), 0, np.arange(len(parts))
    for _ in range(DRAWS):
        chosen = (rng.random((len(parts), 1)) > weights.cumsum(1)[:, :-1]).sum(1)
        noise = np.linalg.solve(whiteners[rows, chosen], rng.normal(size=(len(parts), 2, 1)))[..., 0]
        above += statistic(posterior, means[rows, chosen] + noise) < at_truth
    return above / DRAWS <= LEVEL


def measure(model, calibrations, fractions, rng):
    coverage = {name: [] for name in (*calibrations, "credible regions")}
    for point in product(*(np.interp(fractions, (0, 1), bounds) for bounds in (MASS, WIDTH))):
        theta = np.tile(point, (ROWS, 1))
        predictions = model.predictor.predict(to_column(simulate(theta, rng)))
        for name, neyman in calibrations.items():
            sets = neyman.confidence_sets(predictions.data_for(neyman.statistic), LEVEL)
            coverage[name].append(sets.contains(theta).mean())
        few = predictions.posterior[:CREDIBLE_ROWS], theta[:CREDIBLE_ROWS]
        coverage["credible regions"].append(credible(model.calibration.statistic, *few, rng).mean())
    for name, values in coverage.items():
        grid = 100 * np.reshape(values, (5, 5))
        print(f"{name}: {grid.min():.1f}% to {grid.max():.1f}%; mass down, width across\n{grid.round(1)}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    model = read_model(Location.of(sys.argv[1]) / "models/neural-posterior", "examples.resonance:problem")
    calibrations = {"WALDO": Neyman.load(f"{sys.argv[1]}/models/neural"), "posterior": model.calibration}
    for label, fractions in (("middles", np.linspace(0.1, 0.9, 5)), ("bound to bound", np.linspace(0, 1, 5))):
        print(f"--- {label}")
        measure(model, calibrations, fractions, np.random.default_rng(20))
