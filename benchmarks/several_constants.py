"""Fit the constants of the estimator for several parameters, or show what is lost without each rule.

    python benchmarks/several_constants.py ablate [CONSTANT]...
    python benchmarks/several_constants.py fit [CONSTANT]...

The loss is the mean over problems, sizes, levels and points of the error of the coverage, in units of what
the safety bound allows. Any shortfall past 0.6 of that counts 60 times more, and overcoverage on and near the
bounds counts a fifth. Coverage stops at 100% and lengths do not, so the loss adds how far the critical values
are above the exact ones, in interquartile ranges.
`fit` is one round of coordinate descent, which keeps a change that gains 2%.
"""

import sys
from dataclasses import fields, replace
from functools import cache

import numpy as np
from several_features import PROBLEMS

from calibray.inference.critical_values.ensemble.constants import CONSTANTS, Constants
from calibray.inference.critical_values.ensemble.fitting import fit_networks, safeguarded
from calibray.inference.critical_values.ensemble.sample import StabilisedRows
from calibray.inference.critical_values.protocol import safety_bound

LEVELS = np.array([0.683, 0.95, 0.99])
LARGE = (
    "correlated 2",
    "entangled 3",
    "decades, wavy",
    "two values 2",
    "very sharp 2",
    "counts 2",
    "rough 2",
    "entangled 2",
    "correlated 4",
    "entangled 4",
    "own statistic 2",
    "outliers 2",
    "ridge 2",
    "faint 4",
    "phase 2",
    "from zero 2",
    "oscillation 2",
)
SMALL = (
    "correlated 3",
    "entangled 2",
    "two values 2",
    "posterior density 2",
    "sharp and biased 2",
    "steps 2",
    "threshold 3",
    "snapping 2",
)
CASES = [
    (name, rows)
    for names, sizes in ((LARGE, [100_000]), (SMALL, [1000, 10_000]))
    for name in names
    for rows in sizes
]
# These act after training, so their trials share the trained members.
NAMES = [field.name for field in fields(Constants)]
OF_THE_MARGIN = NAMES[NAMES.index("pocket_significance") :]
WITHOUT = {
    "splines at the bounds": {"boundary_knots": ()},
    "selected splines": {"significance": np.inf},
    "hidden units": {"gain": 1e-6},
    "a shape that varies": {"shape_share": 0},
    "Student's prior": {"heavy_from": np.inf},
    "a second, longer training": {"persistence": 1},
    "pockets": {"pocket_significance": np.inf},
    "layers": {"layer_significance": np.inf},
    "dilations at jumps": {"jump_multiple": 0},
    "floors at unseen nodes": {"unseen_shift": np.inf},
    "any margin": {"multiple": 0},
    "the allowance": {"allowance": 0},
    "the error from few rows at the bounds": {"sparsity": 0},
    "its growth with the spread": {"widening": 0},
    "its growth with the tail": {"tail_share": 0},
    "the error from ties": {"ties": 0},
    "the error from misfit": {"misfit": 0},
    "their growth in the tail": {"growth": 0},
}


@cache
def trained(seed: int, constants: Constants):
    name, rows = CASES[seed]
    problem, rng = PROBLEMS[name], np.random.default_rng(seed)
    sample = StabilisedRows.of(problem.statistic, *problem.sample(seed, rows), problem.space, constants, rng)
    return sample, fit_networks(sample, seed, map, constants)


@cache
def loss(constants: Constants) -> float:
    of_training = replace(constants, **{name: getattr(CONSTANTS, name) for name in OF_THE_MARGIN})
    losses = []
    for seed, (name, _) in enumerate(CASES):
        problem, fitted = PROBLEMS[name], safeguarded(*trained(seed, of_training), seed, constants)
        points, kinds = problem.grid
        coverage = np.array([problem.coverage(fitted.surface(level).at(points)) / 100 for level in LEVELS])
        errors = ((coverage.T - LEVELS) / (LEVELS - safety_bound(LEVELS))).T
        low, exact, high = np.quantile(problem.toys, [0.25, LEVELS[0], 0.75], axis=1)
        excess = (fitted.surface(LEVELS[0]).at(points) - exact) / np.maximum(
            high - low, np.median(high - low)
        )
        weights = np.where((errors > 0) & (kinds != "inside"), 0.2, 1)
        losses.append(
            np.mean(weights * np.abs(errors) + 60 * np.maximum(-errors - 0.6, 0) + np.maximum(excess, 0))
        )
    return float(np.mean(losses))


def ablate(names: list[str]) -> None:
    print(f"with every rule: {loss(CONSTANTS):.3f}")
    for rule, change in WITHOUT.items():
        if not names or set(names) & set(change):
            print(f"without {rule}: {loss(replace(CONSTANTS, **change)):.3f}", flush=True)


def fit(names: list[str]) -> None:
    best = CONSTANTS
    for name in names or [field.name for field in fields(Constants) if field.type is float]:
        trials = [replace(best, **{name: round(getattr(best, name) * factor, 4)}) for factor in (0.7, 1.4)]
        print(
            name,
            *(f"{getattr(each, name):g}: {loss(each):.3f}" for each in (best, *trials)),
            sep=" | ",
            flush=True,
        )
        if min(map(loss, trials)) < 0.98 * loss(best):
            best = min(trials, key=loss)
    print(best)


if __name__ == "__main__":
    {"fit": fit, "ablate": ablate}[sys.argv[1]](sys.argv[2:])
