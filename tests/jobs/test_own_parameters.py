"""Scales and listed values in a user's problem, without a cluster."""

import numpy as np
import pytest

from calibray import BoostedTrees, InputError, Parameter, Problem
from calibray.studies.own_problem import OwnProblem, OwnSettings

PLANETS = Parameter("planets", values=[0, 1, 5])


def problem(*parameters, prior=None):
    return Problem(parameters, {"trees": BoostedTrees()}, lambda theta, rng: rng.normal(theta), prior)


def test_each_parameter_is_drawn_evenly_on_its_scale_and_a_linear_one_as_numpy_does():
    mass, angle = Parameter("mass", (1, 1e4), scale="log"), Parameter("angle", (-1, 2))
    rows = problem(mass, PLANETS, angle).simulated(9000, False, np.random.default_rng(0))
    assert np.histogram(np.log10(rows["mass"]), range(5))[0] == pytest.approx([2250] * 4, rel=0.07)
    values, counts = np.unique(rows["planets"], return_counts=True)
    assert (values.tolist(), counts) == ([0, 1, 5], pytest.approx([3000] * 3, rel=0.06))
    np.testing.assert_array_equal(rows["angle"], np.random.default_rng(0).uniform(-1, 2, (9000, 3))[:, 2])


def test_a_prior_keeps_to_the_listed_values():
    between = problem(PLANETS, prior=lambda rows, rng: np.full(rows, 2))
    with pytest.raises(InputError, match=r"prior: row 1: theta is 2\.0, not among the values of planets"):
        between.simulated(2, True, np.random.default_rng(0))


def test_a_problem_has_at_most_ten_parameters():
    parameters = [Parameter(name, (0, 1)) for name in "abcdefghijk"]
    assert problem(*parameters[:10]).simulated(2, False, np.random.default_rng(0)).num_columns == 11
    with pytest.raises(InputError, match="11 parameters, but the limit is 10"):
        problem(*parameters)


def test_a_model_is_known_by_its_scales_and_values():
    def described(**options):
        own = OwnProblem(problem(Parameter("n", (1, 4), **options)), OwnSettings(shape=(1,), training={}), [])
        return own.description("trees")["parameters"]

    assert described() == described(scale="linear") == [["n", 1.0, 4.0]]
    others = [
        {},
        {"scale": "log"},
        {"values": [1, 4]},
        {"values": [1, 2, 4]},
        {"values": [1, 4], "scale": "log"},
    ]
    assert len({str(described(**options)) for options in others}) == len(others)
