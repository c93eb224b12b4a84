"""With one parameter, coverage errs on the long side where the rows cannot fix it. It is computed exactly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

from calibray import Neyman, Parameter, Waldo

NORMAL = special.ndtri((np.arange(2000) + 0.5) / 2000)


def coverage(waldo, theta, mean, variance, level=0.683):
    """At each θ, given predictions for equally likely data in the columns."""
    critical = waldo.critical_values(theta, level)
    return np.mean((mean - theta[:, None]) ** 2 / variance <= critical[:, None], axis=1)


@pytest.mark.parametrize(("half_range", "rows"), [(5, 50), (5, 1200), (5000, 1200)])
def test_few_rows_keep_the_safety_bound_up_to_the_bounds(toy, half_range, rows):
    toy = replace(toy, bounds=(-half_range, half_range))
    inside = np.array([0, 0.05, 0.2, 1, 2.5, half_range])
    theta = np.append(inside - half_range, half_range - inside)
    predictions = toy.predict(theta[:, None] + NORMAL)
    waldos = [Waldo.calibrate(*toy.simulate(rows, seed), toy.bounds) for seed in range(8)]
    for level, bound in [(0.683, 0.633), (0.9, 0.85), (0.99, 0.98)][: 2 if rows < 500 else 3]:
        covered = np.array([coverage(waldo, theta, *predictions, level) for waldo in waldos])
        assert np.sum(covered < bound, axis=0).max() <= 1
    if rows > 50:
        assert np.mean([waldo.critical_values(0.0) for waldo in waldos]) < 1.25


@pytest.mark.parametrize(("blur", "rows", "longest"), [(0, 1200, 2), (0.002, 1200, 2), (0.002, 12_000, 1.5)])
def test_a_prediction_that_moves_in_steps(blur, rows, longest):
    def predict(x):
        return np.round(x / 0.04) * 0.04 + blur * np.sin(1e6 * x)

    rng = np.random.default_rng(0)
    theta = rng.uniform(0, 4, rows)
    waldo = Waldo.calibrate(theta, predict(rng.normal(theta, 0.03)), np.full(rows, 0.001), bounds=(0, 4))
    grid = np.linspace(0, 4, 1777)
    assert coverage(waldo, grid, predict(grid[:, None] + 0.03 * NORMAL), 0.001).min() > 0.683 - 0.08
    assert np.median(waldo.critical_values(grid)) < longest**2


@pytest.mark.parametrize("predict", [lambda t: t + np.sin(2 * t) - 0.3, lambda t: 0.9 * t - 1, np.floor])
def test_a_prediction_without_noise_is_always_covered(predict):
    theta, grid = np.random.default_rng(1).uniform(0, 10, 1000), np.linspace(0, 10, 20_001)
    waldo = Waldo.calibrate(theta, predict(theta), np.ones(1000), bounds=(0, 10))
    assert coverage(waldo, grid, predict(grid)[:, None], 1).min() == 1
    assert np.median(np.sqrt(waldo.critical_values(grid)) - np.abs(predict(grid) - grid)) < 1


def test_a_drift_that_is_barely_large_enough_to_be_removed():
    rng, grid = np.random.default_rng(2), np.linspace(9.8, 10, 401)
    theta = rng.uniform(0, 10, 10_000)
    waldo = Waldo.calibrate(theta, 0.8 * rng.normal(theta, 0.03) - 0.5, np.full(10_000, 0.001), (0, 10))
    assert coverage(waldo, grid, 0.8 * (grid[:, None] + 0.03 * NORMAL) - 0.5, 0.001).min() > 0.633


def test_a_flaw_far_narrower_than_the_spacing_of_the_anchors():
    def predict(x):
        return x + 0.03 * (np.abs(x - 4.56) < 0.015)

    rng = np.random.default_rng(5)
    theta, grid = rng.uniform(0, 10, 100_000), np.linspace(4.4, 4.7, 301)
    waldo = Waldo.calibrate(theta, predict(rng.normal(theta, 0.01)), np.full(100_000, 1e-4), bounds=(0, 10))
    assert coverage(waldo, grid, predict(grid[:, None] + 0.01 * NORMAL), 1e-4).min() > 0.683 - 0.1


def test_counts_that_are_small_only_near_a_bound():
    def ratio(n, mean):
        return 2 * (mean - n + special.xlogy(n, n) - special.xlogy(n, mean))

    rng, grid, counts = np.random.default_rng(1), np.arange(0.01, 10, 0.02), np.arange(60.0)[:, None]
    theta = rng.uniform(0, 1000, 8000)
    neyman = Neyman.calibrate(ratio, theta, rng.poisson(theta).astype(float), bounds=(0, 1000))
    accepted = ratio(counts, grid) <= neyman.critical_values(grid)
    assert np.sum(stats.poisson.pmf(counts, grid) * accepted, axis=0).min() > 0.633
    assert neyman.confidence_sets(np.array([500.0])).lower == pytest.approx(478, abs=2)


def test_a_prediction_that_snaps_to_a_coarse_grid():
    def predict(x):
        weights = special.softmax(-((x[..., None] - np.arange(11)) ** 2) / 0.18, axis=-1)
        mean = weights @ np.arange(11)
        return mean, weights @ np.arange(11) ** 2 - mean**2 + 1e-3

    theta, grid = np.arange(11.0).repeat(1000), np.linspace(4, 6, 101)
    waldo = Waldo.calibrate(theta, *predict(np.random.default_rng(0).normal(theta, 0.3)), bounds=(0, 10))
    for level in (0.95, 0.683):
        covered = coverage(waldo, grid, *predict(grid[:, None] + 0.3 * NORMAL), level)
        assert covered.min() > level - 0.03
    assert covered[::50] == pytest.approx(0.683, abs=0.03)


def test_a_grid_with_a_step_of_one_resolution_is_not_too_long_between_its_values():
    theta = np.arange(11.0).repeat(2000)
    waldo = Waldo.calibrate(theta, np.random.default_rng(0).normal(theta), 0 * theta + 1, (0, 10))
    assert waldo.critical_values(np.arange(1.5, 9)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_noise_that_jumps_at_one_theta(seed):
    def deviation(theta):
        return np.where(theta > 4, 1, 0.3)

    rng, grid = np.random.default_rng(seed), np.linspace(3.001, 5.001, 201)
    theta = rng.uniform(0, 10, 20_000)
    waldo = Waldo.calibrate(theta, rng.normal(theta, deviation(theta)), np.ones(20_000), bounds=(0, 10))
    covered = stats.chi2.cdf(waldo.critical_values(grid) / deviation(grid) ** 2, 1)
    assert covered.min() > 0.633
    assert np.median(covered) < 0.72


@pytest.mark.parametrize(
    ("below", "above", "shift", "rows"), [(0.3, 1, 0, 300), (1, 0.7, 0, 1200), (0.3, 0.3, 0.5, 300)]
)
def test_few_rows_keep_the_bound_on_both_sides_of_a_jump(below, above, shift, rows):
    def law(theta):
        return stats.norm(shift * (theta > 4), np.where(theta > 4, above, below))

    grid, covered = np.append(np.linspace(2, 6, 40), [3.999, 4.001]), []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        theta = rng.uniform(0, 10, rows)
        waldo = Waldo.calibrate(theta, theta + law(theta).rvs(random_state=rng), np.ones(rows), (0, 10))
        reach = np.sqrt(waldo.critical_values(grid))
        covered.append(law(grid).cdf(reach) - law(grid).cdf(-reach))
    assert np.sum(np.array(covered) < 0.633, axis=0).max() <= 1


@pytest.mark.parametrize("seed", [2, 5])
def test_a_jump_close_to_a_bound(seed):
    def deviation(theta):
        return 0.03 * (1 + 0.5 * theta) * (1 + 0.3 * (theta > 0.03))

    rng, grid = np.random.default_rng(seed), np.linspace(0.03001, 0.05, 21)
    theta = rng.random(50_000)
    waldo = Waldo.calibrate(theta, rng.normal(theta, deviation(theta)), np.ones(50_000), bounds=(0, 1))
    assert stats.chi2.cdf(waldo.critical_values(grid) / deviation(grid) ** 2, 1).min() > 0.633


@pytest.mark.parametrize("seed", [0, 1])
def test_a_slope_where_the_rows_thin_out_is_not_taken_for_a_jump(seed):
    def deviation(theta):
        return np.interp(theta, [0, 0.5, 2, 3.5, 7, 10], [0.9, 0.8, 1.1, 1.15, 0.6, 1.7])

    rng, grid = np.random.default_rng(seed), np.linspace(0.5, 9.5, 91)
    theta = np.append(rng.uniform(0, 10, 6000), rng.uniform(0, 0.8, 9000))
    waldo = Waldo.calibrate(theta, rng.normal(theta, deviation(theta)), np.ones(15_000), bounds=(0, 10))
    covered = stats.chi2.cdf(waldo.critical_values(grid) / deviation(grid) ** 2, 1)
    assert 0.633 < covered.min() <= covered.max() < 0.77


def test_fifty_rows_show_that_a_prediction_has_no_noise():
    grid = np.linspace(0, 10, 501)
    for seed in (5, 14, 16):
        theta = np.random.default_rng(seed).uniform(0, 10, 50)
        waldo = Waldo.calibrate(theta, theta + np.sin(2 * theta) - 0.3, np.ones(50), bounds=(0, 10))
        assert coverage(waldo, grid, (grid + np.sin(2 * grid) - 0.3)[:, None], 1).min() == 1


def test_plenty_of_rows_need_little_margin_on_a_thin_bound(toy):
    """The upper bound has a twentieth of the lower one's density of rows."""
    theta = -5 - 10 / 3 * np.log1p(np.random.default_rng(0).random(172_417) * np.expm1(-3))
    waldo = Waldo.calibrate(*toy.simulate(None, 1, theta), toy.bounds)
    assert np.abs(toy.errors(waldo)).max() < 4


def test_a_heap_of_rows_on_a_bound_serves_there_and_beside_it():
    rng = np.random.default_rng(2)
    theta = np.append(rng.uniform(0, 10, 20_000), np.zeros(600_000))
    neyman = Neyman.calibrate(lambda x, theta: x - theta, theta, rng.normal(theta), bounds=(0, 10))
    assert special.ndtr(neyman.critical_values([0, 1e-9, 1e-3, 0.05], 0.9)) == pytest.approx(0.9, abs=0.004)
    assert stats.norm.isf(neyman.p_values(0.0, [2, 3, 3.3])) == pytest.approx([2, 3, 3.3], abs=0.05)


def test_levels_that_only_the_heap_serves_are_infinite_elsewhere():
    rng = np.random.default_rng(6)
    theta = np.append(rng.uniform(0, 10, 500), np.full(200_000, 5))
    neyman = Neyman.calibrate(lambda x, theta: x - theta, theta, rng.normal(theta), bounds=(0, 10))
    at_heap, elsewhere = neyman.critical_values([5, 9], 0.99994)
    assert 3.7 < at_heap < 5.5
    assert elsewhere > 1e100


def test_a_far_tail_holds_a_few_resolutions_inside_a_bound(toy):
    toy = replace(toy, bounds=(-50, 50))
    theta = np.array([-47.8, -47.4, -47, 47, 47.4, 47.8])
    predictions = toy.predict(theta[:, None] + special.ndtri((np.arange(20_000) + 0.5) / 20_000))
    for seed in range(3):
        waldo = Waldo.calibrate(*toy.simulate(10_000, seed), toy.bounds)
        assert coverage(waldo, theta, *predictions, 0.9973).min() > 0.9946


def test_rows_over_many_decades_need_no_option():
    rng = np.random.default_rng(3)
    theta, grid = 10 ** rng.uniform(0, 20, 5000), np.geomspace(1, 1e20, 301)
    # The variance is the same everywhere, so the critical values span forty decades.
    waldo = Waldo.calibrate(theta, theta * rng.lognormal(0, 0.2, 5000), np.ones(5000), bounds=(1, 1e20))
    covered = coverage(waldo, grid, grid[:, None] * np.exp(0.2 * NORMAL), 1)
    assert covered.min() > 0.633


@pytest.mark.parametrize(
    ("values", "rows", "longest"), [(2, 10_000, 0.7), (50, 50_000, 0.7), (5000, 99_000, 0.87)]
)
def test_listed_values_may_have_unrelated_laws(values, rows, longest):
    rng = np.random.default_rng(4)
    deviations, theta = rng.lognormal(0, 1, values), rng.permutation(rows) % values
    listed = Parameter("count", values=range(values))
    waldo = Waldo.calibrate(theta, rng.normal(theta, deviations[theta]), np.ones(rows), listed)
    for level in (0.95, 0.683):
        covered = stats.chi2.cdf(waldo.critical_values(np.arange(values), level) / deviations**2, 1)
        assert np.mean(covered < level - 0.05) < 0.05
    assert covered.mean() < longest
