"""On and beside a bound, where rounds put most rows: the coverage, and what the bootstrap says of it."""

import numpy as np
import pytest
from scipy import stats

from calibray import Waldo


@pytest.mark.parametrize("bound", [0, 10])
def test_a_simulator_that_is_quiet_on_a_bound_alone_shortens_no_set_beside_it(bound):
    found = []
    for rng in map(np.random.default_rng, range(4)):
        distance = np.r_[np.zeros(700), 0.6 * rng.random(700) ** 2, rng.uniform(0, 10, 3000)]
        theta = np.abs(bound - distance)
        mean = rng.normal(theta, np.where(distance == 0, 0.4, 0.5))
        waldo = Waldo.calibrate(theta, mean, np.full(len(theta), 0.25), (0, 10))
        found.append(stats.chi2.cdf(waldo.critical_values(np.abs(bound - np.array([1e-4, 0.01]))), 1))
    assert np.min(found) > 0.633


def test_the_bootstrap_looks_within_a_few_sets_of_a_bound():
    rng = np.random.default_rng(0)
    theta = np.r_[rng.random(2000), np.zeros(700), rng.uniform(0, 0.004, 700)]
    rows = theta, rng.normal(theta, 0.002).clip(0, 1), np.full(len(theta), 0.002**2)
    waldo = Waldo.calibrate(*rows, (0, 1))
    places = np.linspace(0.001, 0.02, 100)
    means = (places + 0.002 * stats.norm.ppf(np.arange(0.5, 1000)[:, None] / 1000)).clip(0)
    worst = np.mean(((means - places) / 0.002) ** 2 <= waldo.critical_values(places), axis=0).max() - 0.683
    precision = waldo.precision(*rows)
    near = np.array(precision.standard_error)[np.ravel(precision.theta) < 0.025]
    assert worst > 0.1
    assert near[1:].max() > 0.1


@pytest.mark.parametrize("size", [1, 2])
def test_no_rows_are_promised_to_cure_ties(size):
    rng = np.random.default_rng(0)
    theta = rng.uniform(0, 6, (6000, size))
    rows = theta, rng.poisson(theta + 1) - 1.0, np.tile(np.eye(size), (6000, 1, 1))
    waldo = Waldo.calibrate(*rows, [(0, 6)] * size)
    plan = waldo.plan(*rows, waldo.precision(*rows))
    assert max(plan.precision.lasting) > 0.08
    assert "not for lack of rows: the statistic has ties" in plan.explanation(0.03)
    if size == 1:
        assert plan.rows_for(0.06) < 500
