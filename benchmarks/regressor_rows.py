"""The coverage of `WaldoRegressor` on fresh rows, after fitting to repeated, related or weighted ones."""

import argparse

import numpy as np
from scipy.stats import norm
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from calibray import WaldoRegressor

DISTINCT, WEIGHTED, FRESH = 3000, 60_000, 20_000
COPIES = {
    "independent rows": lambda theta, rng: np.arange(DISTINCT),
    "2 copies": lambda theta, rng: np.repeat(np.arange(DISTINCT), 2),
    "5 copies": lambda theta, rng: np.repeat(np.arange(DISTINCT), 5),
    "a bootstrap resample": lambda theta, rng: rng.integers(DISTINCT, size=DISTINCT),
    "θ > 8 five times": lambda theta, rng: np.repeat(np.arange(DISTINCT), np.where(theta > 8, 5, 1)),
    "3 near copies, with groups": lambda theta, rng: np.repeat(np.arange(DISTINCT), 3),
}


def repeated(case, rng):
    """A random forest, which all but remembers its rows, on three draws of deviation 2."""
    theta, fresh = rng.uniform(0, 10, DISTINCT), rng.uniform(0, 10, FRESH)
    X, rows = rng.normal(theta[:, None], 2, (DISTINCT, 3)), COPIES[case](theta, rng)
    X, theta, groups = X[rows], theta[rows], None
    if "near" in case:
        X, theta, groups = rng.normal(X, 0.02), rng.normal(theta, 1e-3).clip(0, 10), rows
    model = WaldoRegressor(RandomForestRegressor(20, random_state=0), bounds=(0, 10))
    return model.fit(X, theta, groups=groups), rng.normal(fresh[:, None], 2, (FRESH, 3)), fresh


def weighted(case, rng):
    """The noise grows with a pile-up that the regressor does not see, which is uniform only in simulation."""

    def simulate(pile_up):
        theta = rng.uniform(20, 200, len(pile_up))
        return rng.normal(theta, 3 + 0.1 * pile_up)[:, None], theta

    pile_up, data = rng.uniform(0, 60, WEIGHTED), rng.normal(45, 8, 10 * FRESH)
    weights = norm.pdf(pile_up, 45, 8) * (
        rng.choice([1, -1], WEIGHTED, p=[0.85, 0.15]) if "15%" in case else 1
    )
    model = WaldoRegressor(LinearRegression(), bounds=(20, 200))
    return model.fit(*simulate(pile_up), None if "ignored" in case else weights), *simulate(data[data < 60])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(100, 100 + parser.parse_args().seeds)
    print("| fitted to | coverage, % | lowest seed | lowest fifth of the range | effective rows of T′ |")
    print("|---|---|---|---|---|")
    for case in (*COPIES, "weights", "weights, 15% negative", "weights ignored"):
        fifths, rows = [], []
        for seed in seeds:
            model, X, theta = (repeated if case in COPIES else weighted)(case, np.random.default_rng(seed))
            covered = model.confidence_sets(X).contains(theta)[np.argsort(theta)]
            fifths.append([100 * part.mean() for part in np.array_split(covered, 5)])
            rows.append(model.waldo_.settings.effective_rows)
        overall = np.mean(fifths, axis=1)
        mean = f"{overall.mean():.1f} ± {overall.std(ddof=1) / len(seeds) ** 0.5:.1f}"
        lowest = f"{overall.min():.1f} | {np.mean(fifths, axis=0).min():.1f}"
        print(f"| {case} | {mean} | {lowest} | {np.mean(rows):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
