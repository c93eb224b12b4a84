"""Coverage, computed exactly, on problems that break simpler estimates of the critical values."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from calibray import InputError, Neyman, Waldo
from calibray.inference.critical_values.local.windows import Windows

NORMAL = special.ndtri((np.arange(2000) + 0.5) / 2000)


def coverage(waldo, theta, mean, variance, level=0.683):
    """By row, given predictions for equally likely data in the columns."""
    return np.mean((mean - theta) ** 2 / variance <= waldo.critical_values(theta, level)[:, None], axis=1)


@pytest.mark.parametrize("level", [0.5, 0.683, 0.777, 0.9, 0.95])
def test_one_calibration_covers_at_every_level_up_to_the_bounds(toy, waldo, level):
    errors = np.abs(toy.errors(waldo, level))
    assert errors.mean() < 0.6
    assert errors.max() < 3.5


def test_far_tails_have_about_the_right_risk(toy, waldo):
    risk = 0.27 - toy.errors(waldo, 0.9973)
    assert 0.17 < risk.mean() < 0.33


def test_critical_values_vary_where_they_must(toy, waldo):
    mean, variance = toy.predict(-5 + stats.norm.ppf(0.683))
    assert waldo.critical_values([-5, 0]) == pytest.approx([(mean + 5) ** 2 / variance, 1], rel=0.04)


def test_two_values_that_explain_the_same_data(two_values):
    rng = np.random.default_rng(1)
    theta = rng.uniform(-2, 3, 60_000)
    waldo = Waldo.calibrate(theta, *two_values(rng.normal(theta**2)), bounds=(-2, 3))
    grid = np.linspace(-2, 3, 101)[:, None]
    errors = np.abs(coverage(waldo, grid, *two_values(grid**2 + NORMAL)) - 0.683)
    assert errors.mean() < 0.01
    assert errors.max() < 0.06


def test_two_decades_with_a_biased_prediction():
    rng = np.random.default_rng(2)

    def predict(theta, noise):
        mean = 3 * (theta * np.exp(0.2 * noise)) ** 0.75
        return mean, (0.3 * mean) ** 2

    theta = 100 ** rng.random(60_000)
    waldo = Waldo.calibrate(theta, *predict(theta, rng.normal(size=len(theta))), bounds=(1, 100))
    grid = np.geomspace(1, 100, 61)[:, None]
    errors = np.abs(coverage(waldo, grid, *predict(grid, NORMAL)) - 0.683)
    assert errors.mean() < 0.012
    assert errors.max() < 0.06


@pytest.mark.parametrize("slope", [0.8, -1])
def test_a_sharp_prediction_whose_bias_is_many_times_its_noise(slope):
    rng = np.random.default_rng(11)
    theta = rng.uniform(0, 10, 5000)
    waldo = Waldo.calibrate(theta, rng.normal(slope * theta, 0.02), np.full(5000, 0.02**2), bounds=(0, 10))
    grid = np.linspace(1, 10, 46)[:, None]
    assert np.abs(coverage(waldo, grid, slope * grid + 0.02 * NORMAL, 0.02**2) - 0.683).mean() < 0.03


@pytest.mark.parametrize("kind", ["waldo", "likelihood ratio"])
def test_counts_do_not_undercover_in_a_saw_tooth(kind):
    rng = np.random.default_rng(3)
    theta, counts, grid = rng.uniform(0, 15, 40_000), np.arange(60.0), np.linspace(0, 15, 3001)
    observed = rng.poisson(theta + 3).astype(float)
    if kind == "waldo":
        waldo = Waldo.calibrate(theta, np.maximum(observed - 3, 0.5), observed + 1, bounds=(0, 15))
        sets = waldo.confidence_sets(np.maximum(counts - 3, 0.5), counts + 1, level=0.9)
    else:

        def ratio(n, signal):
            best = np.maximum(n, 3)
            return special.xlogy(n, best / (signal + 3)) + signal + 3 - best

        sets = Neyman.calibrate(ratio, theta, observed, bounds=(0, 15)).confidence_sets(counts, level=0.9)
        # Feldman and Cousins (1998) give [0.15, 8.47] for 6 counts and [2.63, 13.50] for 10.
        assert sets.lower[[6, 10]] == pytest.approx([0.15, 2.63], abs=0.04)
        assert sets.upper[[6, 10]] == pytest.approx([8.47, 13.5], rel=0.03)
    exact = np.array([stats.poisson.pmf(counts, each + 3) @ sets.contains(each) for each in grid])
    assert exact.min() > 0.885
    assert exact.mean() < 0.935


def test_theta_on_a_regular_grid_is_covered_between_its_points(toy):
    theta = np.linspace(-5, 5, 21).repeat(3000)
    errors = toy.errors(Waldo.calibrate(*toy.simulate(None, 4, theta)))
    assert np.abs(errors).mean() < 1.2
    assert errors.min() > -3


@pytest.mark.parametrize(("half_range", "rows"), [(5, 300), (100, 1200)])
def test_few_rows_do_not_undercover_at_the_bounds(toy, half_range, rows):
    toy = replace(toy, bounds=(-half_range, half_range))
    errors = np.array(
        [toy.errors(Waldo.calibrate(*toy.simulate(rows, seed), toy.bounds)) for seed in range(6)]
    )
    assert errors[:, [0, -1]].min() > 0
    assert errors.min() > -3
    assert np.abs(errors).mean() < (10 if rows == 300 else 3.5)


def test_a_small_sample_takes_the_higher_order_statistic():
    """Of 60 rows it takes the 45th to keep the safety bound, even if the law is known to be steady."""
    coverages = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        theta = rng.random(60)
        # The statistic is uniform, so a critical value is its own coverage.
        values = (rng.permutation(60) + 1) / 61
        neyman = Neyman.calibrate(lambda data, theta: data, theta, values)
        coverages.append(neyman.critical_values(np.linspace(0.2, 0.8, 7), 0.683))
    assert 45 / 61 < np.mean(coverages) < 0.83


def test_a_level_beyond_the_rows_is_refused_not_served_with_the_largest_value(toy):
    waldo = Waldo.calibrate(*toy.simulate(500, 5))
    assert np.isfinite(waldo.critical_values(0.0, 0.99))
    with pytest.raises(
        InputError, match=r"level 0\.999 needs at least 5,000 calibration rows, and there are 500"
    ):
        waldo.confidence_sets(0.0, 1.0, level=0.999)


@pytest.mark.parametrize("method", ["adaptive", "lightgbm"])
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_units_do_not_matter(toy, method, unit):
    theta, mean, variance = toy.simulate(3000, 6)
    plain = Waldo.calibrate(theta, mean, variance, (-5, 5), method=method).confidence_sets(mean, variance)
    scaled = Waldo.calibrate(
        theta * unit, mean * unit, variance * unit**2, (-5 * unit, 5 * unit), method=method
    )
    assert scaled.confidence_sets(mean * unit, variance * unit**2).ends / unit == pytest.approx(plain.ends)


def test_results_do_not_depend_on_who_runs_the_work(toy):
    def far_away(function, items):
        return [pickle.loads(pickle.dumps(function))(item) for item in reversed(items)][::-1]

    rows, test = toy.simulate(3000, 7), toy.simulate(45_000, 8)
    here, there = (Waldo.calibrate(*rows, toy.bounds, mapper=mapper) for mapper in (map, far_away))
    assert np.array_equal(*(each.neyman.calibration.critical_values.values for each in (here, there)))
    assert here.diagnose(*test) == there.diagnose(*test, mapper=far_away)
    assert here.precision(*rows) == there.precision(*rows, mapper=far_away)


@pytest.mark.parametrize("method", ["boosting", "lightgbm"])
def test_a_booster_serves_only_the_levels_it_was_fitted_for(toy, method):
    waldo = Waldo.calibrate(*toy.simulate(2000, 9), toy.bounds, method=method, levels=[0.9])
    assert np.median(np.abs(toy.errors(waldo, 0.9))) < 3
    with pytest.raises(InputError, match=r"levels 0\.9 alone, not 0\.683"):
        waldo.confidence_sets(0.0, 1.0)
    with pytest.raises(InputError, match="p-values need every level"):
        waldo.p_values(0.0, 0.0, 1.0)


@pytest.mark.parametrize("point", [0.0, 0.37, 1.0])
def test_local_weights_reproduce_polynomials(point):
    unit = np.linspace(0, 1, 21).repeat(np.random.default_rng(10).integers(50, 500, 21))
    # Bins are narrow enough here to hold one value each.
    windows = Windows(unit, np.append(0, np.cumsum(unit)), point, degree=4)
    shares = np.zeros(windows.variances.shape)
    shares[-4, 3] = 1
    rows, weights = windows.weights(shares)
    cubic = np.polynomial.Polynomial([1, -2, 3, 5])
    assert weights @ cubic(unit[rows]) == pytest.approx(cubic(point))
    assert weights @ weights == pytest.approx(windows.variances[-4, 3])
