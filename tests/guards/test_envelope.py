import json

import numpy as np
import pytest
from scipy import stats

from calibray import InputError
from calibray.guards.envelope import Envelope, withheld_share
from calibray.guards.probes import made_up
from calibray.guards.quantities import ArrayQuantities
from calibray.guards.screening import Tally, reasons
from calibray.guards.sets import ScreenedSets, has_reason
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.construction import invert
from calibray.inference.space import Space

SIMULATORS = {
    "sharp": (1, lambda t, rng: rng.normal(np.hstack([t, t**2, np.sin(6 * t)]), 1e-5)),
    "heavy tails": (2, lambda t, rng: t[:, :1] + (1 + 5 * t[:, 1:]) * rng.standard_cauchy((len(t), 6))),
    "counts": (1, lambda t, rng: rng.poisson(0.01 + 100 * t)),
    "rare counts": (1, lambda t, rng: rng.poisson(t**8 * np.geomspace(1, 1e-4, 8))),
    "narrow mode": (1, lambda t, rng: rng.normal(t + 30 * (abs(t - 0.5) < 0.003))),
    "sum of ten": (10, lambda t, rng: rng.normal(np.column_stack([t, t.sum(1)]), 0.01)),
    "product of four": (4, lambda t, rng: rng.normal(np.column_stack([t, t.prod(1)]), 0.01)),
}


def readings(theta, rng, noise=1):
    return rng.normal(100 * theta * [1, 1], noise)


def fitted(parameters, simulate, rows=6000, copies=1):
    rng = np.random.default_rng(0)
    x = simulate(theta := rng.random((rows, parameters)), rng).astype(float)
    arrays, space = ArrayQuantities.of(["x"], x.shape[1:]), Space.between([(0, 1)] * parameters)
    values = arrays.measure(x).repeat(copies, 0)
    return arrays.measure, Envelope.fit(arrays.quantities, values, theta.repeat(copies, 0), space)


@pytest.mark.parametrize("name", SIMULATORS)
def test_the_simulators_own_rows_pass_on_the_bounds_and_in_the_corners(name):
    (parameters, simulate), rng = SIMULATORS[name], np.random.default_rng(1)
    measure, envelope = fitted(parameters, simulate)
    for place in 0, 0.5, 1:
        values = measure(simulate(np.full((10_000, parameters), place), rng).astype(float))
        assert Tally(envelope).add(values).outlying <= 500
        for level in 0.683, 0.99:
            assert has_reason(reasons(envelope, values, level)).mean() <= withheld_share(level)


def test_a_gaussians_fences_are_past_its_exact_quantiles_and_not_far_past():
    _, envelope = fitted(1, lambda theta, rng: rng.normal(size=theta.shape))
    x = np.linspace(0, 50, 5001)[:, None]
    assert stats.norm.isf(0.025) < x[(envelope.past_inner(x) > 0).any(1)].min() < 3.2
    edges = [x[has_reason(reasons(envelope, x, level))].min() for level in (0.683, 0.95, 0.999)]
    assert stats.norm.isf(0.001) < edges[0] == edges[1] < edges[2]
    assert edges[0] < 15


def test_noise_shows_in_how_readings_agree_though_each_is_in_range():
    (_, envelope), rng = fitted(1, readings), np.random.default_rng(2)
    noisy = readings(rng.uniform(0.2, 0.8, (1000, 1)), rng, noise=2)
    with pytest.raises(InputError, match=r"agree with each other too badly.*; or say so"):
        Tally(envelope).add(noisy).check(False, "say so")
    assert "may not cover" in Tally(envelope).add(noisy).check(True, "say so")
    found = reasons(envelope, np.array([[50, 51], [20, 80], [50, 5e4]]), 0.683)
    assert found[0] is None
    assert found[1].endswith("for the rest of the observation")
    assert found[2].endswith("x[1] is too high")


@pytest.mark.parametrize(("rows", "outlying"), [(3, 3), (100, 14), (10_000, 570)])
def test_a_sample_is_refused_from_the_binomial_limit_on_whatever_its_batches(rows, outlying):
    _, envelope = fitted(1, readings)
    assert stats.binom.sf(outlying - 1, rows, 0.05) <= 0.001 < stats.binom.sf(outlying - 2, rows, 0.05)
    for count in outlying - 1, outlying:
        tally, values = Tally(envelope), np.repeat([[50.0, 50], [500, 500]], [rows - count, count], axis=0)
        for batch in np.array_split(values, 3):
            tally.add(batch)
        assert (tally.complaint() is not None) == (count == outlying)
    assert f"x[0] is too high, such as row {rows - outlying + 1}, where it is 500" in tally.complaint()


def test_copies_of_the_rows_change_nothing():
    assert fitted(1, readings, copies=5)[1] == fitted(1, readings)[1]


def test_nothing_that_is_stored_is_a_row():
    rng = np.random.default_rng(0)
    x = readings(rng.random((6000, 1)), rng)
    stored = []
    json.loads(fitted(1, readings)[1].model_dump_json(), parse_float=lambda text: stored.append(float(text)))
    assert not np.isin([*stored, *made_up(x.repeat(20, axis=0)).ravel()], x).any()


def test_made_up_rows_keep_whole_numbers_and_half_keep_an_order():
    rng = np.random.default_rng(0)
    rows = made_up(np.column_stack([rng.poisson(3, 500), np.sort(rng.exponential(size=(500, 9)))]))
    assert np.all(rows[:, 0] % 1 == 0)
    assert np.all(rows >= 0)
    assert np.all(np.diff(rows[:8, 1:]) > 0)


@pytest.mark.parametrize("parameters", [1, 2])
@pytest.mark.parametrize("reason", [["no", "no"], ["no", None]])
def test_sets_keep_their_shapes_when_some_or_all_are_withheld(parameters, reason):
    space, reason = Space.between([(0, 10)] * parameters), np.array(reason, object)
    critical = CriticalSurface(tuple(space.bounds), lambda points: np.ones(len(points)))
    has_set = ~has_reason(reason)

    def distance(x, theta):
        return np.linalg.norm(x - theta.reshape(x.shape), axis=1)

    sets = ScreenedSets(invert(distance, critical, space, np.full((has_set.sum(), parameters), 5.0)), reason)
    expected = np.where(has_set, 2 if parameters == 1 else np.pi, np.nan)
    np.testing.assert_allclose(sets.to_table()["length"], expected, rtol=0.05)
    for theta in np.full((1, parameters), 5), np.full((2, parameters), 5):
        assert sets.contains(theta).tolist() == has_set.tolist()
