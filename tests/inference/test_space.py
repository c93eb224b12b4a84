"""The parameter space: scales, listed values, and what it refuses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibray import InputError, Parameter
from calibray.inference.gaps import check_covered
from calibray.inference.space import Space

MIXED = Space(
    (
        Parameter("mass", (1, 1e4), "GeV", scale="log"),
        Parameter("tilt", (-1, 3)),
        Parameter("n", values=[0, 1, 5]),
    )
)


@given(st.lists(st.floats(0, 1), min_size=3, max_size=3))
def test_the_unit_cube_maps_onto_the_space_and_back(unit):
    theta = MIXED.from_unit(np.array(unit))
    assert np.all((MIXED.bounds[:, 0] <= theta) & (theta <= MIXED.bounds[:, 1]))
    assert MIXED.to_unit(theta) == pytest.approx(unit, abs=1e-12)


def test_draws_are_even_on_each_scale():
    theta = MIXED.draw(30_000, np.random.default_rng(0))
    assert np.median(theta[:, :2], axis=0) == pytest.approx([100, 1], rel=0.07)
    assert [np.mean(theta[:, 2] == value) for value in (0, 1, 5)] == pytest.approx([1 / 3] * 3, abs=0.01)


def test_the_scale_follows_the_rows_unless_it_is_stated():
    theta = np.c_[np.geomspace(1, 1e4, 500), np.linspace(1, 1e4, 500), np.geomspace(1, 1e4, 500)]
    stated = [Parameter("a", (1, 1e4)), Parameter("b", (1, 1e4)), Parameter("c", (1, 1e4), scale="linear")]
    assert [each.scale for each in Space.of(stated, theta).parameters] == ["log", "linear", "linear"]


def test_single_precision_is_forgiven_and_a_value_that_is_not_listed_is_not():
    space = Space((Parameter("x", values=[0.1, 0.2, 0.7]),))
    assert space.check_inside(np.float32([[0.1], [0.7]]).astype(float)).ravel().tolist() == [0.1, 0.7]
    with pytest.raises(InputError, match=r"row 2: theta is 0\.3, not among the values of x"):
        space.check_inside(np.array([[0.2], [0.3]]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "must be finite"),
        ({"bounds": (0, 1), "scale": "log"}, "must be positive"),
        ({"bounds": (1, 2), "scale": "logarithmic"}, "'linear' or 'log'"),
        ({"values": [1]}, "from 2 to 10,000"),
        ({"values": [1, 2, 2]}, "all differ"),
        ({"values": range(10**12)}, "from 2 to 10,000"),
        ({"bounds": (0, 9), "values": [1, 2]}, "both bounds and values"),
    ],
)
def test_a_parameter_that_makes_no_sense_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Parameter("x", **arguments)


def test_listed_values_and_their_pairs_all_need_rows():
    space = Space((Parameter("a", values=[0, 1]), Parameter("b", values=range(30))))
    theta = space.draw(5000, np.random.default_rng(1))
    assert check_covered(theta, space) is None
    with pytest.raises(InputError, match="no row has a from 0 to 1 and b = 7"):
        check_covered(theta[theta[:, 1] != 7], space)
    with pytest.raises(InputError, match="no row has a = 1 and b = 7"):
        check_covered(theta[np.any(theta != [1, 7], axis=1)], space)


def test_many_rows_on_a_bound_do_not_make_the_others_a_grid():
    theta = np.r_[np.random.default_rng(2).random(300), np.zeros(10_000)]
    assert check_covered(theta[:, None], Space.between((0, 1))) is None
