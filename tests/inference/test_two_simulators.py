"""A cheap simulator's calibration shapes the critical values, and the faithful rows decide."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from typer.testing import CliRunner

from calibray import InputError, Neyman, Parameter, Waldo, load
from calibray.cli.calibration import app
from calibray.inference.critical_values.guided.guide import Guide
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.statistics.protocol import VAST

GRID = np.linspace(0, 10, 201)


def wavy(theta):
    return np.exp(0.3 * np.sin(2 * theta))


def simulate(rows, seed, deviation=wavy):
    rng = np.random.default_rng(seed)
    theta = rng.uniform(0, 10, rows)
    return theta, rng.normal(theta, deviation(theta)), np.ones(rows)


def errors(waldo, deviation=wavy, level=0.683):
    return 100 * (stats.chi2.cdf(waldo.critical_values(GRID, level) / deviation(GRID) ** 2, 1) - level)


@pytest.fixture(scope="module")
def cheap():
    """Its noise is a tenth too small, which costs 5 points."""
    return Waldo.calibrate(*simulate(80_000, 0, lambda theta: 0.9 * wavy(theta)), bounds=(0, 10))


@pytest.fixture(scope="module")
def both(cheap):
    return Waldo.calibrate(*simulate(5000, 1), start_from=cheap)


def test_the_cheap_shape_makes_few_rows_go_further(cheap, both):
    alone = Waldo.calibrate(*simulate(5000, 1), bounds=(0, 10))
    assert both.bounds.tolist() == [[0, 10]]
    assert errors(cheap).mean() < -4
    assert np.abs(errors(both)).mean() < 0.8 * np.abs(errors(alone)).mean()
    assert errors(both).min() > -3
    assert errors(both, level=0.95).min() > -2


def test_the_bootstrap_foretells_the_smaller_error(both):
    foretold = both.precision(*simulate(5000, 1))
    true = np.interp(np.ravel(foretold.theta), GRID, errors(both)) / 100
    assert np.all(np.abs(true) <= foretold.band)
    assert 0.7 < np.linalg.norm(foretold.standard_error) / np.linalg.norm(true) < 1.6
    alone = Waldo.calibrate(*simulate(5000, 1), bounds=(0, 10)).precision(*simulate(5000, 1))
    assert foretold.typical_error < 0.8 * alone.typical_error


def test_the_difference_is_the_cheap_calibrations_coverage(cheap, both):
    found = both.difference
    assert found.overall.coverage == pytest.approx(0.683 + errors(cheap).mean() / 100, abs=0.02)
    assert found.is_significant
    assert f"80,000 rows would cover {found.overall}" in found.explanation
    same = Waldo.calibrate(*simulate(1000, 2, lambda theta: 0.9 * wavy(theta)), start_from=cheap)
    assert "no difference" in same.difference.explanation
    assert cheap.difference is None


@pytest.mark.parametrize("flaw", [(4, 4.2), (0, 0.3), (0, 10)], ids=["narrow", "on a bound", "everywhere"])
def test_a_cheap_simulator_with_half_the_noise_costs_no_validity(flaw):
    def flawed(theta):
        return np.where((flaw[0] <= theta) & (theta <= flaw[1]), 0.5, 1)

    cheap = Waldo.calibrate(*simulate(30_000, 3, flawed), bounds=(0, 10))
    found = errors(Waldo.calibrate(*simulate(2000, 4, np.ones_like), start_from=cheap), np.ones_like)
    alone = errors(Waldo.calibrate(*simulate(2000, 4, np.ones_like), bounds=(0, 10)), np.ones_like)
    assert errors(cheap, np.ones_like).min() < -20
    assert found.min() > -5
    assert np.abs(found).mean() < np.abs(alone).mean() + 1


def test_dips_that_too_few_faithful_rows_can_check_shorten_no_set():
    def flawed(theta):
        return np.where(np.abs(theta - 2 * np.round(theta / 2)) < 0.1, 0.6, 1)

    cheap = Waldo.calibrate(*simulate(60_000, 5, flawed), bounds=(0, 10))
    found = errors(Waldo.calibrate(*simulate(2000, 6, np.ones_like), start_from=cheap), np.ones_like)
    assert errors(cheap, np.ones_like).min() < -15
    assert found[::40].mean() > found[20::40].mean()


def test_a_cheap_simulator_that_lacks_the_crests_keeps_the_safety_bound():
    def hills(theta):
        return np.exp(0.35 * np.cos(1.3 * theta))

    cheap = Waldo.calibrate(*simulate(30_000, 7, lambda theta: hills(theta).clip(0, 1.2)), bounds=(0, 10))
    crests = [0, 1, 4, 97, 193]
    found = np.array(
        [errors(Waldo.calibrate(*simulate(2500, seed, hills), start_from=cheap), hills) for seed in range(10)]
    )
    assert errors(cheap, hills)[crests].mean() < -5
    assert found[:, crests].mean() > 1
    assert np.mean(found[:, crests] < -5) <= 0.05


def test_counts_with_a_wrong_background():
    def ratio(n, signal):
        return special.xlogy(n, np.maximum(n, 3) / (signal + 3)) + signal + 3 - np.maximum(n, 3)

    def calibrate(rows, background, **options):
        rng = np.random.default_rng(rows)
        theta = rng.uniform(0, 4, rows)
        return Neyman.calibrate(ratio, theta, rng.poisson(theta + background) * 1.0, (0, 4), **options)

    neyman = calibrate(1500, 3, start_from=calibrate(3000, 2))
    counts, grid = np.arange(40.0)[:, None], np.linspace(0, 4, 1001)
    accepted = ratio(counts, grid) <= neyman.critical_values(grid, 0.9)
    assert np.sum(stats.poisson.pmf(counts, grid + 3) * accepted, axis=0).min() > 0.87


@pytest.mark.parametrize("quantiles", [[1, 2, 4, 5, 9], [0, 0, 0, 0, 0], [3, 3, 3, VAST, VAST], [VAST] * 5])
def test_scores_keep_the_order_whatever_the_cheap_law(quantiles):
    levels, theta = np.array([0.1, 0.4, 0.683, 0.9, 0.98]), np.array([[0.5]])
    guide = Guide.of(
        CriticalTable((np.array([0.0, 1]),), levels, np.array([quantiles] * 2, float), 10**4, True)
    )
    values = np.array([-7, 0, 0.5, 3, 4, 100, VAST])
    assert np.all(np.diff(guide.scores(values, theta)) > 0)
    assert guide.statistics(guide.scores(values, theta), theta) == pytest.approx(values, abs=1e-6)


def test_it_is_stored_with_its_start(both, tmp_path):
    both.save(tmp_path / "model")
    stored = load(tmp_path / "model")
    assert np.array_equal(stored.critical_values(GRID, 0.9), both.critical_values(GRID, 0.9))
    assert stored.difference == both.difference
    assert stored.precision(*simulate(5000, 1)) == both.precision(*simulate(5000, 1))


def test_listed_values_stand_on_their_own_rows():
    def calibrate(seed, **options):
        theta = np.arange(3000.0) % 3
        mean = np.random.default_rng(seed).normal(theta, seed)
        return Waldo.calibrate(theta, mean, np.ones(3000), Parameter("n", values=range(3)), **options)

    guided = calibrate(2, start_from=calibrate(1))
    assert np.array_equal(guided.critical_values([0, 1, 2]), calibrate(2).critical_values([0, 1, 2]))


def test_a_start_that_does_not_belong_is_refused(cheap, both):
    theta, mean, variance = rows = simulate(500, 5)
    for message, arguments, options in [
        ("does not hold θ from 0 to 20", (2 * theta, mean, variance, (0, 20)), {"start_from": cheap}),
        ("itself started from another", rows, {"start_from": both}),
        ("both need the method 'adaptive'", rows, {"start_from": cheap, "method": "lightgbm"}),
        ("must be a calibration, not a str", rows, {"start_from": "model"}),
        ("already used to calibrate", rows, {"start_from": Waldo.calibrate(*rows)}),
    ]:
        with pytest.raises(InputError, match=message):
            Waldo.calibrate(*arguments, **options)
    with pytest.raises(InputError, match="another statistic"):
        Neyman.calibrate(lambda x, theta: abs(x - theta), theta, mean, start_from=cheap.neyman)


def test_the_command_starts_from_a_model(cheap, both, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cheap.save("cheap")
    pd.DataFrame(np.transpose(simulate(5000, 1)), columns=["theta", "mean", "variance"]).to_parquet(
        "t.parquet"
    )
    result = CliRunner().invoke(app, "calibrate t.parquet --out model --start-from cheap --no-bootstrap")
    assert both.difference.explanation in result.output
    assert np.array_equal(load("model").critical_values(GRID), both.critical_values(GRID))


def test_two_parameters(tmp_path):
    def deviation(theta):
        return wavy(theta[:, 0] / 2) * wavy(theta[:, 1] / 3)

    def draw(rows, seed, scale=1):
        rng = np.random.default_rng(seed)
        theta = rng.uniform(0, 10, (rows, 2))
        return theta, rng.normal(theta, scale * deviation(theta)[:, None]), np.tile(np.eye(2), (rows, 1, 1))

    cheap = Waldo.calibrate(*draw(20_000, 0, 0.85), bounds=[(0, 10), (0, 10)])
    Waldo.calibrate(*draw(3000, 1), start_from=cheap).save(tmp_path / "model")
    both, (theta, mean, variance) = pickle.loads(pickle.dumps(load(tmp_path / "model"))), draw(2000, 2)
    covered = stats.chi2.cdf(both.critical_values(theta) / deviation(theta) ** 2, 2)
    assert covered.min() > 0.633
    assert both.difference.overall.coverage < 0.64
    precision = both.precision(*draw(3000, 1))
    places = np.array(precision.theta)
    errors = stats.chi2.cdf(both.critical_values(places) / deviation(places) ** 2, 2) - 0.683
    assert np.linalg.norm(precision.standard_error) == pytest.approx(np.linalg.norm(errors), rel=0.5)
    p_values = both.p_values(theta, mean, variance)
    for level in (0.3, 0.683, 0.95, 0.99):
        assert (
            np.mean(both.confidence_sets(mean, variance, level).contains(theta) != (p_values >= 1 - level))
            < 0.001
        )
    sets = both.confidence_sets(mean[:30], variance[:30])
    assert np.all(((sets.lower <= theta[:30]) & (theta[:30] <= sets.upper))[sets.contains(theta[:30])])
