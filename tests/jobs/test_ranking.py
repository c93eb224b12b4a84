import numpy as np
import pytest

from calibray.studies.compare.ranking import Result, differences, ranked


def result(name, value, rng, shared=0.0, fails=False):
    """A spread of 10 over seeds, and an error of 10 from the rows, besides what all results share."""
    value += rng.normal(0, 10)
    return Result(name, value + rng.normal(0, 10, (3, 1)), value + shared + rng.normal(0, 10, (20, 1)), fails)


@pytest.mark.parametrize(("is_higher_better", "order"), [(False, "cba"), (True, "abc")])
def test_a_result_whose_coverage_fails_is_neither_ranked_nor_paired(is_higher_better, order):
    rng = np.random.default_rng(0)
    results = [
        result(name, value, rng, fails=name == "d")
        for name, value in zip("abcd", (900, 600, 300, 0), strict=True)
    ]
    assert "".join(each.name for each in ranked(results, is_higher_better)) == order
    gains = {each.first + each.second: each.gain[0] for each in differences(results, is_higher_better)}
    sign = -1 if is_higher_better else 1
    assert gains == pytest.approx({"ab": 300 * sign, "ac": 600 * sign, "bc": 300 * sign}, abs=50)


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 0.07), (90, 0.95, 1)])
def test_pairing_finds_a_gain_below_the_shared_error_and_seldom_a_false_one(gain, least, most):
    rng, alarms = np.random.default_rng(1), []
    for _ in range(300):
        shared = rng.normal(0, 200, (20, 1))
        results = [result(name, 3000 - gain * (name == "d"), rng, shared) for name in "abcd"]
        alarms.append(any(each.is_significant[0] for each in differences(results)))
    assert least <= np.mean(alarms) <= most
