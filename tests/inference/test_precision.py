"""The bootstrap foretells the error that a finite T′ leaves."""

import re

import numpy as np
import pytest
from scipy import stats

from calibray import Parameter, Waldo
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


def test_a_boosters_error_is_foretold_too(toy):
    rows = toy.simulate(3000, 12)
    precision = Waldo.calibrate(*rows, method="lightgbm", levels=[0.683]).precision(*rows, resamples=10)
    assert 0.01 < precision.typical_error < 0.06
    assert precision.explanation.count("may be too short") == 1


def test_the_margin_of_a_small_sample_counts_and_the_band_holds(toy):
    samples = [toy.simulate(600, seed) for seed in range(30, 36)]
    mass = Parameter("mass", toy.bounds, "GeV")
    waldos = [Waldo.calibrate(*rows, mass) for rows in samples]
    precisions = [waldo.precision(*rows) for waldo, rows in zip(waldos, samples, strict=True)]
    # Eleven values of θ are common to the two grids.
    true = np.array([toy.errors(waldo)[::5] for waldo in waldos]) / 100
    errors, bands = np.array([[each.standard_error[::4], each.band[::4]] for each in precisions]).swapaxes(
        0, 1
    )
    assert np.linalg.norm(errors) == pytest.approx(np.linalg.norm(true), rel=0.3)
    assert np.all(np.abs(true) <= bands, axis=1).sum() >= 5
    assert re.search(r"mass = -?5 GeV, where sets may be too long", precisions[0].explanation)


def test_listed_values_have_the_binomial_error_of_their_own_rows():
    theta = np.repeat([0, 1, 5], [10_000, 2500, 10_000])
    rows = theta, np.random.default_rng(13).normal(theta), np.ones(len(theta))
    precision = Waldo.calibrate(*rows, Parameter("planets", values=[0, 1, 5])).precision(*rows)
    assert precision.standard_error == pytest.approx(stats.bernoulli(0.683).std() / [100, 50, 100], rel=0.02)
    assert "planets = 1." in precision.explanation


def test_a_record_without_parameters_or_excess_still_reads():
    errors = (
        '"theta": [[0], [1]], "standard_error": [0.01, 0.03], "band": [0.03, 0.09], "typical_error": 0.02'
    )
    ends = '"thin_ends": [{"low": 0, "high": 0.1, "rows": 7}]'
    precision = Precision.model_validate_json(
        f'{{"level": 0.9, "rows": 900, "resamples": 10, {errors}, {ends}}}'
    )
    assert precision.rows_needed(0.02) == 900
    assert "7 with θ from 0 to 0.1" in precision.explanation
