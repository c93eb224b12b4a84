"""The learning sampler beside random search with twice its trials, on five settings of boosted trees.

    python benchmarks/search_samplers.py [--seeds 10] [--trials 60]

The trees learn θ from ten noisy, non-linear readings. Trials are proposed as in a job, and ranked by their
RMSE on validation rows, but fitted in this process. Each winner is then measured on 20,000 test rows.
"""

import argparse
import tempfile

import numpy as np
from scipy import stats
from xgboost import XGBRegressor

from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location
from calibray.studies.loading import job_of
from calibray.studies.search.batches import Batches
from calibray.studies.variants import searched_variants

SPACE = {
    "trees": {"low": 10, "high": 200, "log": True},
    "depth": {"low": 1, "high": 6},
    "learning_rate": {"low": 0.005, "high": 1, "log": True},
    "leaf_rows": {"low": 1, "high": 300, "log": True},
    "row_share": {"low": 0.1, "high": 1},
}


def simulate(rows, rng):
    theta, phase = rng.uniform(0, 1, (2, rows, 1))
    readings = np.sin(np.arange(1, 11) * theta + 2 * phase) + rng.normal(0, 0.3, (rows, 10))
    return readings, theta[:, 0]


def fitted(variant, train):
    trees = variant.job.models.features.mean
    return XGBRegressor(
        n_estimators=trees.trees,
        max_depth=trees.depth,
        learning_rate=trees.learning_rate,
        min_child_weight=trees.leaf_rows,
        subsample=trees.row_share,
        max_bin=32,
        n_jobs=1,
    ).fit(*train)


def rmse(model, rows):
    return float(np.sqrt(np.mean((model.predict(rows[0]) - rows[1]) ** 2)))


def winners_error(sampler, trials, seed):
    space = {f"models.features.mean.{key}": axis for key, axis in SPACE.items()}
    search = {"sampler": sampler, "samples": trials, "space": space}
    job = job_of(JobFile.read("muon-quick").with_values({"seed": seed, "search": search}))
    rng, errors, models = np.random.default_rng(seed), {}, {}
    train, validation, test = (simulate(rows, rng) for rows in (2000, 4000, 20_000))
    with tempfile.TemporaryDirectory() as folder:
        batches = Batches(job, job.search, searched_variants(job), Location.of(folder))
        while batch := batches.following(sorted(errors, key=errors.get)):
            batches.add(batch)
            models |= {each.name: fitted(each, train) for each in batch}
            errors |= {each.name: rmse(models[each.name], validation) for each in batch}
    return rmse(models[min(errors, key=errors.get)], test)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=60)
    options, rival = parser.parse_args(), None
    print("| sampler | trials | the winner's test RMSE | over that of the first row (%) |\n|---|---|---|---|")
    for sampler, share in ("random", 1), ("random", 2), ("tpe", 2):
        trials = options.trials // share
        errors = np.array([winners_error(sampler, trials, seed) for seed in range(options.seeds)])
        rival = errors if rival is None else rival
        excess = 100 * (errors / rival - 1)
        print(
            f"| `{sampler}` | {trials} | {errors.mean():.4f} ± {stats.sem(errors):.4f} "
            f"| {excess.mean():+.1f} ± {stats.sem(excess):.1f} |"
        )


if __name__ == "__main__":
    main()
