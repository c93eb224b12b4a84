"""Later rows of T′ go where the coverage is least certain, and their number is about right."""

import numpy as np
import pytest
from scipy import stats

from calibray import InputError, Parameter, Waldo
from calibray.inference.critical_values.design import first_theta
from calibray.inference.gaps import check_covered
from calibray.inference.space import Space


@pytest.fixture(scope="module")
def planned(toy):
    rows = toy.simulate(4000, 0)
    waldo = Waldo.calibrate(*rows, toy.bounds)
    return rows, waldo, waldo.plan(*rows, waldo.precision(*rows))


def in_rounds(space, simulate, sizes, seed):
    """The rows, their calibration, and the plan after the last round."""
    rng = np.random.default_rng(seed)
    rows = simulate(first_theta(space, sizes[0], rng), rng)
    for size in [*sizes[1:], 0]:
        waldo = Waldo.calibrate(*rows, space.parameters)
        plan = waldo.plan(*rows, waldo.precision(*rows))
        rows = tuple(map(np.concatenate, zip(rows, simulate(plan.draw(size, rng), rng), strict=True)))
    return rows, waldo, plan


def gaussian(theta, rng, deviation=1):
    size = theta.shape[1]
    return theta, rng.normal(theta, deviation), np.tile(np.eye(size), (len(theta), 1, 1))


def test_the_first_round_reaches_every_corner_and_takes_only_listed_values():
    space = Space((Parameter("mass", (1, 1e4), scale="log"), Parameter("n", values=[0, 1, 5])))
    theta = first_theta(space, 20_000, np.random.default_rng(0))
    assert set(theta[:, 1]) == {0, 1, 5}
    assert np.mean(theta[:, 0] < 100) == pytest.approx(0.5, abs=0.02)
    assert all(np.all(theta == [mass, n], axis=1).sum() > 100 for mass in (1, 1e4) for n in (0, 5))


def test_chosen_rows_cut_the_worst_error_where_as_many_uniform_ones_do_not(toy, planned):
    rows, _, plan = planned
    chosen = plan.draw(4000, np.random.default_rng(1))[:, 0]
    assert np.mean(np.abs(chosen) > 4) > 0.5
    worst = [
        np.abs(toy.errors(Waldo.calibrate(*np.hstack([rows, more]), toy.bounds))).max()
        for more in (toy.simulate(None, 2, chosen), toy.simulate(4000, 2))
    ]
    assert worst[0] < 6 < worst[1]


def test_the_rows_that_it_asks_for_reach_the_precision(toy, planned):
    rows, _, plan = planned
    assert f"About {plan.rows_for(0.02):,} more rows" in plan.explanation(0.02)
    more = toy.simulate(None, 4, plan.draw(plan.rows_for(0.02), np.random.default_rng(3))[:, 0])
    waldo = Waldo.calibrate(*np.hstack([rows, more]), toy.bounds)
    errors = np.sort(waldo.precision(*np.hstack([rows, more])).standard_error)
    # The steep fall inside a bound is often guarded as a jump, and a place or two overcovers beside it.
    assert 0.013 < errors[-3] < 0.025
    assert errors[-1] < 0.05
    assert np.sqrt(np.mean(toy.errors(waldo) ** 2)) < 2
    assert "no more rows" in plan.explanation(0.5)


def test_a_listed_value_with_few_rows_gets_the_next_ones():
    theta = np.repeat([0.0, 1, 2, 3], [3000, 3000, 100, 3000])
    rows = theta, np.random.default_rng(0).normal(theta), np.ones(len(theta))
    waldo = Waldo.calibrate(*rows, Parameter("n", values=range(4)))
    assert np.all(waldo.plan(*rows, waldo.precision(*rows)).draw(1000, np.random.default_rng(1)) == 2)


def test_a_round_gives_rows_to_the_listed_values_that_chance_left_without():
    space = Space((Parameter("n", values=range(200)),))
    (theta, *_), _, _ = in_rounds(space, gaussian, [750, 3500], 0)
    assert np.unique(theta[:750]).size < np.unique(theta).size == 200


def test_rows_that_crowd_around_a_chance_gap_do_not_get_it_refused():
    rng, space = np.random.default_rng(0), Space.between((0, 100))
    theta = rng.uniform(0, 100, (700, 1))
    rows = gaussian(theta[np.abs(theta[:, 0] - 50) > 0.75], rng)
    waldo = Waldo.calibrate(*rows, space.parameters)
    crowd = 50 + rng.choice([-1, 1], (300, 1)) * rng.uniform(0.75, 2, (300, 1))
    with pytest.raises(InputError, match="no row has θ from 49"):
        check_covered(np.vstack([rows[0], crowd]), space)
    drawn = waldo.plan(*rows, waldo.precision(*rows)).draw(100, rng)
    check_covered(np.vstack([rows[0], crowd, drawn]), space)


def test_rounds_reach_the_edges_and_cut_the_error_in_the_corners():
    space = Space.between([(0, 10)] * 3)
    (theta, *_), waldo, plan = in_rounds(space, gaussian, [6000, 9000], 0)
    on_bounds = np.sum(theta[6000:] % 10 == 0, axis=1)
    assert np.all(np.bincount(on_bounds) > 300)
    places = np.array([[0, 0, 0], [10, 0, 10], [0, 5, 10], [10, 10, 2]])
    assert stats.chi2.cdf(waldo.critical_values(places), 3) == pytest.approx([0.74] * 4, abs=0.07)
    assert "not for lack of rows" not in plan.explanation(0.05)


def test_other_rows_and_an_error_in_points_are_refused(toy, planned):
    _, waldo, plan = planned
    with pytest.raises(InputError, match="needs the 4,000 calibration rows"):
        waldo.plan(*toy.simulate(100, 1), plan.precision)
    with pytest.raises(InputError, match="is two points"):
        plan.rows_for(2)
