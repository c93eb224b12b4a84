"""Scales and listed values in a user's problem, without a cluster."""

import numpy as np
import pytest

from calibray import BoostedTrees, InputError, Parameter, Problem
from calibray.pipeline.own.simulator import Simulator
from calibray.pipeline.own.task import described_parameter

PLANETS = Parameter("planets", values=[0, 1, 5])


def simulator(*parameters, prior=None, simulate=lambda theta, rng: rng.normal(theta)):
    problem = Problem(parameters, {"trees": BoostedTrees()}, simulate, prior)
    return Simulator(problem.parameters, problem.columns, simulate, prior)


def table(simulator, rows, from_prior=False):
    rng = np.random.default_rng(0)
    return simulator.table(simulator.draw(rows, from_prior, rng), rng)


def test_each_parameter_is_drawn_evenly_on_its_scale_and_a_linear_one_as_numpy_does():
    mass, angle = Parameter("mass", (1, 1e4), scale="log"), Parameter("angle", (-1, 2))
    rows = table(simulator(mass, PLANETS, angle), 9000)
    assert np.histogram(np.log10(rows["mass"]), range(5))[0] == pytest.approx([2250] * 4, rel=0.07)
    values, counts = np.unique(rows["planets"], return_counts=True)
    assert (values.tolist(), counts) == ([0, 1, 5], pytest.approx([3000] * 3, rel=0.06))
    np.testing.assert_array_equal(rows["angle"], np.random.default_rng(0).uniform(-1, 2, (9000, 3))[:, 2])


def test_a_prior_keeps_to_the_listed_values():
    between = simulator(PLANETS, prior=lambda rows, rng: np.full(rows, 2))
    with pytest.raises(InputError, match=r"prior: row 1: theta is 2\.0, not among the values of planets"):
        table(between, 2, from_prior=True)


def test_a_problem_has_at_most_ten_parameters():
    parameters = [Parameter(name, (0, 1)) for name in "abcdefghijk"]
    assert table(simulator(*parameters[:10]), 2).num_columns == 11
    with pytest.raises(InputError, match="11 parameters, but the limit is 10"):
        simulator(*parameters)


def test_a_model_is_known_by_its_scales_and_values():
    def described(**options):
        return described_parameter(Parameter("n", (1, 4), **options))

    assert described() == described(scale="linear") == ["n", 1.0, 4.0]
    others = [
        {},
        {"scale": "log"},
        {"values": [1, 4]},
        {"values": [1, 2, 4]},
        {"values": [1, 4], "scale": "log"},
    ]
    assert len({str(described(**options)) for options in others}) == len(others)


@pytest.mark.parametrize(
    ("simulate", "cause"),
    [
        (lambda theta, rng: np.where(theta == 5, np.nan, theta), "returned nan at planets = 5$"),
        (lambda theta, rng: np.ma.masked_equal(theta, 1), "returned nan at planets = 1$"),
        (
            lambda theta, rng: [[1 / (int(n) - 5)] for [n] in theta],
            r"raised ZeroDivisionError\(.*\) at planets = 5$",
        ),
        (
            lambda theta, rng: [np.ones(1 + (n == 0)) for [n] in theta],
            r"\(1,\) at planets = [15], but \(2,\) at planets = 0",
        ),
        (lambda theta, rng: [["many"]] * len(theta), "must return an array of numbers"),
    ],
)
def test_a_fault_of_a_simulator_is_reported_with_its_theta(simulate, cause):
    with pytest.raises(InputError, match=cause):
        table(simulator(PLANETS, simulate=simulate), 1000)
