"""Upper limits and significances agree with closed forms, cover, and say where the simulations run out."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from matplotlib.figure import Figure
from scipy import optimize, stats

import calibray
from calibray import InputError, Neyman, Parameter, Waldo
from calibray.inference.limits.toys import EXACT_TOYS
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.storage.commits import committing

X = np.array([-1.0, 0, 1, 2])
BANDS = [1.05, 1.41, 1.96, 2.73, 3.66]
QUANTILES = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)


def draws(rows, high, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(0, high, rows) * (rng.random(rows) > 0.15), rng


def calibrated(theta, mean, variance, bounds, **options):
    """The method serves only the sets, and this one is quick."""
    variance = np.broadcast_to(variance, theta.shape)
    return Waldo.calibrate(theta, mean, variance, bounds, method="lightgbm", levels=[0.9], **options)


def gaussian_cls(x, level=0.95):
    return x + stats.norm.ppf(1 - (1 - level) * stats.norm.cdf(x))


def poisson_cls(count, background):
    def margin(signal):
        return stats.poisson.cdf(count, signal + background) / stats.poisson.cdf(count, background) - 0.05

    return optimize.brentq(margin, 0, 50)


@pytest.fixture(scope="module")
def gaussian():
    """With more rows than are kept."""
    theta, rng = draws(150_000, 7)
    return calibrated(theta, rng.normal(theta), 1, (0, 7))


@pytest.fixture(scope="module")
def small():
    theta, rng = draws(6000, 7)
    return Waldo.calibrate(theta, rng.normal(theta), np.ones(6000), Parameter("$\\mu", (0, 7), "fb"))


def test_gaussian_limits_and_bands(gaussian):
    limits = gaussian.limits(X, np.ones(4))
    assert limits.observed == pytest.approx(gaussian_cls(X), rel=0.03)
    assert limits.expected == pytest.approx(BANDS, rel=0.05)
    assert not np.any(limits.is_conservative | limits.at_upper_bound)
    assert gaussian.limits(X, np.ones(4), 0.9).observed == pytest.approx(gaussian_cls(X, 0.9), rel=0.03)
    plain = gaussian.limits([-3, *X, 6], np.ones(6), cls=False)
    assert plain.observed == pytest.approx([0, *(X + 1.645), 7], abs=0.04)
    assert plain.at_upper_bound.tolist() == [False] * 5 + [True]


def test_an_unresolved_background_tail_gives_a_flagged_limit_that_is_too_high(gaussian):
    x = np.array([-4, -6, -30])
    limits = gaussian.limits(x, np.ones(3))
    assert limits.is_conservative.all()
    assert np.all((gaussian_cls(x.clip(-6)) < limits.observed) & (limits.observed < 1.1))


@pytest.mark.parametrize("background", [0, 3])
def test_counts_tie_even_after_rounding(background):
    theta, rng = draws(80_000, 14)
    counts, seen = rng.poisson(theta + background), np.arange(6)
    waldo = calibrated(theta, counts - background + rng.normal(0, 1e-7, len(theta)), counts + 1, (0, 14))
    for error in (-1e-6, 1e-6):
        limits = waldo.limits(seen - background + error, seen + 1)
        assert limits.observed == pytest.approx([poisson_cls(each, background) for each in seen], rel=0.05)
        found = waldo.significance(seen - background + error, seen + 1)
        assert found.p == pytest.approx(stats.poisson.sf(seen - 1, background), abs=0.015)
    typical = stats.poisson.ppf(stats.norm.cdf(range(-2, 3)), background)
    assert limits.expected == pytest.approx([poisson_cls(each, background) for each in typical], rel=0.05)


@pytest.mark.parametrize(("high", "step", "slope"), [(7, 0, 1), (2000, 0, 0.97), (40, 4, 1)])
def test_plain_limits_cover_from_few_sharp_biased_or_gridded_rows(toy, high, step, slope):
    def moments(x):
        return replace(toy, bounds=(-5, 1e4)).predict(x - 5) + np.array([[5], [0]])

    rng, truth = np.random.default_rng(1), np.linspace(0.01, 1, 45) * high
    theta = step * rng.integers(high // step + 1, size=4000) if step else rng.uniform(0, high, 4000)
    waldo = calibrated(theta, *moments(rng.normal(slope * theta)), (0, high))
    limits = waldo.limits(*moments(np.add.outer(slope * truth, QUANTILES).ravel()), cls=False).observed
    coverage = np.mean(limits.reshape(45, -1) >= truth[:, None], axis=1)
    assert coverage.min() > 0.91
    assert step or np.median(coverage) < 0.97


def test_the_limit_is_the_largest_over_a_nuisance_parameter_and_bands_are_nominal():
    theta, rng = draws(40_000, 7)
    shift, nuisance = (
        rng.uniform(-0.5, 0.5, len(theta)),
        Parameter("shift", (-0.5, 0.5), nuisance=True, nominal=0.3),
    )
    mean = rng.normal(theta + shift)
    waldo = Waldo.calibrate(
        theta, mean, np.ones_like(theta), (0, 7), nuisance=shift, nuisance_bounds=nuisance
    )
    limits = waldo.limits(X, np.ones(4))
    # At a bound of ν so few rows leave a margin, which may only raise a limit.
    assert limits.observed / gaussian_cls(X + 0.5) == pytest.approx(1.03, abs=0.06)
    assert limits.expected[1:] / gaussian_cls(X + 0.8) == pytest.approx(1.03, abs=0.06)
    assert waldo.significance(2, 1).sigma == pytest.approx([1.5], abs=0.1)

    plan = waldo.neyman.toy_plan("mass")
    assert plan.points == pytest.approx(np.array([[0, -0.5], [0, 0.3], [0, 0.5]]))
    first, second, third = (
        plan.summarise(WaldoRoot.pack(rng.normal(shift, 1, 300_000), np.ones(300_000), 1), point)
        for point, (_, shift) in enumerate(plan.points)
    )
    with pytest.raises(InputError, match="every point of the plan needs toys"):
        waldo.neyman.with_toys(first + second)
    found = Waldo(waldo.neyman.with_toys(first + second + third)).significance(4, 1)
    assert (found.sigma[0], found.scope) == (pytest.approx(3.5, abs=0.1), "global")


def test_toys_add_in_any_order_and_carry_the_significance_until_they_run_out(gaussian, tmp_path):
    x = np.array([-1, 1, 2, 4, 8])
    before = gaussian.significance(x, np.ones(5))
    assert before.sigma[:3] == pytest.approx([0, 1, 2], abs=0.05)
    assert (before.is_floor.tolist(), before.scope) == ([False] * 3 + [True] * 2, "local")
    assert 3 < before.sigma[3] <= before.sigma[4] < 4
    assert gaussian.significance(4, 1, null=2.5).sigma == pytest.approx([1.5], abs=0.05)

    plan, toys = gaussian.neyman.toy_plan(), np.random.default_rng(0).normal(size=2_000_000)
    a, b, c = (
        plan.summarise(np.column_stack([each, np.ones(len(each))])) for each in np.split(toys, [7, 10**6])
    )
    assert pickle.dumps(a + b + c) == pickle.dumps(c + (b + a))
    gaussian.neyman.with_toys(a + b + c).save(tmp_path / "model")
    after = calibray.load(tmp_path / "model").significance(x, np.ones(5))
    beyond = np.sum(toys >= x[:, None], axis=1)
    counted = (beyond.clip(10) + 1) / (len(toys) + 1)
    assert (after.p[3:].tolist(), beyond[3] < EXACT_TOYS < beyond[2]) == (counted[3:].tolist(), True)
    assert np.all((counted <= after.p) & (after.p < 1.01 * counted))
    assert (after.is_floor.tolist(), after.toys) == ([False] * 4 + [True], len(toys))


def test_a_statistic_of_your_own_and_listed_values():
    theta, rng = draws(30_000, 7)
    options = {"method": "lightgbm", "levels": [0.9]}
    neyman = Neyman.calibrate(
        lambda x, theta: abs(x - theta) - 3, theta, rng.normal(theta), (0, 7), **options
    )
    assert neyman.limits(X).observed == pytest.approx(gaussian_cls(X), rel=0.06)
    assert neyman.significance([-1, 2]).sigma == pytest.approx([0, 2], abs=0.08)
    theta = theta.round()
    listed = calibrated(theta, rng.normal(theta), 1, Parameter("planets", values=range(8)))
    assert listed.limits([-0.5, 1, 2], np.ones(3)).observed.tolist() == [1, 2, 3]


def test_the_command_writes_what_python_gives(small, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small.save("model")
    pd.DataFrame({"p": [7, 8, 9], "mean": [0.5, -9, 9], "variance": 1}).to_csv("data.csv", index=False)
    outcome = cli("limits", "model", "data.csv", "--out=limits.csv", "--level=0.9")
    assert all(
        each in outcome.stdout for each in ("1 conservative", "1 at the upper bound", "floor", "local")
    )
    table, limits = pd.read_csv("limits.csv"), small.limits([0.5, -9, 9], np.ones(3), 0.9)
    assert table.limit.to_numpy() == pytest.approx(limits.observed)
    assert table.loc[0, "expected_m2":"expected_p2"].tolist() == pytest.approx(limits.expected)
    assert (table.input_p.tolist(), table.sigma_is_floor.tolist()) == ([7, 8, 9], [False, False, True])
    assert (table.p[0], table.sigma[0]) == pytest.approx((0.31, 0.5), abs=0.07)
    cli("limits", "model", "data.csv", "--out=plain.csv", "--no-cls")
    assert pd.read_csv("plain.csv").limit.tolist() == pytest.approx([2.145, 0, 7], abs=0.15)
    assert "p-value, cls, belt" in cli("plot", "model", "data.csv", "--out=a.pdf").stdout
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")

    Neyman(WaldoRoot(), replace(small.neyman.calibration, kept=None)).save("older")
    for words, cause in (
        (["limits", "older", "--out=b.csv"], "calibrate again"),
        (["limits", "model", "--out=b.csv", "--level=0.9999"], "simulate more"),
        (["limits", "model", "--out=data.csv"], "would be lost"),
        (["plot", "model", "--out=b.txt"], "must end in .pdf"),
        (["plot", "model", "--out=b.png", "--row=4"], "has no row 4"),
        (["plot", "model", "--out=b.png", "--kind=contours"], "is for two parameters"),
    ):
        outcome = cli(*words, "data.csv")
        assert (outcome.status, cause in outcome.stderr, list(tmp_path.glob("b.*"))) == (2, True, [])


@pytest.mark.parametrize("name", ["kept.points", "kept.brief", "kept.weights", "toys.highest", "toys.bins"])
def test_damaged_rows_or_toys_are_refused(small, tmp_path, name):
    toys = small.neyman.toy_plan().summarise(np.ones((5, 2)))
    with committing(tmp_path / "model", "model") as folder:
        small.neyman.with_toys(toys).write(folder)
        arrays = safetensors.numpy.load((folder / "calibration.safetensors").read_bytes())
        arrays[name] = -arrays[name][1:] if name == "kept.brief" else -arrays[name]
        (folder / "calibration.safetensors").write_bytes(safetensors.numpy.save(arrays))
    with pytest.raises(InputError, match=r"calibration\.safetensors: is damaged"):
        calibray.load(tmp_path / "model")


def test_the_pictures_cross_their_levels_at_the_printed_results(small):
    first, second, third = Figure().subplots(1, 3)
    theta, p = calibray.plot_p_values(small, 3, 1, ax=first, levels=0.9).lines[0].get_data()
    (ends,) = small.confidence_sets(3, 1, 0.9).pieces[0]
    assert theta[p >= 0.1][[0, -1]] == pytest.approx(ends, abs=0.02)
    limits = small.limits(1, 1)
    for line, limit in zip(
        calibray.plot_cls(small, 1, 1, ax=second).lines, (*limits.observed, limits.expected[2]), strict=False
    ):
        assert np.interp(limit, *line.get_data()) == pytest.approx(0.05, abs=0.001)
    (belt,) = calibray.plot_belt(small, 3, 1, ax=third, levels=0.9).collections[0].get_paths()
    inside = belt.contains_points([(3, end + step) for end in ends for step in (-0.03, 0.03)])
    assert inside.tolist() == [False, True, True, False]


def test_the_belt_keeps_the_observed_variance_where_the_mean_does_not_fix_it():
    theta, rng = draws(3000, 8)
    variance = rng.choice([0.25, 4], len(theta))
    waldo = calibrated(theta, rng.normal(theta, np.sqrt(variance)), variance, (0, 8))
    (belt,) = (
        calibray.plot_belt(waldo, 4, 0.25, ax=Figure().subplots(), levels=0.9).collections[0].get_paths()
    )
    x = np.linspace(2.5, 5.5, 200)
    assert belt.contains_points(np.column_stack([x, x + 0.6])).all()
    assert not belt.contains_points(np.column_stack([x, x + 1.1])).any()


@pytest.mark.parametrize("side", [-1, 1])
def test_negative_weights_cancel_in_their_own_tail(side):
    theta, rng = draws(120_000, 7)
    # Half of the rows that are not plain cancel the other half.
    kind, noise = rng.choice(3, len(theta), p=[0.7, 0.15, 0.15]), rng.normal(size=len(theta))
    mean = theta + np.where(kind == 0, noise, 1.5 * side + 0.7 * noise)
    waldo = calibrated(theta, mean, 1, (0, 7), weights=np.where(kind == 2, -1, 1))
    assert np.mean(waldo.limits(X[1:], np.ones(3)).observed / gaussian_cls(X[1:])) == pytest.approx(
        1, abs=0.04
    )
    assert waldo.significance([1, 2], [1, 1]).sigma == pytest.approx([1, 2], abs=0.1)
