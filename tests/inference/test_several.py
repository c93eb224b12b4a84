"""Critical values for several parameters, against toys and closed forms, on faces and in corners."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from calibray import InputError, Neyman, Parameter, Waldo
from calibray.inference.critical_values.ensemble.bands import Bands
from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.fitting import fit_ensemble
from calibray.inference.critical_values.ensemble.floors.model import Floors
from calibray.inference.space import Space
from calibray.inference.stored import ARRAYS
from calibray.storage.commits import committing

SAFETY_BOUND = 0.633


def diagonal(mean, variance):
    return mean, np.broadcast_to(variance, mean.shape)[:, :, None] * np.eye(mean.shape[1])


def coverage(waldo, simulate, points, level=0.683, toys=4000):
    """At each point, to ±0.7 points."""
    rng, found = np.random.default_rng(99), []
    for point in points:
        found.append(
            waldo.confidence_sets(*simulate(np.tile(point, (toys, 1)), rng), level).contains(point).mean()
        )
    return np.array(found)


def calibrated(simulate, bounds, rows, **options):
    rng = np.random.default_rng(0)
    theta = rng.uniform(*np.transpose(bounds), (rows, len(bounds)))
    sample = theta, *simulate(theta, rng)
    return Waldo.calibrate(*sample, bounds, **options), sample


@pytest.fixture(scope="module")
def posterior(toy):
    return lambda theta, rng: diagonal(*toy.predict(rng.normal(theta)))


@pytest.fixture(scope="module")
def four(posterior):
    return calibrated(posterior, [(-5, 5)] * 4, 100_000)


@pytest.fixture(scope="module")
def small(posterior):
    return calibrated(posterior, [(-5, 5)] * 2, 1000)


def test_four_parameters_cover_in_and_near_every_corner(four, posterior):
    corners = np.array(list(itertools.product([-1, 1], repeat=4)))
    for distance in (5, 4.7):
        assert coverage(four[0], posterior, distance * corners, toys=2000).min() > 0.65
    assert coverage(four[0], posterior, 5 * corners[::3], 0.95, toys=2000).min() > 0.93


def test_four_parameters_cover_at_the_level_on_faces_and_inside(four, posterior):
    inside = np.random.default_rng(1).uniform(-4, 4, (12, 4))
    assert np.abs(coverage(four[0], posterior, inside) - 0.683).mean() < 0.015
    on_faces = coverage(four[0], posterior, np.vstack([5 * np.eye(4), -5 * np.eye(4)]))
    assert 0.65 < on_faces.min() <= on_faces.max() < 0.82
    assert np.median(on_faces) < 0.76


def test_the_precision_foretells_the_errors_inside_and_in_corners(four, posterior):
    waldo, sample = four
    precision = waldo.precision(*sample)
    theta, foretold = np.array(precision.theta), np.array(precision.standard_error)
    for chosen in (np.abs(theta).max(axis=1) < 4, np.abs(theta).min(axis=1) == 5):
        errors = coverage(waldo, posterior, theta[chosen][:12], toys=10_000) - 0.683
        assert 0.5 < np.sqrt(np.mean(foretold[chosen][:12] ** 2) / np.mean(errors**2)) < 2
        assert np.all(np.abs(errors) < np.array(precision.band)[chosen][:12] + 0.01)


@given(level=st.floats(0.01, 0.9999), higher=st.floats(0, 1))
def test_sets_nest_and_agree_with_p_values(four, level, higher):
    waldo, (theta, mean, variance) = four[0], (each[:2000] for each in four[1])
    above = level + higher * (0.9999 - level)
    assert np.all(waldo.critical_values(theta, level) <= waldo.critical_values(theta, above) * (1 + 1e-9))
    inside = waldo.confidence_sets(mean, variance, level).contains(theta)
    assert np.array_equal(waldo.p_values(theta, mean, variance) >= 1 - level, inside)


def test_ten_parameters_recover_the_chi_squared_law():
    waldo, _ = calibrated(lambda theta, rng: diagonal(rng.normal(theta), 1.0), [(0, 20)] * 10, 12_000)
    points = np.random.default_rng(2).uniform(2, 18, (200, 10))
    exact = stats.chi2(10).cdf(waldo.critical_values(points, 0.9))
    assert 0.87 < exact.min() <= exact.mean() < 0.96


def test_rows_over_four_decades_need_no_option():
    def simulate(theta, rng):
        first = theta[:, 0] * np.exp(rng.normal(0.3 * np.sin(np.log(theta[:, 0])), 0.2))
        return diagonal(np.c_[first, rng.normal(theta[:, 1])], np.c_[(0.2 * first) ** 2, 0 * first + 1])

    rng = np.random.default_rng(3)
    theta = np.c_[1e4 ** rng.random(50_000), rng.uniform(0, 10, 50_000)]
    waldo = Waldo.calibrate(theta, *simulate(theta, rng), [(1, 1e4), (0, 10)])
    found = coverage(waldo, simulate, [(first, 5) for first in np.geomspace(1, 1e4, 13)])
    assert 0.65 < found.min() <= found.max() < 0.82
    assert np.abs(found[1:-1] - 0.683).mean() < 0.02


def test_bounds_that_no_row_comes_near_get_long_sets(toy):
    def simulate(theta, rng):
        mean, variance = type(toy)((-5e5, 5e5)).predict(rng.normal(theta))
        return diagonal(mean, variance)

    waldo, _ = calibrated(simulate, [(-5e5, 5e5)] * 2, 10_000)
    assert coverage(waldo, simulate, [(5e5, 0), (0, -5e5), (5e5, 5e5), (-5e5, 5e5)]).min() > SAFETY_BOUND
    assert coverage(waldo, simulate, [(0, 0), (3e5, -2e5)]) == pytest.approx(0.69, abs=0.03)


@pytest.mark.parametrize("jitter", [0, 0.01], ids=["with ties", "without"])
def test_a_predictor_that_moves_in_steps_does_not_undercover_in_a_saw_tooth(jitter):
    def simulate(theta, rng):
        return diagonal(rng.normal(np.round(rng.normal(theta, 0.05) * 10) / 10, jitter), 0.06**2)

    waldo, _ = calibrated(simulate, [(0, 3)] * 2, 10_000)
    within_a_step = np.linspace(1, 1.05, 4)
    assert coverage(waldo, simulate, list(itertools.product(within_a_step, repeat=2))).min() > SAFETY_BOUND


def test_noise_that_doubles_beyond_the_last_rows_of_a_corner_is_allowed_for():
    def simulate(theta, rng):
        return diagonal(rng.normal(theta, (1 + theta.sum(axis=1, keepdims=True)) ** -0.5), 0.03)

    waldo, _ = calibrated(simulate, [(0, 10)] * 3, 30_000)
    steps = np.array([0, 0.15, 0.3, 0.6, 1, 2])
    exact = stats.chi2(3).cdf(waldo.critical_values(np.outer(steps, [1, 1, 1])) * 0.03 * (1 + 3 * steps))
    assert exact.min() > SAFETY_BOUND


def test_errors_that_triple_on_a_thin_diagonal_ridge():
    def deviation(theta):
        return 0.1 + 0.2 * np.exp(-(np.diff(theta) ** 2) / 0.08)

    waldo, _ = calibrated(
        lambda theta, rng: diagonal(rng.normal(theta, deviation(theta)), 0.01), [(0, 10)] * 2, 10_000
    )
    points = np.array([(x, x + off) for off in (0, 0.1, 0.2, 2) for x in np.arange(0.5, 8)])
    exact = stats.chi2(2).cdf(waldo.critical_values(points) * 0.01 / deviation(points)[:, 0] ** 2)
    assert exact.min() > SAFETY_BOUND
    assert np.median(exact[-8:]) < 0.76


def with_noise_times(factor, size, rows):
    """A calibration whose predicted variance ignores the factor, its rows, and its exact coverage."""
    waldo, sample = calibrated(
        lambda theta, rng: diagonal(rng.normal(theta, 0.2 * factor(theta)[:, None]), 0.04),
        [(0, 10)] * size,
        rows,
    )
    return (
        waldo,
        sample,
        lambda theta, level: stats.chi2(size).cdf(waldo.critical_values(theta, level) / factor(theta) ** 2),
    )


def test_the_very_edge_of_an_oblique_jump_is_covered():
    *_, exact = with_noise_times(lambda theta: 1 + 0.5 * (theta.sum(axis=1) > 12), 3, 30_000)
    edge = np.random.default_rng(1).dirichlet([1, 1, 1], 500) * 12.001
    edge = edge[edge.max(axis=1) < 10]
    assert exact(edge, 0.683).min() > SAFETY_BOUND
    assert exact(edge, 0.95).min() > 0.9
    assert np.median(exact(np.vstack([edge / 2, 5 + edge / 2]), 0.683)) < 0.74


def test_the_edge_of_a_jump_on_a_slope_is_covered():
    def factor(theta):
        return (1 + 0.04 * theta[:, 2]) * (1 + 0.25 * (theta[:, 0] + theta[:, 1] > 11))

    *_, exact = with_noise_times(factor, 3, 50_000)
    first, third = np.random.default_rng(1).uniform([1.5, 0.5], 9.5, (300, 2)).T
    edge = np.c_[first, 11.001 - first, third]
    assert exact(edge, 0.683).min() > SAFETY_BOUND
    assert exact(edge, 0.95).min() > 0.9
    assert np.median(exact(edge * [0.4, 0.4, 1], 0.683)) < 0.76


def test_the_edges_of_a_crack_are_covered_by_a_stored_calibration_too(tmp_path):
    waldo, _, exact = with_noise_times(
        lambda theta: (1.5 - 0.05 * theta[:, 0]) * (1 + 0.5 * (np.abs(theta[:, 1] - 5.78) < 0.3)), 2, 50_000
    )
    edges = np.array(list(itertools.product(range(1, 10), [5.481, 6.079])), float)
    assert exact(edges, 0.683).min() > SAFETY_BOUND
    assert np.median(exact(edges - [0, 3], 0.683)) < 0.75
    waldo.save(tmp_path / "model")
    assert np.array_equal(Waldo.load(tmp_path / "model").critical_values(edges), waldo.critical_values(edges))


def test_a_jump_that_a_small_sample_cannot_show_is_allowed_for():
    *_, exact = with_noise_times(
        lambda theta: (1 + 0.06 * theta[:, 0]) * (1 + 0.3 * (theta[:, 1] > 2 + (theta[:, 0] - 5) ** 2 / 5)),
        2,
        3000,
    )
    first = np.linspace(0, 10, 50)
    assert exact(np.c_[first, 2.001 + (first - 5) ** 2 / 5], 0.683).min() > SAFETY_BOUND


def test_every_arc_of_a_thin_ring_is_covered():
    *_, exact = with_noise_times(
        lambda theta: 1 + np.exp(-((np.hypot(*(theta - 5).T) - 3) ** 2) / 0.08), 2, 10_000
    )
    turns = np.outer([2.85, 3, 3.15], np.exp(2j * np.pi * np.arange(100) / 100)).ravel()
    ring = 5 + np.c_[turns.real, turns.imag]
    assert exact(ring, 0.683).min() > SAFETY_BOUND
    assert exact(ring, 0.95).min() > 0.9


def test_a_spot_without_rows_goes_unseen_until_a_diagnosis_has_rows_there():
    def factor(theta):
        return 1 + (np.hypot(*(theta - [3, 6]).T) < 0.03)

    waldo, (theta, *_), exact = with_noise_times(factor, 2, 3000)
    assert factor(theta).max() == 1
    assert exact(np.array([[3.0, 6]]), 0.683) < 0.4
    rng = np.random.default_rng(1)
    theta = np.vstack([rng.uniform(0, 10, (5000, 2)), np.tile([3, 6], (50, 1))])
    diagnosis = waldo.diagnose(theta, *diagonal(rng.normal(theta, 0.2 * factor(theta)[:, None]), 0.04))
    assert diagnosis.verdict == "fail"


def test_outliers_in_a_small_disc_are_covered_at_a_high_level():
    def simulate(theta, rng):
        is_off = rng.random(len(theta)) < 0.1 * (np.hypot(*(theta - [3, 6]).T) < 1.3)
        return diagonal(rng.normal(theta, 1 + 9 * is_off[:, None]), 1.0)

    waldo, _ = calibrated(simulate, [(0, 10)] * 2, 20_000)
    critical = waldo.critical_values([(3, 6), (3.9, 6), (3, 5.1), (2.4, 6.6)], 0.95)
    assert np.min(0.9 * stats.chi2(2).cdf(critical) + 0.1 * stats.chi2(2).cdf(critical / 100)) > 0.9


def test_a_phase_on_its_bound_accepts_the_predictions_that_wrap_round():
    def simulate(theta, rng):
        seen = theta[:, 0] * np.exp(1j * theta[:, 1]) + rng.normal(size=(len(theta), 2)) @ [1, 1j]
        mean = np.c_[np.abs(seen), np.angle(seen) % (2 * np.pi)]
        return diagonal(mean, np.c_[np.ones(len(mean)), 1 / (mean[:, 0] ** 2 + 0.3)])

    waldo, _ = calibrated(simulate, [(0, 30), (0, 2 * np.pi)], 20_000)
    on_bounds = list(itertools.product([3, 10, 20, 30], [0, 2 * np.pi]))
    assert coverage(waldo, simulate, on_bounds, toys=1000).min() > SAFETY_BOUND
    assert coverage(waldo, simulate, [(15, 3)]) == pytest.approx(0.7, abs=0.04)


@given(seed=st.integers(0, 1000), rows=st.integers(1, 3000), fewest=st.integers(1, 100))
def test_a_floor_is_at_least_each_bands_value_throughout_that_band(seed, rows, fewest):
    rng = np.random.default_rng(seed)
    scores = rng.standard_t(3, rows).astype(np.float32)
    bands = Bands.of(scores, 0.15, fewest)
    values = rng.random((len(bands.rows), 1))
    floor = Floors.one(np.zeros(2), np.ones(1), bands.knots, bands.line(values))
    (rises,) = floor.at([np.array([0.0, 1])], np.zeros((rows, 1)), scores[None])
    assert np.array_equal(np.sort(np.concatenate(bands.rows)), np.arange(rows))
    for members, value in zip(bands.rows, values, strict=True):
        assert len(members) >= min(fewest, rows)
        assert rises[members].min() >= value - 1e-6


def test_infinite_values_are_misses_and_leave_lower_levels_alone():
    rng = np.random.default_rng(5)
    theta = rng.uniform(0, 10, (20_000, 2))
    data = np.c_[rng.normal(theta), rng.random(20_000) < 0.03]
    neyman = Neyman.calibrate(
        lambda x, theta: np.where(x[:, 2], np.inf, np.hypot(*(x[:, :2] - theta).T)), theta, data
    )
    assert neyman.critical_values([5, 5], 0.9) == pytest.approx(stats.chi(2).ppf(0.9 / 0.97), rel=0.05)
    assert neyman.critical_values([5, 5], 0.99) > 1e100


def test_a_predictor_that_snaps_to_a_coarse_grid_covers_between_its_values():
    grid = np.arange(6.0)

    def simulate(theta, rng):
        weights = special.softmax(-((rng.normal(theta, 0.3)[..., None] - grid) ** 2) / 0.18, axis=-1)
        return diagonal(weights @ grid, weights @ grid**2 - (weights @ grid) ** 2 + 1e-3)

    theta = np.array(list(itertools.product(grid, repeat=2))).repeat(300, axis=0)
    waldo = Waldo.calibrate(theta, *simulate(theta, np.random.default_rng(6)))
    assert coverage(waldo, simulate, [(2, 3), (2.1, 3), (2.25, 3), (2.5, 3), (0.5, 4.5)]).min() > SAFETY_BOUND
    assert coverage(waldo, simulate, [(2, 3)]) < 0.75


def test_the_scan_raises_a_pocket_that_the_networks_miss_and_nothing_else():
    rng = np.random.default_rng(7)
    theta = rng.uniform(0, 10, (20_000, 2))
    noise = np.abs(rng.normal(size=20_000)) * (1 + 2 * (np.hypot(*(theta - [3, 6]).T) < 0.5))
    blind = Constants(gain=1e-6, significance=np.inf, persistence=1, misfit=0, steps=400)
    fitted = fit_ensemble(lambda x, theta: x, theta, noise, Space.between([(0, 10)] * 2), 0, map, blind)
    critical = fitted.surface(0.683).at(np.array([(3, 6), (3.3, 5.9), (3, 2), (7, 6)]))
    exact = 2 * stats.norm.cdf(critical / [3, 3, 1, 1]) - 1
    assert exact[:2].min() > SAFETY_BOUND
    assert exact[2:] == pytest.approx(0.69, abs=0.04)


def test_listed_values_may_have_unrelated_laws():
    rng, deviations = np.random.default_rng(4), np.array([1, 3, 0.5, 2])
    theta = np.c_[rng.integers(4, size=20_000), rng.uniform(0, 10, 20_000)]
    noise = deviations[theta[:, 0].astype(int)] * rng.normal(size=20_000)
    bounds = [Parameter("planets", values=range(4)), Parameter("mass", (0, 10))]
    neyman = Neyman.calibrate(lambda x, theta: np.abs(x - theta[:, 1]), theta, theta[:, 1] + noise, bounds)
    exact = (
        2 * stats.norm.cdf(neyman.critical_values([(planets, 5) for planets in range(4)]) / deviations) - 1
    )
    assert np.all((exact > 0.66) & (exact < 0.76))


def test_few_rows_err_on_the_long_side(small, posterior):
    points = list(itertools.product([-5, -4.5, -2, 0, 4, 5], repeat=2))
    assert coverage(small[0], posterior, points, toys=1000).min() > 0.66


def test_results_depend_neither_on_units_nor_on_who_runs_the_work(small):
    def far_away(function, items):
        return [pickle.loads(pickle.dumps(function))(item) for item in reversed(items)][::-1]

    waldo, (theta, mean, variance) = small
    unit = np.array([2.0**-40, 2.0**40])
    scaled = theta * unit, mean * unit, variance * np.outer(unit, unit), np.outer(unit, [-5, 5])
    there = Waldo.calibrate(*scaled, mapper=far_away)
    assert there.critical_values(theta * unit) == pytest.approx(waldo.critical_values(theta))


def test_a_stored_calibration_gives_the_same_values_without_pytorch(small, tmp_path):
    small[0].save(tmp_path / "model")
    code = """import calibray, sys
print(calibray.load(sys.argv[1]).critical_values([5, 1])[0], "torch" in sys.modules)"""
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "model"], text=True).split()
    assert (float(printed[0]), printed[1]) == (pytest.approx(small[0].critical_values([5, 1])[0]), "False")


@pytest.mark.parametrize(
    "name",
    [
        "nodes_1",
        "terms",
        "output",
        "margin_terms",
        "floor_terms",
        "floor_rises",
        "dilation_shares",
        "dilation_reaches",
        "probits",
        "positions",
        "statistic",
    ],
)
@pytest.mark.parametrize("spoil", [lambda array: array[1:], lambda array: array * np.nan])
def test_damaged_networks_are_refused(small, tmp_path, name, spoil):
    with committing(tmp_path / "model", "model") as folder:
        small[0].write(folder)
        arrays = safetensors.numpy.load((folder / ARRAYS).read_bytes())
        (folder / ARRAYS).write_bytes(safetensors.numpy.save(arrays | {name: spoil(arrays[name])}))
    with pytest.raises(InputError, match="is damaged"):
        Waldo.load(tmp_path / "model")


def test_networks_that_were_stored_without_dilations_open(small, tmp_path):
    with committing(tmp_path / "model", "model") as folder:
        small[0].write(folder)
        arrays = safetensors.numpy.load((folder / ARRAYS).read_bytes())
        arrays = {name: array for name, array in arrays.items() if not name.startswith("dilation")}
        (folder / ARRAYS).write_bytes(safetensors.numpy.save(arrays))
    theta = small[1][0]
    ratios = Waldo.load(tmp_path / "model").critical_values(theta) / small[0].critical_values(theta)
    assert 0.5 < ratios.min() < ratios.max() <= 1


def test_a_booster_is_told_how_far_off_its_corners_are(posterior):
    waldo, sample = calibrated(posterior, [(-5, 5)] * 2, 10_000, method="lightgbm", levels=[0.683])
    assert coverage(waldo, posterior, [(5, 5)])[0] < 0.45
    assert waldo.precision(*sample).standard_error[-1] > 0.2
