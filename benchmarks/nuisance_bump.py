"""A bump hunt whose background and mass scale are nuisance parameters, each with an auxiliary measurement.

There are 100 b background events, falling from 100 to 160, and 10 mu signal events at 125 (1 + s).
"""

import tempfile

import numpy as np
import torch
from scipy import special, stats
from torch import nn

import calibray
from calibray.inference.grids import grid_points

EDGES = np.r_[100, 106, np.arange(112, 139, 1.5), 145, 152, 160]
BINS, AUXILIARY_ERRORS = len(EDGES) - 1, np.array([0.1, 0.01])
PARAMETERS = [
    calibray.Parameter("mu", (0, 5)),
    calibray.Parameter("b", (0.7, 1.3), nuisance=True),
    calibray.Parameter("s", (-0.03, 0.03), nuisance=True),
]
LEVEL, TOYS = 0.95, 8000


def expected(points: np.ndarray) -> np.ndarray:
    mu, b, s = points.T[:, :, None]
    background = np.diff(stats.truncexpon.cdf(EDGES, 1.5, 100, 40))
    return 100 * b * background + 10 * mu * np.diff(special.ndtr((EDGES - 125 * (1 + s)) / 2))


def simulate(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.hstack([rng.poisson(expected(points)), rng.normal(points[:, 1:], AUXILIARY_ERRORS)])


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(BINS + 2, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        counts, b, s = x.split([BINS, 1, 1], 1)
        return self.layers(torch.cat([counts.sqrt() - 2, 5 * (b - 1), 50 * s], 1))


def grid(*steps: int) -> np.ndarray:
    return grid_points(
        [np.linspace(*each.bounds, count) for each, count in zip(PARAMETERS, steps, strict=True)]
    )


def profile_lengths(x: np.ndarray) -> np.ndarray:
    """Of the intervals with −2 ln λ ≤ 3.84, with every parameter within its bounds."""
    points, mu = grid(51, 21, 25), np.linspace(0, 5, 51)
    counts, lengths, fine = expected(points), [], np.linspace(0, 5, 2001)
    logs, totals = np.log(counts), counts.sum(axis=1)
    for row in x:
        likelihood = (
            logs @ row[:BINS] - totals - ((row[BINS:] - points[:, 1:]) ** 2) @ (0.5 / AUXILIARY_ERRORS**2)
        )
        profile = np.interp(fine, mu, likelihood.reshape(len(mu), -1).max(axis=1))
        lengths.append(5 * np.mean(2 * (profile.max() - profile) <= stats.chi2.ppf(LEVEL, 1)))
    return np.array(lengths)


def bump() -> None:
    problem = calibray.Problem(PARAMETERS, {"net": calibray.Module(Network, 64, components=2)}, simulate)
    training, rng = {"epochs": 6, "batch_size": 256, "workers": 1}, np.random.default_rng(100)
    with tempfile.TemporaryDirectory() as folder:
        run = calibray.run(problem, 120_000, f"{folder}/run", level=LEVEL, training=training)
        print(run.table.to_string())
        points = grid(11, 3, 3)
        spread, none = (
            simulate(each, rng)
            for each in (rng.uniform(points[0], points[-1], (1000, 3)), np.tile([0, 1, 0], (1000, 1)))
        )
        profiled = [profile_lengths(each).mean() for each in (spread, none)]
        for name, model in run.models.items():
            neyman, covered = model.calibration, []
            for point in points:
                sets = model.confidence_sets(simulate(np.tile(point, (TOYS, 1)), rng), LEVEL, insist=True)
                covered.append(np.mean(sets.contains(point[0])))
            lengths = [
                np.nanmean(model.confidence_sets(each, LEVEL, insist=True).length) for each in (spread, none)
            ]
            print(
                f"bump | {name} | {neyman.settings.rows:,} rows of T′ | lowest of {len(points)} points "
                f"{100 * min(covered):.1f} ± {100 * np.sqrt(LEVEL * (1 - LEVEL) / TOYS):.2f} at "
                f"{points[np.argmin(covered)].tolist()} | length over the profile likelihood's "
                f"{lengths[0] / profiled[0]:.3f}, and {lengths[1] / profiled[1]:.3f} with no signal"
            )
