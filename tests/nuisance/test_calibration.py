"""Critical values at the worst nuisance parameters, against closed forms."""

import numpy as np
import pytest
import safetensors.numpy
from scipy import special, stats

import calibray
from calibray import InputError, LogNormal, Neyman, Normal, Parameter, Waldo

THETA = np.linspace(5, 95, 10)


@pytest.mark.parametrize("level", [0.5, 0.683, 0.95])
def test_critical_values_are_those_of_the_worst_tilt_and_the_average_gain(detector, waldo, level):
    critical = waldo.critical_values(THETA, level) ** 0.5
    assert detector.coverage(critical).min() > level - 0.02
    assert critical.mean() < 1.06 * detector.exact(level)
    assert waldo.worst_nuisance(THETA, level) == pytest.approx(np.tile([1, 1, 10, 0], (10, 1)))


def test_p_values_are_the_largest_over_the_tilt(detector, waldo):
    distances = np.array([1.0, 2, 2.8])
    found = waldo.p_values(50, 50 + distances, np.ones(3))
    assert np.asarray(found) == pytest.approx(1 - detector.coverage(distances), rel=0.2)


def test_a_stored_calibration_gives_the_same_and_a_damaged_one_is_refused(waldo, tmp_path):
    waldo.save(tmp_path / "model")
    loaded = calibray.load(tmp_path / "model")
    assert loaded.joint_space == waldo.joint_space
    assert np.array_equal(loaded.critical_values(THETA), waldo.critical_values(THETA))
    assert np.array_equal(loaded.worst_nuisance(THETA), waldo.worst_nuisance(THETA))
    arrays = safetensors.numpy.load_file(file := tmp_path / "model/calibration.safetensors")
    safetensors.numpy.save_file(arrays | {"law.terms": arrays["law.terms"][::-1] * 7}, file)
    with pytest.raises(InputError, match="damaged"):
        calibray.load(tmp_path / "model")


def test_a_pivotal_statistic_pays_nothing():
    rng = np.random.default_rng(1)
    theta, nu = rng.uniform(0, 10, 25_000), rng.uniform(0.5, 2, (25_000, 2))
    x = rng.normal(theta, nu[:, 0], (5, len(theta)))
    waldo = Waldo.calibrate(theta, x.mean(axis=0), x.var(axis=0, ddof=1) / 5, (0, 10), nuisance=nu)
    assert waldo.neyman.calibration.law is None
    assert waldo.critical_values([3, 5, 7], 0.95) ** 0.5 == pytest.approx(stats.t.ppf(0.975, 4), rel=0.04)


@pytest.mark.parametrize(
    ("spread", "widest"),
    [
        (lambda a, b: 1 + np.exp(-(((a - 0.3) / 0.1) ** 2)), 2),
        (lambda a, b: 1 + 0.4 * a * b, 1.4),
        (lambda a, b: 1 + 0.6 * (b > 0.8), 1.6),
    ],
    ids=["a narrow peak", "a product", "a step"],
)
def test_the_worst_is_found_where_it_is_sharp_or_not_monotonic(spread, widest):
    rng = np.random.default_rng(2)
    theta, nu = rng.uniform(0, 100, 15_000), rng.uniform(-1, 1, (15_000, 2))
    mean = rng.normal(theta, spread(*nu.T))
    waldo = Waldo.calibrate(theta, mean, np.ones_like(mean), (0, 100), nuisance=nu)
    critical = waldo.critical_values(THETA) ** 0.5 / widest
    assert 2 * special.ndtr(critical.min()) - 1 > 0.645
    assert critical.mean() < 1.35


def test_small_counts_are_covered_at_every_background():
    rng = np.random.default_rng(3)
    theta, background = rng.uniform([0, 1], [6, 2], (12_000, 2)).T

    def excess(counts, signal):
        return np.abs(counts - 1.5 - signal)

    neyman = Neyman.calibrate(excess, theta, rng.poisson(theta + background), (0, 6), nuisance=background)
    signal, counts = np.linspace(0, 6, 121), np.arange(40)[:, None]
    for level in 0.683, 0.9:
        accepted = excess(counts, signal) <= neyman.critical_values(signal, level)
        coverage = [
            np.sum(accepted * stats.poisson.pmf(counts, signal + each), axis=0) for each in (1, 1.5, 2)
        ]
        assert level - 0.03 < np.min(coverage) < level + 0.05


def test_two_parameters_of_interest_cover_at_the_widest_noise():
    rng = np.random.default_rng(4)
    theta, noise = rng.uniform(0, 50, (8000, 2)), rng.uniform(1, 1.5, 8000)
    moments = rng.normal(theta, noise[:, None]), np.tile(np.eye(2), (8000, 1, 1))
    waldo = Waldo.calibrate(theta, *moments, [(0, 50)] * 2, nuisance=noise, nuisance_bounds=(1, 1.5))
    coverage = stats.chi2.cdf(waldo.critical_values(rng.uniform(5, 45, (50, 2))) / 1.5**2, 2)
    assert 0.65 < coverage.min() < coverage.mean() < 0.80


def test_weights_and_a_cheap_calibration_serve_with_them(detector, waldo):
    (theta, mean, variance), nu = detector.simulate(6000, 5)
    # The weights widen the noise from 0.8 to 1.
    noise = mean - theta - nu[:, 1] - 5 * (nu[:, 0] - 1)
    weights = stats.norm.pdf(noise, scale=1.0) / stats.norm.pdf(noise, scale=0.8)
    options = {"nuisance": nu, "nuisance_bounds": detector.space.nuisance, "weights": weights}
    both = Waldo.calibrate(theta, mean, variance, start_from=waldo, **options)
    coverage = detector.coverage(both.critical_values(THETA, 0.9) ** 0.5, spread=np.hypot(1, 0.6))
    assert 0.88 < coverage.min() < coverage.mean() < 0.98
    assert both.settings.effective_rows < 4000


def test_a_plan_puts_rows_at_the_worst_tilt_and_draws_the_gain_from_its_constraint(detector):
    (rows, nu), space = detector.simulate(3000, 6), detector.space
    waldo = Waldo.calibrate(*rows, (0, 100), nuisance=nu, nuisance_bounds=space.nuisance)
    precision = waldo.precision(*rows, nuisance=nu)
    actual = detector.coverage(waldo.critical_values(precision.theta) ** 0.5) - 0.683
    assert np.all(np.abs(actual) < precision.band)
    _, gain, tilt, *_ = waldo.plan(*rows, precision, nuisance=nu).draw(400, np.random.default_rng(0)).T
    assert 0.4 < np.mean(tilt > 0.9) < 0.7
    assert stats.kstest(gain, stats.norm(1, 0.12).cdf).pvalue > 0.001


def test_constraints_are_cut_off_at_the_bounds():
    shares = np.array([0.01, 0.3, 0.9])
    efficiency = Parameter("efficiency", (0, 1), constraint=Normal(0.95, 0.1))
    assert efficiency.spread(shares) == pytest.approx(stats.truncnorm.ppf(shares, -9.5, 0.5, 0.95, 0.1))
    rate = Parameter("rate", constraint=LogNormal(3, 1.2))
    assert rate.spread(shares) == pytest.approx(stats.lognorm.ppf(shares, np.log(1.2), scale=3))
    assert (rate.nuisance, rate.is_strict, rate.nominal) == (True, False, 3)


def test_what_would_not_cover_is_refused(detector, waldo):
    (rows, nu), described = detector.simulate(3000, 7), detector.space.nuisance
    flat, crossed = nu.copy(), nu.copy()
    flat[:, 0] = np.linspace(0.5, 1.5, len(nu))
    crossed[::2, 1], crossed[1::2, 2] = 0.25, 10
    for given, bounds, message in [
        (flat, described, "gain has mean 1 .* not drawn from its constraint"),
        (crossed, described, "no row has .* tilt from"),
        (nu * [1, 2, 1, 1], described, "nuisance is .*, outside the bounds, tilt from"),
        (nu[:-1], described, "theta has 3,000 rows, but nuisance has 2,999"),
        (nu, described[:2], "4 column.*describes 2"),
        (None, described, "nuisance_bounds needs nuisance"),
        (np.tile(nu, 3), None, "13 parameters of interest and strict"),
    ]:
        with pytest.raises(InputError, match=message):
            Waldo.calibrate(*rows, (0, 100), nuisance=given, nuisance_bounds=bounds)
    with pytest.raises(InputError, match="give it in nuisance_bounds"):
        Waldo.calibrate(*rows, Parameter("energy", (0, 100), nuisance=True))
    with pytest.raises(InputError, match=r"has nuisance parameters .* give each row's"):
        waldo.diagnose(*rows)
    with pytest.raises(InputError, match="nominal value of b is 2, which it cannot take"):
        Parameter("b", (0, 1), nuisance=True, nominal=2)
