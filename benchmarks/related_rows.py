"""Coverage on fresh rows, after fitting `WaldoRegressor` or a job to repeated, related or weighted ones."""

import argparse
import contextlib
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression

import calibray
from calibray.cluster.session import connect
from calibray.storage.tables import read_table
from calibray.tables.pieces import read_pieces

DISTINCT, WEIGHTED, FRESH = 3000, 60_000, 20_000
COPIES = {
    "independent rows": lambda theta, rng: np.arange(DISTINCT),
    "2 copies": lambda theta, rng: np.repeat(np.arange(DISTINCT), 2),
    "5 copies": lambda theta, rng: np.repeat(np.arange(DISTINCT), 5),
    "a bootstrap resample": lambda theta, rng: rng.integers(DISTINCT, size=DISTINCT),
    "θ > 8 five times": lambda theta, rng: np.repeat(np.arange(DISTINCT), np.where(theta > 8, 5, 1)),
    "3 near copies, with groups": lambda theta, rng: np.repeat(np.arange(DISTINCT), 3),
}


def problem_of(regressor, bounds, columns):
    variance = HistGradientBoostingRegressor(loss="gamma", max_iter=20, max_depth=3, min_samples_leaf=50)
    model = calibray.Estimator(regressor, variance, save=joblib.dump, load=joblib.load)
    return calibray.Problem([calibray.Parameter("theta", bounds)], {"model": model}, columns=columns)


forest = problem_of(RandomForestRegressor(20, random_state=0), (0, 10), ["a", "b", "c"])
line = problem_of(LinearRegression(), (20, 200), ["x"])


def repeated(case, rng):
    """A random forest, which all but remembers its rows, on three draws of deviation 2."""

    def simulate(rows):
        theta = rng.uniform(0, 10, rows)
        return pd.DataFrame({"theta": theta} | {name: rng.normal(theta, 2) for name in forest.columns})

    table = simulate(DISTINCT)
    table = table.iloc[rows := COPIES[case](table.theta, rng)].reset_index(drop=True)
    if "near" in case:
        table += rng.normal(0, [1e-3, 0.02, 0.02, 0.02], table.shape)
        table = table.assign(theta=table.theta.clip(0, 10), group=rows)
    return forest, table, simulate(FRESH)


def weighted(case, rng):
    """The noise grows with a pile-up that the regressor does not see, which is uniform only in simulation."""

    def simulate(pile_up):
        theta = rng.uniform(20, 200, len(pile_up))
        return pd.DataFrame({"theta": theta, "x": rng.normal(theta, 3 + 0.1 * pile_up)})

    pile_up, data = rng.uniform(0, 60, WEIGHTED), rng.normal(45, 8, 3 * FRESH)
    signs = rng.choice([1, -1], WEIGHTED, p=[0.85, 0.15]) if "15%" in case else 1
    weights = {} if "ignored" in case else {"weight": signs * norm.pdf(pile_up, 45, 8)}
    return line, simulate(pile_up).assign(**weights), simulate(data[data < 60])


def by_regressor(problem, table, fresh):
    """Which fresh rows are covered, and the effective rows of T′."""
    model = calibray.WaldoRegressor(problem.models["model"].regressor, bounds=problem.parameters)
    columns = list(problem.columns)
    model.fit(table[columns], table.theta, table.get("weight"), table.get("group"))
    return model.confidence_sets(fresh[columns]).contains(fresh.theta), model.waldo_.settings.effective_rows


def by_job(problem, table, fresh):
    name = f"related_rows:{'forest' if problem is forest else 'line'}"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table.to_parquet("rows.parquet")
        fresh.to_parquet("fresh.parquet")
        Path("job.yaml").write_text(f"problem: {name}\ndata: {{path: rows.parquet}}\n")
        settings = [f"data.{column}={column}" for column in ("weight", "group") if column in table]
        found = calibray.run_job("job.yaml", settings, "run").findings.metrics["models"]["model"]
        calibray.predict("run/models/model", "fresh.parquet", "sets.parquet", problem=name)
        low, high = read_pieces(read_table("sets.parquet")).T
    theta = fresh.theta.to_numpy()
    return ((low <= theta) & (theta <= high)).any(axis=0), found["effective_rows"]["calibration"]


def report(route, seeds):
    print(f"\n| {route.__name__} | coverage, % | lowest seed | lowest fifth | effective rows of T′ |")
    print("|---|---|---|---|---|")
    for case in (*COPIES, "weights", "weights, 15% negative", "weights ignored"):
        fifths, rows = [], []
        for seed in seeds:
            problem, table, fresh = (repeated if case in COPIES else weighted)(
                case, np.random.default_rng(seed)
            )
            covered, effective = route(problem, table, fresh)
            fifths.append([100 * part.mean() for part in np.array_split(covered[np.argsort(fresh.theta)], 5)])
            rows.append(effective)
        overall = np.mean(fifths, axis=1)
        mean = f"{overall.mean():.1f} ± {overall.std(ddof=1) / len(seeds) ** 0.5:.1f}"
        lowest = f"{overall.min():.1f} | {np.mean(fifths, axis=0).min():.1f}"
        print(f"| {case} | {mean} | {lowest} | {np.mean(rows):,.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["regressor", "job"])
    arguments = parser.parse_args()
    seeds = range(100, 100 + arguments.seeds)
    if arguments.only != "job":
        report(by_regressor, seeds)
    if arguments.only != "regressor":
        with connect():
            report(by_job, seeds)


if __name__ == "__main__":
    main()
