"""The bootstrap foretells the error that a finite T′ leaves."""

import numpy as np
import pytest
from scipy import stats

from calibray import Waldo
from calibray.inference.critical_values.precision import Precision


def test_the_bootstrap_matches_the_binomial_error_of_a_pivot():
    rng = np.random.default_rng(10)
    theta = rng.uniform(0, 1000, 2000)
    rows = theta, rng.normal(theta), np.ones(2000)
    precision = Waldo.calibrate(*rows).precision(*rows)
    binomial = stats.bernoulli(0.683).std() / np.sqrt(2000)
    assert binomial < precision.typical_error < 1.5 * binomial
    assert np.all(np.array(precision.band) > 1.9 * np.array(precision.standard_error))
    assert 4 * 2000 < precision.rows_needed(precision.typical_error / 2) < 6 * 2000
    assert len(precision.thin_ends) == 2
    assert Precision.model_validate_json(precision.model_dump_json()) == precision


def test_the_bootstrap_foretells_the_true_error(toy):
    samples = [toy.simulate(10_000, seed) for seed in range(20, 26)]
    waldos = [Waldo.calibrate(*rows, toy.bounds) for rows in samples]
    precision = waldos[0].precision(*samples[0])
    true = np.sqrt(np.mean([toy.errors(waldo) ** 2 for waldo in waldos]))
    assert 100 * np.sqrt(np.mean(np.square(precision.standard_error))) == pytest.approx(true, rel=0.35)
    assert not precision.thin_ends


def test_a_booster_is_refitted_to_distinct_resamples(toy):
    rows = toy.simulate(3000, 12)
    precision = Waldo.calibrate(*rows, method="lightgbm", levels=[0.683]).precision(*rows, resamples=10)
    assert 0.01 < precision.typical_error < 0.06
