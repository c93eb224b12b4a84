"""With several parameters, a set's limits and volume agree with what it contains."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import spatial, stats

from calibray import MixtureDensity, Parameter
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.grids import grid_points
from calibray.inference.sets.construction import invert
from calibray.inference.sets.search.lattice import lattice
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot

WALDO = WaldoRoot()


def own(data, theta):
    """WALDO's statistic, as a user's own that tells nothing of its shape."""
    return WALDO(data, theta)


BOTH = pytest.mark.parametrize("statistic", [WALDO, own], ids=["built-in", "own"])


def cube(size):
    return Space.between([(0, 10)] * size)


def regions(statistic, critical, space, data):
    """`critical` is a number, or a function of θ."""
    at = critical if callable(critical) else lambda theta: np.full(len(theta), critical)
    crowded_at_ends = (1 - np.cos(np.linspace(0, np.pi, 41))) / 2
    axes = tuple(space.from_unit(np.tile(crowded_at_ends[:, None], len(space))).T)
    return invert(statistic, CriticalSurface(axes, at), space, np.asarray(data, float))


def gaussians(means, covariance):
    means = np.atleast_2d(means)
    size = means.shape[1]
    return WALDO.pack(means, np.broadcast_to(covariance, (len(means), size, size)), size)


def ball(size, radius):
    return math.pi ** (size / 2) / math.gamma(size / 2 + 1) * radius**size


def climbing_at_faces(theta, width=0.3):
    return np.sqrt(theta.shape[1] + 0.5 + 2.5 * np.exp(-np.minimum(theta, 10 - theta) / width).sum(axis=1))


@BOTH
@pytest.mark.parametrize("size", [2, 3, 10])
@pytest.mark.parametrize(("deviation", "correlation"), [(1e-3, 0), (1e-3, 0.9999), (1, 0.5), (1, 0.9999)])
def test_an_ellipsoid_has_its_closed_form(statistic, size, deviation, correlation):
    covariance = deviation**2 * ((1 - correlation) * np.eye(size) + correlation)
    means, radius = np.random.default_rng(0).uniform(4, 6, (2, size)), stats.chi2.ppf(0.683, size) ** 0.5
    sets = regions(statistic, radius, cube(size), gaussians(means, covariance))
    halves = np.array([means - sets.lower, sets.upper - means]) / (deviation * radius)
    assert 1 <= halves.min() <= halves.max() < 1.005
    assert sets.length == pytest.approx(ball(size, radius) * np.linalg.det(covariance) ** 0.5, rel=0.06)


@BOTH
@pytest.mark.parametrize("size", [2, 4, 10])
def test_the_bounds_cut_a_ball(statistic, size):
    face, corner, outside, far = np.full((4, size), 5.0)
    face[0], corner[:], outside[0], far[0] = 10, 0, -1.99, -2.01
    sets = regions(statistic, 2.0, cube(size), gaussians([face, corner, outside, far], np.eye(size)))
    cap = stats.beta((size + 1) / 2, 0.5).cdf(1 - 0.995**2) / 2
    assert sets.length / ball(size, 2) == pytest.approx([0.5, 0.5**size, cap, 0], rel=0.07)
    assert sets.upper[2] - np.maximum(outside, 0) == pytest.approx(
        [0.01] + [(4 - 1.99**2) ** 0.5] * (size - 1), rel=0.01
    )
    assert sets.is_empty.tolist() == [False, False, False, True]
    assert sets.at_lower_bound.sum(axis=1).tolist() == [0, size, 1, 0]
    assert sets.at_upper_bound.sum(axis=1).tolist() == [1, 0, 0, 0]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    size=st.sampled_from([2, 3, 4, 7]),
    deviation=st.sampled_from([1e-3, 0.1, 1.0]),
    components=st.integers(0, 3),
    seed=st.integers(0, 1000),
)
def test_whatever_a_set_contains_lies_within_its_limits(size, deviation, components, seed):
    rng, count = np.random.default_rng(seed), max(components, 1)
    factors = deviation * rng.normal(size=(count, size, size + 1)) / np.sqrt(size)
    near = rng.uniform(-1, 4, (count, size)) * deviation
    means = np.where(rng.random(near.shape) < 0.6, near, rng.uniform(0, 10, near.shape))
    if components:
        statistic, data = (
            MixtureDensity(),
            MixtureDensity.pack([[1 / count] * count], [means], [factors @ factors.mT]),
        )
        peak = MixtureDensity.components(data, size).peaks.min()
    else:
        statistic, data, peak = WALDO, gaussians(means, factors @ factors.mT), 0

    def critical(theta):
        root = climbing_at_faces(theta, 0.3 * deviation)
        return root**2 / 2 - peak if components else root

    sets = regions(statistic, critical, cube(size), data)
    points = (
        (means[:, None] + 1.3 * rng.normal(size=(count, 4000, size + 1)) @ factors.mT)
        .reshape(-1, size)
        .clip(0, 10)
    )
    held = points[regions(statistic, critical, cube(size), data.repeat(len(points), axis=0)).contains(points)]
    assert np.all((sets.lower <= held) & (held <= sets.upper))
    assert not len(held) or sets.length[0] > 0


@BOTH
def test_the_limits_hold_a_sliver_in_a_corner(statistic):
    def critical(theta):
        return 1 + 3 * np.exp(-theta.sum(axis=1) / 1e-3)

    sets = regions(statistic, critical, cube(3), gaussians([2.0, 2, 2], np.eye(3)))
    assert sets.contains([0, 0, 0])[0]
    assert not sets.contains([0.01, 0, 0])[0]
    assert sets.lower[0].tolist() == [0, 0, 0]
    assert sets.upper[0] == pytest.approx(3, abs=0.01)


@BOTH
def test_a_horn_along_an_edge_sets_a_limit(statistic):
    sets = regions(statistic, climbing_at_faces, cube(3), gaussians([0.8, 0.4, 5], np.diag([0.5, 0.2, 1])))
    assert sets.upper[0, 2] - 5 == pytest.approx(np.sqrt(8.5 - 0.64 / 0.5 - 0.16 / 0.2), rel=0.005)


def test_a_horn_that_needs_many_parameters_on_their_bounds_sets_a_limit():
    def critical(theta):
        return np.sqrt(9 + np.exp(-theta[:, 1:] / 0.01).sum(axis=1) ** 3 / 20)

    sets = regions(WALDO, critical, Space.between([(0, 20)] * 8), gaussians([10.0] + [1] * 7, np.eye(8)))
    assert sets.upper[0, 0] - 10 == pytest.approx(np.sqrt(9 + 7**3 / 20 - 7), rel=0.005)


@BOTH
def test_a_biased_prediction_has_a_circle_of_apollonius(statistic):
    """With C = |θ| / 2σ, the set has the centre 4m / 3 and the radius 2|m| / 3."""
    sets = regions(
        statistic, lambda theta: np.hypot(*theta.T) / 0.2, cube(2), gaussians([3.0, 4], 0.01 * np.eye(2))
    )
    assert np.vstack([sets.lower, sets.upper]) == pytest.approx(np.array([[2, 6], [22, 26]]) / 3, abs=0.02)
    assert sets.length == pytest.approx(ball(2, 10 / 3), rel=0.05)


@BOTH
def test_a_peak_of_the_critical_values_makes_an_island(statistic):
    def critical(theta):
        return np.maximum(1, 9 - 5 * np.linalg.norm(theta - [7, 7, 7], axis=1))

    sets = regions(statistic, critical, cube(3), gaussians([3.0, 3, 3], np.eye(3)))
    tip = 7 + 0.02 * grid_points([np.arange(-25, 26)] * 3)
    held = tip[np.linalg.norm(tip - 3, axis=1) <= critical(tip)]
    assert sets.upper[0] - held.max(axis=0) == pytest.approx(0.015, abs=0.015)


@pytest.mark.parametrize("deviation", [1, 1e4])
def test_a_ripple_of_the_critical_values_makes_a_horn(deviation):
    """The ripple is only where the set is, so a survey of the whole space says nothing of it."""

    def critical(theta):
        near = np.exp(-np.sum((theta[:, ::2] - [7, 5]) ** 8, axis=1))
        return 2 + 0.3 * near * np.maximum(1 - np.abs(theta[:, 1] - 5.8) / 0.6, 0) + 0.01 * theta[:, 1]

    sets = regions(WALDO, critical, cube(3), gaussians([5.0, 5, 5], np.diag([1, deviation**2, 1])))
    assert 0 <= sets.upper[0, 0] - 5 - np.sqrt(2.358**2 - (0.8 / deviation) ** 2) < 0.08


def test_a_narrow_spike_makes_a_horn_where_the_critical_values_climb_far():
    def critical(theta):
        near = np.exp(-(np.sum((theta[:, ::2] - [5, 5]) ** 2, axis=1) ** 2) / 50)
        spike = 0.2 * near * np.maximum(1 - np.abs(theta[:, 1] - 5.5) / 0.15, 0)
        return (
            2 + spike + np.maximum(np.abs(theta[:, 2] - 5) - 3, 0) ** 2 / 4 + np.maximum(2 - theta[:, 0], 0)
        )

    offsets = np.linspace(0.4, 0.8, 9)
    sets = regions(WALDO, critical, cube(3), gaussians([[5, 5.5 - each, 5] for each in offsets], np.eye(3)))
    crest = np.linspace([5, 5.5, 5], [8, 5.5, 5], 3001)
    tips = [crest[np.hypot(crest[:, 0] - 5, each) <= critical(crest), 0].max() for each in offsets]
    assert sets.upper[:, 0] - tips == pytest.approx(0.05, abs=0.05)


def test_a_small_island_among_high_ripples_is_found():
    peak = np.array([6.4, 4.1, 5.7, 4.4])

    def critical(theta):
        ripples = 4 + np.sin(4 * theta[:, 1:]).mean(axis=1)
        return np.maximum(ripples, 8.3 - 3 * np.linalg.norm(theta - peak, axis=1))

    sets = regions(WALDO, critical, cube(4), gaussians([4.9, 5, 5, 5], np.eye(4) / 16))
    assert sets.contains(peak)[0]
    assert 0 <= sets.upper[0, 0] - peak[0] < 0.15


@pytest.mark.parametrize("count", [8191, 131_071])
def test_a_large_lattice_leaves_no_wide_gaps(count):
    gaps = spatial.KDTree(lattice(count, 4), boxsize=1).query(np.random.default_rng(0).random((200, 4)))[0]
    assert gaps.max() < 1.2 * count**-0.25


@pytest.mark.parametrize(
    ("shape", "critical", "radius"),
    [
        (lambda distance: np.floor(distance / 0.25), 3.5, 1),
        (lambda distance: np.floor(distance / 0.001), 3.5, 0.004),
        (lambda distance: np.minimum(distance, 0.3), 0.2, 0.2),
        (lambda distance: np.where(distance < 0.3, distance, np.inf), 1.0, 0.3),
    ],
    ids=["steps", "fine steps", "capped", "infinite"],
)
def test_a_statistic_without_slopes_has_its_ball(shape, critical, radius):
    centres = np.array([[3.3, 6.1, 4.7], [7.9, 2.4, 0]])
    sets = regions(lambda x, theta: shape(np.linalg.norm(x - theta, axis=1)), critical, cube(3), centres)
    halves = np.vstack([(centres - sets.lower)[:, :2].T, (sets.upper - centres).T]) / radius
    assert 1 <= halves.min() <= halves.max() < 1.02
    assert sets.length / ball(3, radius) == pytest.approx([1, 0.5], rel=0.06)


def test_a_statistic_that_is_level_wherever_it_was_tried_is_warned_of():
    sets = regions(
        lambda x, theta: np.minimum(np.abs(x - theta).max(axis=1), 1e-6), 1e-7, cube(2), [[3.3, 6.1]]
    )
    with pytest.warns(UserWarning, match="too small to find"):
        assert sets.is_empty[0]


def test_a_statistic_with_kinks_is_followed_to_its_vertices():
    matrix, centres = np.array([[1, 1, 0], [1, -1, 1], [0, 0.3, 4]]), np.array([[4.0, 5, 6], [5.5, 3.1, 4.4]])
    sets = regions(lambda x, theta: np.abs((x - theta) @ matrix).sum(axis=1), 2.0, cube(3), centres)
    halves = np.vstack([centres - sets.lower, sets.upper - centres]) / (
        2 * np.abs(np.linalg.inv(matrix)).max(axis=0)
    )
    assert 1 <= halves.min() <= halves.max() < 1.01


def test_a_periodic_statistic_has_all_of_its_pieces():
    period = 10 / 9
    sets = regions(lambda x, theta: np.hypot(*(theta % period - x[:, None]).T), 0.05, cube(2), [0.4])
    assert np.vstack([0.35 - sets.lower, sets.upper - (10.45 - period)]) == pytest.approx(0.001, abs=0.001)
    assert sets.length == pytest.approx(81 * ball(2, 0.05), rel=0.06)


@pytest.mark.parametrize("is_built_in", [True, False])
@pytest.mark.parametrize("deviation", [1e-3, 0.2])
def test_both_modes_are_in_the_set(is_built_in, deviation):
    means = np.array([[2.0, 3, 4], [7, 8, 3]])
    data = MixtureDensity.pack([[0.5, 0.5]], [means], [[deviation**2 * np.eye(3)] * 2])
    statistic = MixtureDensity() if is_built_in else lambda data, theta: MixtureDensity()(data, theta)
    sets = regions(statistic, 2 - MixtureDensity.components(data, 3).peaks.max(), cube(3), data)
    halves = np.vstack([means.min(axis=0) - sets.lower, sets.upper - means.max(axis=0)]) / (2 * deviation)
    assert 1 <= halves.min() <= halves.max() < 1.005
    assert sets.length == pytest.approx(2 * ball(3, 2 * deviation), rel=0.06)


def test_two_gaussians_make_a_piece_where_they_cross():
    covariances = [np.diag([9, 1e-6]), np.diag([1e-6, 9])]
    data = MixtureDensity.pack([[0.5, 0.5]], [[[2, 6], [5, 3]]], [covariances])
    sets = regions(MixtureDensity(), -MixtureDensity.components(data, 2).peaks.max() - 0.1, cube(2), data)
    assert sets.contains([5, 6])[0]
    assert np.vstack([sets.lower, sets.upper]) == pytest.approx(np.array([[5, 6], [5, 6]]), abs=1e-3)


@pytest.mark.parametrize("width", [0.3, 0.01])
def test_a_ring_is_followed_all_the_way_round(width):
    sets = regions(lambda x, theta: np.abs(np.hypot(*(theta - 5).T) - x), width, cube(2), [3.0])
    assert np.vstack([5 - sets.lower, sets.upper - 5]) - 3 - width == pytest.approx(0.01, abs=0.01)
    assert sets.length == pytest.approx(12 * np.pi * width, rel=0.06)


def test_a_banana_is_followed_to_its_tips():
    def statistic(x, theta):
        return (theta[:, 0] - 5) ** 2 + ((theta[:, 1] - x - (theta[:, 0] - 5) ** 2) / 0.02) ** 2

    sets = regions(statistic, 4.0, cube(2), [2.0])
    assert np.vstack([sets.lower, sets.upper]) == pytest.approx(np.array([[3, 1.96], [7, 6]]), abs=0.01)
    assert sets.length == pytest.approx(ball(2, 2) * 0.02, rel=0.06)


def test_a_logarithmic_parameter_has_limits_on_its_scale_and_lengths_in_its_units():
    space = Space((Parameter("mass", (1e-3, 1e4), scale="log"), Parameter("width", (0, 10))))

    def statistic(x, theta):
        return np.maximum(np.abs(np.log(theta[:, 0] / x)), np.abs(theta[:, 1] - 5))

    masses = np.array([0.01, 500])
    sets = regions(statistic, 1.0, space, masses)
    assert np.log([sets.lower[:, 0] / masses, masses / sets.upper[:, 0]]) == pytest.approx(-1.003, abs=0.003)
    assert sets.length == pytest.approx(4 * np.sinh(1) * masses, rel=0.05)
    sets = regions(WALDO, 1.0, space, gaussians([100.01, 5], np.diag([1e4, 1])))
    assert sets.lower[0, 0] == pytest.approx(0.01, rel=0.01)


@pytest.mark.parametrize("is_built_in", [True, False])
@pytest.mark.parametrize(("values", "deviation"), [([0, 1, 2, 3, 5, 8], 1.3), (range(10_000), 300.0)])
def test_a_listed_parameter_is_counted(is_built_in, values, deviation):
    space, values = Space((Parameter("planets", values=values), Parameter("mass", (0, 10)))), np.array(values)

    def statistic(data, theta):
        assert np.isin(theta[:, 0], values).all()
        return WALDO(data, theta)

    mean = 2.4 * deviation
    sets = regions(
        WALDO if is_built_in else statistic, 2.0, space, gaussians([mean, 5], np.diag([deviation**2, 1]))
    )
    halves = np.sqrt(np.maximum(4 - ((values - mean) / deviation) ** 2, 0))
    held, slack = values[halves > 0], deviation // 100
    assert 0 <= held[0] - sets.lower[0, 0] <= slack
    assert 0 <= sets.upper[0, 0] - held[-1] <= slack
    assert np.isin([sets.lower[0, 0], sets.upper[0, 0]], values).all()
    assert sets.upper[0, 1] - 5 == pytest.approx(halves.max(), rel=0.005)
    assert sets.length == pytest.approx(2 * halves.sum(), rel=0.04)
    assert [sets.contains([held[1] + step, 5])[0] for step in (0, 0.5)] == [True, False]


@BOTH
def test_with_every_parameter_listed_the_set_is_counted_exactly(statistic):
    space = Space((Parameter("h11", values=range(1, 20)), Parameter("h21", values=range(102))))
    data = gaussians(
        [[7, 30], [1.2, 99.7], [5.5, 5.5]], np.array([1, 4, 0.01])[:, None, None] * [[1, 0.9], [0.9, 9]]
    )
    sets, grid = regions(statistic, 2.0, space, data), grid_points([np.arange(1.0, 20), np.arange(102.0)])
    for row in (0, 1):
        held = grid[WALDO(data[[row] * len(grid)], grid) <= 2]
        assert [*sets.lower[row], *sets.upper[row], sets.length[row]] == [
            *held.min(0),
            *held.max(0),
            len(held),
        ]
    assert (sets.is_empty[2], sets.length[2]) == (True, 0)


@BOTH
def test_numbers_depend_neither_on_other_rows_nor_on_units(statistic):
    means, units = np.random.default_rng(1).uniform(-1, 11, (12, 3)), np.array([2.0**-60, 1, 2.0**40])

    def numbers(rows, units):
        space, data = (
            Space.between(np.outer(units, [0, 10])),
            gaussians(means[rows] * units, np.diag(units**2)),
        )
        sets = regions(statistic, lambda theta: climbing_at_faces(theta / units), space, data)
        return np.column_stack([sets.lower / units, sets.upper / units, sets.length / units.prod()])

    together = numbers(slice(None), np.ones(3))
    assert np.array_equal(
        np.vstack([numbers(slice(1), np.ones(3)), numbers(slice(1, None), np.ones(3))]), together
    )
    assert numbers(slice(None), units) == pytest.approx(together, rel=1e-6)


def test_a_table_names_each_parameters_limits():
    data = gaussians([[5.0, 5], [50, 5]], np.eye(2))
    table = regions(WALDO, 1.0, cube(2), data).to_table().to_pydict()
    assert table["theta2_upper"] == [table["upper"][0][1], None]
    assert table["theta1_lower"] == [pytest.approx(4, abs=0.005), None]
    named = Space((Parameter("mass", (0, 10)), Parameter("width", (0, 10))))
    table = regions(WALDO, 1.0, named, data[:0]).to_table()
    assert table.column_names[-4:] == ["mass_lower", "mass_upper", "width_lower", "width_upper"]


@pytest.mark.parametrize(
    ("statistic", "centres"),
    [
        (lambda x, theta: np.minimum(np.abs(np.abs(theta - 5) - x), 2e-3), [3.766, 6.234]),
        (lambda x, theta: np.abs((theta - x + 0.05) % 0.1 - 0.05), 0.034 + 0.1 * np.arange(100)),
    ],
    ids=["capped", "periodic"],
)
def test_with_one_parameter_narrow_wells_and_many_pieces_are_found(statistic, centres):
    pieces = regions(statistic, 1e-3, cube(1), [1.234, 1.234]).pieces
    assert np.array(pieces) == pytest.approx(np.array([np.add.outer(centres, [-1e-3, 1e-3])] * 2))
