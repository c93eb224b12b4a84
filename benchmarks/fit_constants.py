"""Ablate the rules of the one-parameter estimator, or fit its constants, on the exact coverage error.

    python benchmarks/fit_constants.py ablate [RULE...]
    python benchmarks/fit_constants.py fit [CONSTANT...]

Every variant calibrates the same samples. The loss of one calibration is the logarithm of its mean error,
plus a multiple of the depth of its worst breach of the safety bound, both in units of the bound's tolerance.
The depth counts up to 1, so that one sample does not decide.
`fit` tries each constant a step up and a step down, and keeps a step that gains over two standard errors.
"""

import sys
from dataclasses import fields, replace
from functools import cache

import numpy as np
from calibration_problems import HARD_PROBLEMS, JAGGED, PAPER_ROWS, PROBLEMS, averaged
from scipy import stats

from calibray.inference.critical_values.local.adaptive import fit_adaptive
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.critical_values.local.tuning import Tuning
from calibray.inference.critical_values.protocol import rows_for, safety_bound
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot

LEVELS = (0.683, 0.9, 0.95, 0.99, 0.9973)
STEP = 1.4
# One sample in twenty may break the bound.
BREACH_WEIGHT = 20
# The other benchmarks start from seed 1000.
CASES = [
    (name, rows, seed)
    for problems, seeds_by_rows in [
        (PROBLEMS, {300: 1, 1200: 2, 10_000: 1}),
        (["heavy tails", "two values of θ", "two decades, uniform T′"], {PAPER_ROWS: 1}),
        ([name for name in HARD_PROBLEMS if name not in JAGGED], {1200: 1, 10_000: 3}),
        (JAGGED, {1200: 1}),
        # Spots and hidden bias act on few samples of the sizes above.
        (["narrow flaw"], {30_000: 3}),
        (["two values of θ"], {1000: 15}),
    ]
    for name in problems
    for rows, seeds in seeds_by_rows.items()
    for seed in range(seeds)
]
ABLATIONS = {
    "drift": {"drift_share": 2},
    "weak bias": {"weak_share": 0},
    "certain bias": {"certain_weight": 0},
    "wider window": {"from_wider": 0},
    "prior": {"prior_size": 0},
    "roughness": {"rough_evidence": 1e9},
    "spots": {"spot_evidence": 1e9},
    "ties": {"tie_weight": 0},
    "averaging": {"fit_steepness": 1000, "view_steepness": 1000},
    "margin": {"margin": 0},
    "hidden bias": {"hidden_bias": 0, "bound_bias": 0},
    "noisy tail": {"tail_noise": 0},
    "stretch": {"most_stretch": 0},
    "bounds": {"bound_reach": 0},
    "unseen tail": {"bound_stretch": 0},
    "kinks": {"kink_share": 0},
    "missed runs": {"run_evidence": 1e9},
    "jumps": {"jump_evidence": 1e9},
}


@cache
def sample_of(name: str, rows: int, seed: int) -> OrderedRows:
    problem = (PROBLEMS | HARD_PROBLEMS)[name]
    theta, mean, variance = problem.simulate(rows, seed)
    space = Space.of(problem.bounds, theta[:, None])
    return OrderedRows.of(WaldoRoot(), theta[:, None], WaldoRoot.pack(mean, variance, 1), space)


def loss_terms(tuning: Tuning, name: str, rows: int, seed: int) -> tuple[float, float]:
    problem = (PROBLEMS | HARD_PROBLEMS)[name]
    table = fit_adaptive(replace(sample_of(name, rows, seed), tuning=tuning), map)
    levels = np.array([level for level in LEVELS if rows >= rows_for(level)])
    surfaces = map(table.surface, levels)
    points = [problem.errors(lambda at, c=each: c.at(at[:, None]) ** 2, 0) for each in surfaces]
    errors = (np.transpose(points) / 100 - levels) / (levels - safety_bound(levels))
    return np.log(np.abs(errors).mean()), np.clip(-errors.min() - 1, 0, 1)


@cache
def losses(tuning: Tuning) -> np.ndarray:
    return np.array([loss_terms(tuning, *case) for case in CASES])


def ablate(rules: list[str]) -> None:
    is_plenty = np.array([rows == PAPER_ROWS for _, rows, _ in CASES])
    print(f"{len(CASES)} calibrations: without | loss | error, % | with {PAPER_ROWS:,} rows, % | breach")
    for rule in rules or ABLATIONS:
        error, breach = (losses(Tuning(**ABLATIONS[rule])) - losses(Tuning())).T
        columns = (averaged(100 * error, 1), averaged(100 * error[is_plenty], 1), averaged(breach, 3))
        print(rule, averaged(error + BREACH_WEIGHT * breach, 3), *columns, sep=" | ", flush=True)


def fit(constants: list[str]) -> None:
    best = Tuning()
    for name in constants or [field.name for field in fields(Tuning)]:
        for factor in (STEP, 1 / STEP):
            tried = replace(best, **{name: round(factor * getattr(best, name), 3)})
            change = (losses(tried) - losses(best)) @ [1, BREACH_WEIGHT]
            print(name, getattr(tried, name), averaged(change, 3), sep=" | ", flush=True)
            if change.mean() < -2 * stats.sem(change):
                best = tried
                break
    print(best)


if __name__ == "__main__":
    {"ablate": ablate, "fit": fit}[sys.argv[1]](sys.argv[2:])
