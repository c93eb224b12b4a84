"""Three ways to learn where sets miss: trees for boxes, and smooth windows for balls and oblique sheets.

Each takes points of the cube [−1, 1]ᵖ with whether they were missed. A smooth window k(θ) is moved and
resized to maximise the score statistic of the misses m: Σ (k − k̄)(m − m̄) / √(var m · Σ (k − k̄)²).
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

Score = Callable[[np.ndarray], np.ndarray]
"""From points to numbers that are high where sets miss."""
Profile = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""A window's value and slope, as functions of a linear form."""

TREES = {"num_iterations": 40, "num_leaves": 12, "learning_rate": 0.15, "max_bin": 63, "objective": "binary"}
# Of so many first guesses, the best few climb for so many steps.
GUESSES, CLIMBS, STEPS = 100, 4, 30
# Of a first guess at a sheet from the middle of the rows, in standard deviations.
OFFSETS = -1, -0.5, 0, 0.5, 1
# Without a penalty on its steepness, a window's edge winds around single rows.
PENALTY = 0.01
ROWS_TO_SIZE_GUESSES = 2000


def trees(points: np.ndarray, missed: np.ndarray, rng: np.random.Generator) -> Score:
    import lightgbm

    settings = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}
    booster = lightgbm.train(TREES | settings, lightgbm.Dataset(points, missed))
    return lambda new: np.asarray(booster.predict(new, raw_score=True, num_threads=1))


def ball(points: np.ndarray, missed: np.ndarray, rng: np.random.Generator) -> Score:
    """k = logistic(a + b·θ + c|θ|²): the inside or the outside of a sphere, or one side of a plane."""

    def terms(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(rows)), rows, np.sum(rows**2 - 1 / 3, axis=1)])

    centres = rng.choice(points[missed], GUESSES) * rng.uniform(0.3, 1, (GUESSES, 1))
    normals = np.vstack([(missed - missed.mean()) @ points, rng.normal(size=(GUESSES // 2, points.shape[1]))])
    guesses = np.vstack(
        [np.pad(2 * centres, [(0, 0), (1, 1)], constant_values=-1), np.pad(normals, [(0, 0), (1, 1)])]
    )
    sample = terms(rng.choice(points, ROWS_TO_SIZE_GUESSES))
    # Each starts around a twentieth of the rows, with an edge half a standard deviation wide.
    guesses *= 2 / _spread(sample, guesses)
    guesses[:, 0] -= np.quantile(sample @ guesses.T, 0.95, axis=0)
    best = _climb(terms(points), missed, _logistic, guesses)
    return lambda new: terms(new) @ best


def sheet(points: np.ndarray, missed: np.ndarray, rng: np.random.Generator) -> Score:
    """k = exp(−(a + b·θ)²): the rows near a plane. Guesses cross the misses' slope and principal axes."""
    residual = missed - missed.mean()
    axes = np.vstack([residual @ points, np.linalg.eigh((points.T * residual) @ points)[1].T])
    normals = np.vstack([axes.repeat(len(OFFSETS), axis=0), rng.normal(size=(GUESSES // 2, points.shape[1]))])
    normals /= _spread(rng.choice(points, ROWS_TO_SIZE_GUESSES), normals)
    guesses = 2 * np.column_stack([np.resize(OFFSETS, len(normals)) - normals @ points.mean(axis=0), normals])
    best = _climb(np.column_stack([np.ones(len(points)), points]), missed, _bell, guesses)
    return lambda new: -np.abs(best[0] + new @ best[1:])


def _climb(terms: np.ndarray, missed: np.ndarray, profile: Profile, guesses: np.ndarray) -> np.ndarray:
    """The coefficients of the best window. The first term is constant, and has no penalty."""
    residual = (missed - missed.mean()) / missed.std()

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        window, slope = profile(terms @ coefficients)
        window = window - window.mean()
        norm = np.sqrt(window @ window + 1)
        score, steepness = residual @ window / norm, np.append(0, coefficients[1:])
        gradient = ((residual - score * window / norm) * slope) @ terms / norm
        return PENALTY * steepness @ steepness / 2 - score, PENALTY * steepness - gradient

    best = sorted(guesses, key=lambda guess: loss(guess)[0])[:CLIMBS]
    fits = [
        optimize.minimize(loss, each, jac=True, method="L-BFGS-B", options={"maxfun": STEPS}) for each in best
    ]
    return min(fits, key=lambda fit: fit.fun).x


def _spread(terms: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    return np.maximum((terms @ guesses.T).std(axis=0), 1e-6)[:, None]


def _logistic(form: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    value = special.expit(form)
    return value, value * (1 - value)


def _bell(form: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # The cap keeps clear of subnormal numbers, which are slow.
    value = np.exp(-np.minimum(form**2, 50))
    return value, -2 * form * value
