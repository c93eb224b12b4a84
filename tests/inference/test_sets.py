"""Sets are exactly the θ that the tests accept, whatever their shape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibray.inference.sets.extents import measure_extents
from calibray.inference.sets.inversion import invert_margin, invert_waldo


@given(
    critical=st.lists(st.floats(0, 5), min_size=2, max_size=40),
    mean=st.floats(-3, 13),
    deviation=st.floats(1e-3, 20),
)
def test_solved_ends_agree_with_testing_every_point(critical, mean, deviation):
    nodes, points = np.linspace(0, 10, len(critical)), np.linspace(0, 10, 997)
    sets = invert_waldo(np.full(997, mean), np.full(997, deviation), nodes, np.array(critical))
    margin = np.abs(mean - points) - deviation * np.interp(points, nodes, critical)
    clear = np.abs(margin) > 1e-9
    assert np.array_equal(sets.contains(points)[clear], margin[clear] < 0)
    assert np.all(np.diff(np.ravel(sets.pieces[0])) >= 0)


@given(levels=st.lists(st.floats(0.001, 0.9999), min_size=2, max_size=2), seed=st.integers(0, 100))
def test_sets_nest(toy, waldo, levels, seed):
    _, mean, variance = toy.simulate(50, seed)
    inner, outer = (waldo.confidence_sets(mean, variance, level) for level in sorted(levels))
    for small, large in zip(inner.pieces, outer.pieces, strict=True):
        assert all(any(a - 1e-12 <= low and high <= b + 1e-12 for a, b in large) for low, high in small)


@pytest.mark.parametrize("level", [0.3, 0.683, 0.9123, 0.999])
def test_p_values_agree_with_the_sets(toy, waldo, level):
    rows = toy.simulate(20_000, 11)
    inside = waldo.confidence_sets(*rows[1:], level).contains(rows[0])
    assert np.array_equal(waldo.p_values(*rows) >= 1 - level, inside)


def test_p_values_match_the_normal_law_away_from_the_bounds(waldo):
    assert waldo.p_values([0, 1, -1.96], 0.0, 1.0) == pytest.approx([1, 0.317, 0.05], abs=0.008)
    assert 0 < waldo.p_values(0.0, 4.9, 1e-4)[0] < 1e-4


def test_a_hull_is_not_the_set_and_an_empty_set_has_no_ends():
    nodes, critical = np.array([0.0, 4, 5, 6, 10]), np.array([9.0, 1, 0, 1, 1])
    sets = invert_waldo(np.array([7.0, 30.0]), np.ones(2), nodes, critical)
    assert sets.to_table().to_pydict() == {
        "pieces": [[[0, 2], [6, 8]], []],
        "lower": [0, None],
        "upper": [8, None],
        "length": [4, 0],
        "at_lower_bound": [True, False],
        "at_upper_bound": [False, False],
    }
    assert sets.contains(4.0).tolist() == [False, False]


def test_a_set_that_reaches_a_bound_says_so(toy, waldo):
    sets = waldo.confidence_sets(*toy.predict(np.array([-7.0, 0, 7])))
    assert (sets.lower[0], sets.upper[2]) == (-5, 5)
    assert sets.at_lower_bound.tolist() == [True, False, False]
    assert sets.at_upper_bound.tolist() == [False, False, True]


def test_no_rows_give_no_sets(waldo):
    assert len(waldo.confidence_sets([], []).to_table()) == 0


def test_any_statistic_has_its_ends_solved_for_however_narrow():
    def margin(data, theta):
        return np.abs(np.abs(theta[..., 0] - data[:, 0]) - data[:, 1]) - data[:, 2]

    data = np.array([[5, 2, 0.5], [3.14159, 0, 1e-6], [50, 0, 1], [0, 0, 99]])
    sets = invert_margin(margin, data, np.array([0.0, 10.0]))
    assert np.diff(sets.offsets).tolist() == [2, 1, 0, 1]
    assert sets.ends.ravel() == pytest.approx([2.5, 3.5, 6.5, 7.5, 3.141589, 3.141591, 0, 10], abs=1e-10)


@pytest.mark.parametrize("radii", [(0.2, 0.3), (1e-4, 2e-4), (1e-3, 0.3)])
def test_the_volume_and_projections_of_an_ellipse(radii):
    def margin(data, theta):
        return np.sum(((theta - data) / radii) ** 2, axis=1) - 1

    centres = np.array([[0.413, 0.52], [0.0, 0.52], [9, 9]])
    extents = measure_extents(margin, centres, np.array([[0.0, 1], [0, 1]]))
    assert extents.volume == pytest.approx(np.pi * np.prod(radii) * np.array([1, 0.5, 0]), rel=0.04)
    assert (extents.upper[0] - centres[0]) / radii == pytest.approx(1, abs=0.08)
    assert extents.lower[1, 0] == 0
    assert np.isnan(extents.lower[2]).all()
