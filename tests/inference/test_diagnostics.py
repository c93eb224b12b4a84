"""Planted faults are found, correct procedures are not accused, and small samples say so."""

import numpy as np
import pytest

from calibray import Diagnosis, InputError, Waldo, diagnose_intervals


def planted(rows, seed, coverage, parameters=()):
    """The diagnosis of boxes that hold θ with the probability `coverage(theta)`."""
    rng = np.random.default_rng(seed)
    theta = rng.random((rows, *parameters))
    missed = rng.random(rows) >= coverage(theta)
    lower = (theta.T - 0.1 + 0.2 * missed).T
    return diagnose_intervals(theta, lower, lower + 0.2, [(0, 1)] * max(*parameters, 1, 1))


def test_a_five_point_dip_over_a_tenth_is_found_where_it_is():
    found = [planted(25_000, seed, lambda t: 0.683 - 0.05 * (abs(t - 0.425) < 0.05)) for seed in range(25)]
    failed = [each for each in found if each.verdict == "fail"]
    assert len(failed) >= 20
    assert all(each.worst.box[0][0] < 0.475 and each.worst.box[0][1] > 0.375 for each in failed)


def test_a_correct_procedure_passes_and_its_bands_hold_everywhere_at_once():
    found = [planted(25_000, seed, lambda t: 0.683) for seed in range(25)]
    assert sum(each.verdict == "pass" for each in found) >= 23
    assert sum(all(part.low <= 0.683 <= part.high for part in each.bins) for each in found) >= 22


def test_a_small_sample_is_inconclusive_unless_the_fault_is_gross():
    assert planted(1000, 0, lambda t: 0.683).verdict == "inconclusive"
    assert planted(1000, 0, lambda t: np.where(t > 0.9, 0.3, 0.73)).verdict == "fail"


def test_a_stretch_without_rows_cannot_pass():
    theta = np.random.default_rng(1).uniform(0, 0.8, 20_000)
    diagnosis = diagnose_intervals(theta, theta - 1, theta + 1, bounds=(0, 1))
    assert diagnosis.verdict == "inconclusive"
    assert diagnosis.bins[-1].coverage is None
    assert Diagnosis.model_validate_json(diagnosis.model_dump_json()) == diagnosis


def test_overcoverage_is_reported_and_passes():
    diagnosis = planted(25_000, 2, lambda t: np.where(t < 0.1, 0.9, 0.683))
    assert diagnosis.verdict == "pass"
    assert [region.box for region in diagnosis.overcovered] == [[(0, 0.05)], [(0.05, 0.1)]]


@pytest.mark.parametrize("parameters", [2, 3])
def test_a_fault_in_one_corner_of_several_parameters(parameters):
    assert planted(30_000, 3, lambda t: 0.683, (parameters,)).verdict == "pass"
    diagnosis = planted(30_000, 3, lambda t: 0.69 - 0.15 * np.all(t > 0.65, axis=1), (parameters,))
    assert diagnosis.verdict == "fail"
    assert np.min(diagnosis.worst.box) > 0.45


def test_an_empty_set_is_a_miss():
    theta = np.linspace(0, 1, 1000)
    lower = np.where(np.arange(1000) % 2, np.nan, theta)
    diagnosis = diagnose_intervals(theta, lower, lower)
    assert (diagnosis.coverage, diagnosis.empty_share, diagnosis.verdict) == (0.5, 0.5, "fail")


def test_the_diagnosis_is_of_the_sets_that_users_receive_not_their_hulls(two_values):
    rng = np.random.default_rng(4)
    theta = rng.uniform(-2, 3, 20_000)
    mean, variance = two_values(rng.normal(theta**2))
    waldo = Waldo.calibrate(theta[:5000], mean[:5000], variance[:5000], bounds=(-2, 3))
    theta, mean, variance = theta[5000:], mean[5000:], variance[5000:]
    sets, diagnosis = waldo.confidence_sets(mean, variance), waldo.diagnose(theta, mean, variance)
    assert diagnosis.coverage == sets.contains(theta).mean()
    assert diagnosis.mean_length == pytest.approx(sets.length.mean())
    assert diagnose_intervals(theta, sets.lower, sets.upper).coverage > diagnosis.coverage + 0.01


def test_credible_intervals_fail_at_the_bounds_where_calibrated_sets_pass(toy, waldo):
    theta, mean, variance = toy.simulate(25_000, 5)
    assert waldo.diagnose(theta, mean, variance).verdict == "pass"
    naive = diagnose_intervals(theta, mean - variance**0.5, mean + variance**0.5, toy.bounds)
    assert naive.verdict == "fail"
    assert naive.coverage == pytest.approx(0.67, abs=0.02)


def test_rows_that_calibrated_cannot_diagnose(toy, waldo):
    mixed = np.hstack([np.array(toy.simulate(100_000, 0))[:, :2000], toy.simulate(8000, 6)])
    with pytest.raises(InputError, match="already used to calibrate"):
        waldo.diagnose(*mixed)


def test_rows_that_repeat_by_chance_are_not_taken_for_shared():
    rng = np.random.default_rng(7)
    theta = np.arange(1.0, 11).repeat(200)
    waldo = Waldo.calibrate(theta, rng.poisson(theta), np.ones(2000))
    assert waldo.diagnose(theta, rng.poisson(theta), np.ones(2000)).verdict != "fail"


def test_bounds_read_off_the_rows_tolerate_a_test_sample_from_the_same_range(toy):
    waldo = Waldo.calibrate(*toy.simulate(2000, 8))
    theta, mean, variance = toy.simulate(20_000, 9)
    assert 19_900 < waldo.diagnose(theta, mean, variance).rows < 20_000
    with pytest.raises(InputError, match="outside the bounds"):
        waldo.diagnose(theta * 1.1, mean, variance)
