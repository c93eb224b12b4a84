"""Sets are exactly the θ that the tests accept, whatever their shape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from calibray import MixtureDensity, Parameter, TabulatedDensity
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.construction import invert
from calibray.inference.sets.inversion import invert_waldo
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot

LINE = Space.between((0, 10))


def sets_below(critical, statistic, data, space=LINE):
    return invert(
        statistic,
        CriticalSurface((space.bounds[0],), lambda theta: np.full(len(theta), critical)),
        space,
        data,
    )


@given(
    critical=st.lists(st.floats(0, 5), min_size=2, max_size=40),
    mean=st.floats(-3, 13),
    deviation=st.floats(1e-3, 20),
)
def test_solved_ends_agree_with_testing_every_point(critical, mean, deviation):
    nodes, points = np.linspace(0, 10, len(critical)), np.linspace(0, 10, 997)
    sets = invert_waldo(np.full(997, mean), np.full(997, deviation), nodes, np.array(critical), LINE)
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
    sets = invert_waldo(np.array([7.0, 30.0]), np.ones(2), nodes, critical, LINE)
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
        return np.abs(np.abs(theta - data[:, 0]) - data[:, 1]) - data[:, 2]

    data = np.array([[5, 2, 0.5], [3.14159, 0, 1e-6], [50, 0, 1], [0, 0, 99]])
    sets = sets_below(0.0, margin, data)
    assert np.diff(sets.offsets).tolist() == [2, 1, 0, 1]
    assert sets.ends.ravel() == pytest.approx([2.5, 3.5, 6.5, 7.5, 3.141589, 3.141591, 0, 10], abs=1e-10)


def test_a_narrow_piece_is_found_beside_a_wide_one():
    def kinked(data, theta):
        return np.minimum(np.abs(theta - 2) - 1, 100 * np.abs(theta - data) - 1e-4)

    sets = sets_below(0.0, kinked, np.array([7.123]))
    assert sets.ends.ravel() == pytest.approx([1, 3, 7.123 - 1e-6, 7.123 + 1e-6], abs=1e-10)


def test_a_mixture_keeps_its_narrowest_piece():
    means, deviations = np.array([2, 7.1234, 8.5]), np.array([0.3, 1e-7, 1e-4])
    data = MixtureDensity.pack([[1 / 3] * 3], means.reshape(1, 3, 1), deviations.reshape(1, 3, 1, 1) ** 2)
    halves = deviations * np.sqrt(2 * (3 + stats.norm.logpdf(0, 0, deviations) - np.log(3)))
    assert (sets_below(3.0, MixtureDensity(), data).ends.T - means) / halves == pytest.approx(
        np.outer([-1, 1], [1, 1, 1])
    )


def test_a_table_keeps_a_spike_between_two_close_knots():
    table = TabulatedDensity(knots=[0, 2, 4, 7.1, 7.10001, 7.10002, 10])
    sets = sets_below(1.0, table, np.array([[-2.0, 0, -2, -2, 0, -2, -2]]))
    assert sets.ends.ravel() == pytest.approx([1, 3, 7.100005, 7.100015], abs=1e-10)


def test_a_logarithmic_parameter_is_scanned_on_its_scale():
    def statistic(data, theta):
        return np.abs(np.log10(theta)[:, None] - data).min(axis=1)

    sets = sets_below(
        0.1, statistic, np.array([[-5.0, -4, 1]]), Space((Parameter("rate", (1e-6, 100), scale="log"),))
    )
    assert np.log10(sets.ends.ravel()) == pytest.approx([-5.1, -4.9, -4.1, -3.9, 0.9, 1.1])


@pytest.mark.parametrize("is_built_in", [True, False])
@given(critical=st.lists(st.integers(0, 6), min_size=7, max_size=7), mean=st.integers(-4, 24))
def test_a_listed_parameter_has_runs_of_its_values(is_built_in, critical, mean):
    values = np.array([0.0, 1, 2, 3, 5, 8, 9])

    def own(data, theta):
        assert np.isin(theta, values).all()
        return WaldoRoot()(data, theta)

    surface = CriticalSurface((values,), lambda theta: np.interp(theta[:, 0], values, critical))
    data = WaldoRoot.pack(np.full(7, mean / 2), np.ones(7), 1)
    sets = invert(WaldoRoot() if is_built_in else own, surface, Space((Parameter("n", values=values),)), data)
    accepted = np.abs(values - mean / 2) <= critical
    edges = np.flatnonzero(np.diff(accepted, prepend=False, append=False)).reshape(-1, 2)
    assert sets.pieces == [values[edges - [0, 1]].tolist()] * 7
    assert np.array_equal(sets.contains(values), accepted)
    assert not sets.contains(values + 0.5).any()
    assert sets.length[0] == accepted.sum()
