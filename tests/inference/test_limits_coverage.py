"""One-sided results hold where the law of the data changes quickly, with θ or with nuisance parameters."""

import numpy as np
import pytest
from scipy import stats

from calibray import Parameter
from calibray.inference.limits.kept import KeptRows
from calibray.inference.limits.one_sided import OneSided
from calibray.inference.limits.signed import Studentised
from calibray.inference.limits.windows import Surroundings
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot

QUANTILES = stats.norm.ppf((np.arange(500) + 0.5) / 500)


def packed(x, variance=1):
    return WaldoRoot.pack(np.ravel(x), np.broadcast_to(variance, np.size(x)), 1)


def one_sided(high, theta, data, nu=()):
    """The part of a calibration that limits use, for θ from 0 and each ν from −1 to 1."""
    nuisance = [Parameter(f"nu{axis}", (-1, 1), nuisance=True) for axis in range(len(nu))]
    signal = Parameter("signal", (0, high))
    signed = Studentised(WaldoRoot(), signal)
    kept = KeptRows.of(signed, np.column_stack([theta, *nu]), data)
    return OneSided(Surroundings(signed, kept, Space((signal, *nuisance))), toys=None)


def coverage(tests, truth, x):
    """Of plain 95% limits at each true θ, given the quantiles of x there."""
    limits = tests.limits(packed(x), 0.95, cls=False).observed
    return np.mean(limits.reshape(len(truth), -1) >= truth[:, None], axis=1)


@pytest.mark.parametrize(
    ("high", "rows", "law"),
    [
        (1000, 10_000, lambda theta, z, above: theta + z * (1 + above)),
        (1000, 60_000, lambda theta, z, above: 0.9 * theta + z * (3 - 2 * above)),
        (40, 20_000, lambda theta, z, above: theta + z * (2 - above)),
        (10, 20_000, lambda theta, z, above: theta + z - above),
    ],
    ids=["sharp", "sharp and biased", "noise falls", "bias"],
)
def test_limits_and_significances_hold_on_either_side_of_a_jump(high, rows, law):
    rng, jump = np.random.default_rng(0), 0.61 * high
    theta, truth = rng.uniform(0, high, rows), jump + np.array([-1e-6, 1e-6])
    tests = one_sided(high, theta, packed(law(theta, rng.normal(size=rows), theta > jump)))
    x = law(truth[:, None], QUANTILES, truth[:, None] > jump)
    assert coverage(tests, truth, x).min() > 0.93
    away = high * np.linspace(0.7, 0.95, 11)
    found = coverage(tests, away, law(away[:, None], QUANTILES, True))
    assert np.median(found) == pytest.approx(0.95, abs=0.015)
    for null, data in zip(truth, x, strict=True):
        assert np.mean(tests.significance(packed(data), null).p <= 0.1) < 0.13


def test_a_smooth_bias_is_no_jump():
    rng = np.random.default_rng(0)
    theta = rng.uniform(0, 9, (10, 1000))
    found = [one_sided(9, each, packed(0.6 * rng.normal(each) + 3)).stretches for each in theta]
    assert sum(len(each) > 1 for each in found) <= 1


def test_limits_cover_where_a_sharp_prediction_saturates():
    rng, truth = np.random.default_rng(0), np.add.outer([50, 400], np.arange(-3, 4)).ravel()
    theta = rng.uniform(0, 500, 20_000)
    tests = one_sided(500, theta, packed(rng.normal(theta).clip(50, 400)))
    assert coverage(tests, truth, np.add.outer(truth, QUANTILES).clip(50, 400)).min() > 0.93


def test_the_lowest_counts_are_covered_when_the_range_is_far_too_wide():
    rng, seen = np.random.default_rng(0), np.arange(5)
    theta = rng.uniform(0, 3000, 20_000)
    counts = rng.poisson(theta)
    tests = one_sided(3000, theta, packed(counts, counts + 0.5))
    for level in (0.95, 0.99):
        limits = tests.limits(packed(seen, seen + 0.5), level, cls=False).observed
        assert stats.poisson.cdf(seen, limits).max() < 1.5 * (1 - level)


@pytest.mark.parametrize(
    ("worst", "law"),
    [
        ([-1, 1, 1], lambda z, nu: z + 0.8 * nu[0] * nu[1] * nu[2]),
        ([0.5, -0.5], lambda z, nu: z - 1.5 * np.exp(-((nu[0] - 0.5) ** 2 + (nu[1] + 0.5) ** 2) / 0.12)),
    ],
    ids=["a product of three", "a peak inside"],
)
def test_limits_cover_where_nuisance_parameters_act_together(worst, law):
    rng, truth = np.random.default_rng(0), np.arange(1.0, 6)
    theta, nu = rng.uniform(0, 6, 20_000), rng.uniform(-1, 1, (len(worst), 20_000))
    tests = one_sided(6, theta, packed(theta + law(rng.normal(size=20_000), nu)), nu)
    assert coverage(tests, truth, truth[:, None] + law(QUANTILES, worst)).min() > 0.925


def test_toys_go_to_an_inner_worst_case_and_to_both_ends_of_every_nuisance_parameter():
    rng = np.random.default_rng(0)
    theta, nu = rng.uniform(0, 6, 30_000) * (rng.random(30_000) > 0.5), rng.uniform(-1, 1, (6, 30_000))
    x = rng.normal(theta) - np.sum((nu[3:] - 0.5) ** 2, axis=0) / 2
    points = one_sided(6, theta, packed(x), nu).toy_plan(()).points[:, 1:]
    corners = points[np.all(np.abs(points) == 1, axis=1)]
    assert np.all(np.ptp(corners, axis=0) == 2)
    assert np.sum((points[:, 3:] - 0.5) ** 2, axis=1).min() / 2 < 0.1


def test_a_chance_bump_at_one_node_does_not_hold_up_every_limit():
    """The seed is one whose rows happen to call for a narrow term near θ = 3.45."""
    rng = np.random.default_rng(0)
    theta = rng.uniform(0, 7, 10_000) * (rng.random(10_000) > 0.15)
    rng.random(10_000)
    limits = one_sided(7, theta, packed(rng.normal(theta))).limits(packed([0, 1]), 0.95, cls=True)
    assert limits.observed == pytest.approx([1.96, 2.73], rel=0.05)


def test_limits_do_not_depend_on_the_size_of_a_constant_variance():
    rng = np.random.default_rng(0)
    theta = rng.uniform(0, 7, 5000)
    x = rng.normal(theta)
    plain, tiny = (
        one_sided(7 * unit, theta * unit, packed(x * unit)).limits(packed(unit), 0.95, cls=True).observed
        / unit
        for unit in (1, 1e-9)
    )
    assert tiny == pytest.approx(plain, rel=0.01)
