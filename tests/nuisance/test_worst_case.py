"""Worst cases that few rows come near: corners, narrow peaks and tails, against closed forms."""

import numpy as np
import pytest
from scipy import stats

from calibray import Neyman, Parameter, Waldo

THETA = np.linspace(5, 95, 10)


def calibrated(rows, count, error, seed=0):
    """On predictions that are off by `error(theta, nu, rng)`, with `count` parameters from −1 to 1."""
    rng = np.random.default_rng(seed)
    theta, nu = rng.uniform(0, 100, rows), rng.uniform(-1, 1, (rows, count))
    mean = theta + error(theta, nu.T, rng)
    return Waldo.calibrate(
        theta, mean, np.ones(rows), (0, 100), nuisance=nu, nuisance_bounds=[(-1, 1)] * count
    )


def check_covers(waldo, bias, spread=1.0, longest=1.3):
    for level in 0.683, 0.95:
        critical, worst = (
            waldo.critical_values(THETA, level) ** 0.5,
            stats.foldnorm(bias / spread, scale=spread),
        )
        assert worst.cdf(critical).min() > level - 0.03
        assert critical.mean() < longest * np.mean(worst.ppf(level))


def test_scales_that_multiply_are_covered_where_all_are_high():
    waldo = calibrated(
        30_000, 5, lambda theta, nu, rng: rng.normal(theta / 10 * (np.prod(1 + 0.06 * nu, 0) - 1))
    )
    check_covers(waldo, THETA / 10 * (1.06**5 - 1))


def test_biases_far_above_the_noise_cost_no_more_than_their_sum():
    waldo = calibrated(6000, 2, lambda theta, nu, rng: rng.normal(theta / 100 * nu[0] + 0.3 * nu[1], 0.05))
    check_covers(waldo, THETA / 100 + 0.3, 0.05, longest=1.15)


def test_biases_add_up_for_a_chi_square_of_ones_own():
    rng = np.random.default_rng(7)
    theta, nu = rng.uniform(0, 100, 10_000), rng.uniform(-1, 1, (10_000, 3))
    data = rng.normal(theta + 0.6 * nu.sum(axis=1))
    check_covers(Neyman.calibrate(lambda x, at: (x - at) ** 2, theta, data, (0, 100), nuisance=nu), 1.8)


def test_a_narrow_peak_that_moves_with_theta_is_followed(tmp_path):
    def error(theta, nu, rng):
        return rng.normal(1.5 * np.exp(-(((nu[0] - theta / 60 + 0.8) / 0.08) ** 2)))

    calibrated(30_000, 1, error).save(tmp_path / "model")
    check_covers(waldo := Waldo.load(tmp_path / "model"), 1.5)
    assert waldo.worst_nuisance(THETA)[:, 0] == pytest.approx(THETA / 60 - 0.8, abs=0.03)


def test_a_product_of_three_is_found():
    waldo = calibrated(20_000, 3, lambda theta, nu, rng: rng.normal(0, 1 + 0.5 * nu.prod(axis=0)))
    check_covers(waldo, 0, 1.5, longest=1.4)


def test_a_peak_of_half_a_per_cent_of_the_range_is_found():
    waldo = calibrated(
        30_000, 1, lambda theta, nu, rng: rng.normal(3 * np.exp(-(((nu[0] - 0.313) / 0.006) ** 2)))
    )
    check_covers(waldo, 3, longest=1.4)
    assert waldo.worst_nuisance(THETA) == pytest.approx(0.313, abs=0.004)


def test_one_of_a_hundred_listed_values_is_found():
    rng = np.random.default_rng(0)
    theta, period = rng.uniform(0, 100, 30_000), rng.integers(100, size=30_000)
    periods = Parameter("period", values=range(100), nuisance=True)
    moments = rng.normal(theta, 1 + (period == 41)), np.ones(len(theta))
    waldo = Waldo.calibrate(theta, *moments, (0, 100), nuisance=period, nuisance_bounds=[periods])
    check_covers(waldo, 0, 2)
    assert np.all(waldo.worst_nuisance(THETA) == 41)


def test_a_parameter_that_only_adds_outliers_is_kept():
    def error(theta, nu, rng):
        return rng.normal(0, np.where(rng.random(len(theta)) < 0.015 * (nu[0] + 1), 6, 1))

    critical = calibrated(30_000, 2, error).critical_values(THETA, 0.9973) ** 0.5
    assert np.max(0.03 * 2 * stats.norm.sf(critical / 6)) < 2 * 0.0027


@pytest.mark.parametrize("seed", range(3))
def test_a_bias_that_grows_steeply_into_a_corner_is_covered_from_few_rows(seed):
    def error(theta, nu, rng):
        return rng.normal(2.5 * np.prod((nu + 1) / 2, axis=0) ** 2)

    check_covers(calibrated(4000, 3, error, seed), 2.5, longest=1.9)


def test_a_spread_that_grows_steeply_into_a_corner_is_covered_from_few_rows():
    def error(theta, nu, rng):
        return rng.normal(0, 1 + 2 * np.prod((1 - nu) / 2, axis=0) ** 2)

    check_covers(calibrated(4000, 3, error), 0, 3, longest=1.9)


def test_a_noise_that_ranges_over_three_decades_is_covered_at_its_highest():
    rng = np.random.default_rng(0)
    noise = Parameter("noise", (0.01, 10), nuisance=True, scale="log")
    theta, nu = rng.uniform(0, 100, 10_000), noise.spread(rng.random(10_000))
    moments = rng.normal(theta, nu), np.ones(len(theta))
    waldo = Waldo.calibrate(theta, *moments, (0, 100), nuisance=nu, nuisance_bounds=[noise])
    check_covers(waldo, 0, 10, longest=1.5)
    assert waldo.critical_values(THETA, 0.99).min() ** 0.5 > stats.halfnorm.ppf(0.985, scale=10)
