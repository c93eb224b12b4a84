"""Two parameters and a prior far from uniform: coverage of credible regions and of both statistics.

    python benchmarks/calibration_posterior.py [ROWS] [SEEDS]

Three observations are drawn from a correlated Gaussian around θ in [−5, 5]². The prior is two narrow
Gaussians, so the posterior is an exact mixture. T′ is uniform. Each true value gets 20,000 trials (±0.33).
"""

import sys
import time

import numpy as np
from scipy import stats

from calibray import MixtureDensity, Neyman, Waldo, moments_of_mixture
from calibray.inference.grids import grid_points

BOUNDS, LEVEL, TRIALS = [(-5, 5), (-5, 5)], 0.683, 20_000
# The covariance of the mean of the three observations, which is sufficient.
NOISE = np.array([[3.0, 1.2], [1.2, 3.0]]) / 3
PRIOR_WEIGHTS, PRIOR_MEANS, PRIOR_SPREAD = (
    np.array([0.8, 0.2]),
    np.array([[-2.0, -1.0], [2.0, 2.0]]),
    np.eye(2),
)
POSTERIOR_SPREAD = np.linalg.inv(np.linalg.inv(NOISE) + np.linalg.inv(PRIOR_SPREAD))


def posterior(theta: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights, means and covariances for data simulated at each θ."""
    offsets = (theta + rng.multivariate_normal([0, 0], NOISE, len(theta)))[:, None] - PRIOR_MEANS
    weights = PRIOR_WEIGHTS * stats.multivariate_normal(cov=NOISE + PRIOR_SPREAD).pdf(offsets)
    means = PRIOR_MEANS + offsets @ np.linalg.solve(NOISE + PRIOR_SPREAD, PRIOR_SPREAD)
    covariances = np.broadcast_to(POSTERIOR_SPREAD, (len(theta), 2, 2, 2))
    return weights / weights.sum(axis=1, keepdims=True), means, covariances


def credible_coverage(
    truth: np.ndarray, rng: np.random.Generator, trials: int = 1000, draws: int = 300
) -> float:
    """θ is in the highest-density region when less than the level's share of draws are denser."""
    weights, means, covariances = posterior(np.tile(truth, (trials, 1)), rng)
    data = MixtureDensity.pack(weights, means, covariances)
    second = (rng.random((trials, draws)) < weights[:, 1:]).astype(int)
    drawn = means[np.arange(trials)[:, None], second] + rng.multivariate_normal(
        [0, 0], POSTERIOR_SPREAD, second.shape
    )
    at_draws = MixtureDensity()(data.repeat(draws, axis=0), drawn.reshape(-1, 2)).reshape(trials, draws)
    at_truth = MixtureDensity()(data, np.tile(truth, (trials, 1)))
    return np.mean(np.mean(at_draws < at_truth[:, None], axis=1) < LEVEL)


def report(name: str, coverage: np.ndarray) -> None:
    errors = 100 * np.abs(np.array(coverage) - LEVEL)
    print(
        f"  {name}: {np.min(coverage):.1%} to {np.max(coverage):.1%}, mean error {errors.mean():.2f}",
        flush=True,
    )


def main(rows: int, seeds: int) -> None:
    grids = {f"5 × 5 grid to ±{edge}": grid_points([np.linspace(-edge, edge, 5)] * 2) for edge in (4, 5)}
    rng = np.random.default_rng(0)
    for name, grid in grids.items():
        report(f"credible regions, {name}", [credible_coverage(truth, rng) for truth in grid])
    for seed in range(seeds):
        rng = np.random.default_rng(1000 + seed)
        theta = rng.uniform(-5, 5, (rows, 2))
        mixtures = posterior(theta, rng)
        start = time.process_time()
        waldo = Waldo.calibrate(theta, *moments_of_mixture(*mixtures), BOUNDS)
        middle = time.process_time()
        density = Neyman.calibrate(MixtureDensity(), theta, MixtureDensity.pack(*mixtures), BOUNDS)
        print(f"{rows:,} rows: WALDO {middle - start:.0f} s, density {time.process_time() - middle:.0f} s")
        for name, grid in grids.items():
            coverages = []
            for truth in grid:
                trials = posterior(np.tile(truth, (TRIALS, 1)), rng)
                both = (
                    waldo.confidence_sets(*moments_of_mixture(*trials)),
                    density.confidence_sets(MixtureDensity.pack(*trials)),
                )
                coverages.append([sets.contains(truth).mean() for sets in both])
            for statistic, coverage in zip(("WALDO", "density"), np.transpose(coverages), strict=True):
                report(f"{statistic}, {name}", coverage)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400_000, int(sys.argv[2]) if len(sys.argv) > 2 else 2)
