"""Weighted, repeated and related rows. The population has x ~ N(θ, 1), so coverage has a closed form."""

import pickle

import numpy as np
import pytest
from scipy import stats

from calibray import Diagnosis, InputError, Neyman, Parameter, Waldo, diagnose_intervals
from calibray.inference.diagnostics.summary import summary_rows
from calibray.inference.overlap import check_independent, sketch_rows
from calibray.inference.space import Space
from calibray.inference.weighting.effective import EffectiveRows
from calibray.inference.weighting.groups import group_labels

INSIDE = np.linspace(1, 9, 33)


def calibrated(theta, x, **options):
    return Waldo.calibrate(theta, x, np.ones(len(x)), (0, 10), **options)


def coverage(waldo, level=0.683):
    return stats.chi2.cdf(waldo.critical_values(INSIDE, level), 1)


def chosen(theta, data, weights=None, groups=None, bounds=None):
    """The effective rows, for the distance between θ and the data."""
    theta, data = theta.reshape(len(theta), -1), data.reshape(len(data), -1)
    own = np.linalg.norm(data - theta, axis=1)
    return EffectiveRows.of(theta, data, Space.of(bounds, theta), weights, groups, lambda: own).chosen


def too_wide(rng, shape):
    """Noise that is drawn 1.5 times too wide, and the weights that make it standard."""
    noise = rng.normal(0, 1.5, shape)
    return noise, np.exp(-np.sum(noise.reshape(len(noise), -1) ** 2, axis=1) * (1 - 1 / 1.5**2) / 2)


def with_subtraction(rng, rows):
    """A fifth of the rows have narrow noise and the weight −1. The others make up for them."""
    is_negative = rng.random(rows) < 0.2
    noise = rng.normal(0, np.where(is_negative, 0.6, 1))
    ratio = stats.norm.pdf(noise, scale=0.6) / stats.norm.pdf(noise)
    return noise, np.where(is_negative, -1, (1 + 0.2 * ratio) / 0.8)


@pytest.mark.parametrize("draw", [too_wide, with_subtraction])
@pytest.mark.parametrize(
    "spectrum", [np.ones_like, lambda t: 1e30 * np.exp(-3 * t), lambda t: 30 ** (t // 4)]
)
def test_sets_cover_the_weighted_population_whatever_the_spectrum_of_theta(draw, spectrum):
    rng = np.random.default_rng(0)
    theta, (noise, weights) = rng.uniform(0, 10, 30_000), draw(rng, 30_000)
    waldo = calibrated(theta, theta + noise, weights=weights * spectrum(theta))
    for level in (0.683, 0.95):
        assert coverage(waldo, level) == pytest.approx(level, abs=0.015)
    kish = weights.sum() ** 2 / np.sum(weights**2)
    assert 0.7 * kish < waldo.settings.effective_rows < 1.02 * kish


@pytest.mark.parametrize("draw", [too_wide, with_subtraction])
def test_weights_hold_for_a_sharp_prediction_whose_bias_dwarfs_its_noise(draw):
    rng = np.random.default_rng(1)
    theta, (noise, weights) = rng.uniform(0, 10, 40_000), draw(rng, 40_000)
    rows = chosen(theta, 2 * theta + 1 + 1e-4 * noise, weights)
    assert np.mean(noise[rows] < 1) == pytest.approx(stats.norm.cdf(1), abs=0.008)


def test_weights_hold_with_several_parameters_and_a_spectrum_along_each():
    rng = np.random.default_rng(2)
    theta, (noise, weights) = rng.uniform(0, 10, (30_000, 3)), too_wide(rng, (30_000, 3))
    rows = chosen(theta, theta + noise, weights * np.exp(-theta.sum(axis=1)))
    assert len(rows) > weights.sum() / weights.max()
    for part in (theta[rows].min(axis=1) > 5, theta[rows].max(axis=1) < 5):
        assert part.mean() == pytest.approx(1 / 8, abs=0.03)
        assert stats.kstest(np.sum(noise[rows[part]] ** 2, axis=1), "chi2", [3]).pvalue > 0.01


def test_toys_that_are_sorted_by_their_weight_keep_it():
    rng = np.random.default_rng(3)
    theta, (noise, weights) = np.arange(11.0).repeat(2000), too_wide(rng, 22_000)
    order = np.lexsort((weights, theta))
    rows = order[chosen(theta[order], (theta + noise)[order], weights[order])]
    assert np.mean(np.abs(noise[rows]) < 1) == pytest.approx(0.683, abs=0.01)
    assert np.array_equal(np.sort(rows), chosen(theta, theta + noise, weights))


@pytest.mark.parametrize(("centre", "deviation"), [(0, 0.85), (-1, 1)])
def test_a_tail_of_few_and_heavy_rows_keeps_its_weight(centre, deviation):
    rng = np.random.default_rng(10)
    theta, noise = rng.uniform(0, 10, 80_000), rng.normal(centre, deviation, 80_000)
    weights = stats.norm.pdf(noise) / stats.norm.pdf(noise, centre, deviation)
    beyond = np.abs(noise)[:, None] > [1, 2, 2.5, 3]
    rows = chosen(theta, theta + noise, weights)
    assert beyond[rows].mean(axis=0) == pytest.approx(weights @ beyond / weights.sum(), rel=0.12)


def test_one_heavy_miss_is_no_cluster_of_misses():
    failed = 0
    for rng in map(np.random.default_rng, range(1000, 1014)):
        theta, noise = rng.uniform(0, 10, 10_000), rng.normal(-1, 1, 10_000)
        ends = theta + noise - 3, theta + noise + 3
        failed += diagnose_intervals(theta, *ends, (0, 10), 0.9973, weights=np.exp(noise)).verdict == "fail"
    assert failed <= 1


def test_the_effective_rows_have_the_variance_of_as_many_plain_ones():
    rng, pulls = np.random.default_rng(4), []
    for _ in range(60):
        theta, (noise, weights) = rng.uniform(0, 10, 1500), with_subtraction(rng, 1500)
        rows = chosen(theta, theta + noise, weights)
        for part in np.split(rows[np.argsort(theta[rows])][: len(rows) // 4 * 4], 4):
            pulls.append((np.mean(np.abs(noise[part]) < 1) - 0.6827) * np.sqrt(len(part) / 0.2166))
    assert abs(np.mean(pulls)) < 0.2
    assert 0.8 < np.std(pulls) < 1.1


@pytest.mark.parametrize(
    "design", [lambda rng: rng.uniform(0, 10, 1100), lambda _: np.arange(11.0).repeat(100)]
)
def test_copies_equal_weights_and_rows_without_weight_change_nothing(design):
    rng = np.random.default_rng(5)
    x = rng.normal(theta := design(rng))
    expected = calibrated(theta, x).critical_values(INSIDE)
    copied = calibrated(np.tile(theta, 5), np.tile(x, 5))
    padded = calibrated(np.tile(theta, 2), np.append(x, x + 9), weights=np.repeat([1e-20, 0], 1100))
    for waldo in copied, padded:
        assert np.array_equal(waldo.critical_values(INSIDE), expected)
    assert (copied.settings.rows, copied.settings.effective_rows) == (5500, 1100)


def test_copies_are_one_row_with_a_weight():
    rng = np.random.default_rng(6)
    x, times = rng.normal(theta := rng.uniform(0, 10, 4000)), rng.poisson(1, 4000)
    rows = np.arange(4000).repeat(times)
    assert np.array_equal(rows[chosen(theta[rows], x[rows])], chosen(theta, x, times))
    rows = np.arange(4000).repeat(np.where(theta > 8, 5, 1))
    assert 3950 < len(set(rows[chosen(theta[rows], x[rows])])) <= 4000


@pytest.mark.parametrize(("size", "correlation"), [(5, 0), (5, 0.8), (5, 0.9999), (50, 0), (50, 0.9999)])
@pytest.mark.parametrize("is_declared", [False, True])
def test_related_rows_count_by_their_measured_correlation(size, correlation, is_declared):
    rng, groups = np.random.default_rng(7), np.arange(20_000) // size
    noise = correlation**0.5 * rng.normal(size=20_000)[groups] + (1 - correlation) ** 0.5 * rng.normal(
        size=20_000
    )
    theta = rng.uniform(0, 10, 20_000)[groups] + is_declared * rng.normal(0, 0.01, 20_000)
    rows = chosen(theta, theta + noise, groups=groups.astype(str) if is_declared else None)
    effects = [
        np.var(event.reshape(-1, size).sum(axis=1)) / size / np.var(event)
        for event in np.abs(noise) > np.array([[1], [1.4], [1.8]])
    ]
    assert len(rows) == pytest.approx(20_000 / max(1, *effects), rel=0.15)
    assert correlation or is_declared or len(rows) == 20_000


def test_groups_that_huddle_in_theta_leave_no_gap():
    rng, groups = np.random.default_rng(8), np.arange(300).repeat(6)
    theta = rng.uniform(0, 9.99, 300)[groups] + rng.uniform(0, 1e-6, 1800)
    assert coverage(calibrated(theta, rng.normal(theta), groups=groups)).min() > 0.633
    kept = np.abs(theta - 5) > 1
    with pytest.raises(InputError, match="no row has θ from 3"):
        calibrated(theta[kept], rng.normal(theta[kept]), groups=groups[kept])


def test_a_tail_that_negative_weights_cancel_does_not_waste_the_other_rows():
    rng = np.random.default_rng(9)
    theta, kind = rng.uniform(0, 10, 18_000), np.arange(18_000) % 6
    noise = rng.normal(0, np.where(kind < 4, 1, 3))
    rows = chosen(theta, theta + noise, np.where(kind == 5, -1, 1))
    # The weighted share of |noise| > 1.81, which is 7%, has the variance of that of 2,600 plain rows.
    assert len(rows) == pytest.approx(2600, rel=0.25)
    assert np.mean(np.abs(noise[rows]) < 1) == pytest.approx(0.683, abs=0.03)


TOYS = {
    "continuous": lambda rng, theta: rng.normal(theta),
    "single precision": lambda rng, theta: rng.normal(1000 + theta).astype(np.float32),
    "rounded": lambda rng, theta: rng.normal(theta).round(2),
    "clipped": lambda rng, theta: rng.normal(theta).clip(1, 10),
    "counts": lambda rng, theta: rng.poisson(theta).astype(float),
    "counts that never overlap": lambda rng, theta: np.sqrt(rng.poisson(1000 * theta)),
    "several counts": lambda rng, theta: rng.poisson(theta[:, None], (len(theta), 2)) @ [1, np.pi],
    "a perfect classifier": lambda _, theta: theta,
}


@pytest.mark.parametrize("name", TOYS)
def test_toys_on_a_grid_count_in_full_and_are_never_taken_for_shared(name):
    rng, theta = np.random.default_rng(8), np.arange(1.0, 11).repeat(1000)
    data = TOYS[name](rng, theta)
    assert len(chosen(theta, data)) == 10_000
    assert np.array_equal(group_labels(theta, data), np.arange(10_000))
    if name != "single precision":
        check_independent(sketch_rows(theta[:, None], data), theta[:, None], TOYS[name](rng, theta), "train")


@pytest.mark.parametrize(("rare", "others"), [(100, 1), (6, 1), (30, 40)])
def test_a_value_of_theta_that_is_oversampled_many_times_has_copies(rare, others):
    theta = np.repeat([0.0, 1, 2, 3], [500, 500, 500, rare])
    data, rng = np.random.default_rng(22).normal(theta), np.random.default_rng(23)
    rows = np.repeat(np.arange(len(theta)), np.where(theta == 3, rng.integers(35, 45, len(theta)), others))
    assert group_labels(theta[rows], data[rows]).max() + 1 == len(theta)


@pytest.mark.parametrize(("columns", "decimals"), [(3, 1), (8, 0), (100, 0)])
def test_copies_of_digitised_rows_on_a_grid_are_found(columns, decimals):
    rng, theta = np.random.default_rng(20), np.arange(1.0, 11).repeat(500)
    data = rng.normal(theta[:, None], 2, (5000, columns)).round(decimals)
    rows = rng.integers(5000, size=5000)
    labels = group_labels(theta[rows], data[rows])
    # A few rows do recur at the next θ, and stay apart.
    assert len(set(zip(rows, labels, strict=True))) == pytest.approx(len(set(rows)), rel=0.005)
    assert labels.max() == pytest.approx(len(set(rows)), rel=0.005)


@pytest.mark.parametrize(
    "second",
    [
        lambda rng, first: first**2,
        lambda rng, first: rng.poisson(30, len(first)),
        lambda rng, first: first + rng.poisson(3, len(first)),
        lambda rng, first: rng.random(len(first)) < 0.01,
    ],
    ids=["determined", "independent", "correlated", "a rare flag"],
)
def test_pairs_of_counts_on_a_coarse_grid_are_no_copies(second):
    rng, theta = np.random.default_rng(21), np.tile([10, 100, 300, 1000.0], 2000)
    first = rng.poisson(theta)
    assert group_labels(theta, np.column_stack([first, second(rng, first)])).max() == 7999


def test_listed_values_relate_no_rows_and_a_repeated_table_of_counts_is_seen():
    rng, theta = np.random.default_rng(9), np.arange(500.0).repeat(20)
    assert len(chosen(theta, theta, bounds=Parameter("count", values=range(500)))) == 10_000
    theta = np.arange(1.0, 11).repeat(200)
    assert len(chosen(np.tile(theta, 3), np.tile(rng.poisson(theta), 3))) == 2000
    theta = rng.uniform(0, 10, 2000)
    rows = rng.integers(0, 2000, 2000)
    assert group_labels(theta[rows], rng.poisson(theta)[rows]).max() + 1 == len(set(rows))


def test_labels_join_copies_sets_and_groups_through_one_another():
    rng = np.random.default_rng(10)
    theta = np.append(rng.random(200).repeat(2), np.zeros(500))
    groups = np.append([0, 1, 1], np.arange(3, 900))
    for data in rng.normal(size=(900, 3)), rng.integers(2**64, size=900, dtype=np.uint64):
        data[-1] = data[-2]
        sizes = np.bincount(group_labels(theta, data, groups))
        assert sizes[:199].tolist() == [4] + [2] * 198
        assert sizes[199:].max() <= 2


@pytest.mark.parametrize(
    "design", [lambda rng: rng.uniform(0, 10, 2000), lambda _: np.arange(10.0).repeat(200)]
)
def test_copies_leave_the_guard_against_overlap_on(design):
    rng = np.random.default_rng(11)
    x, rows = rng.normal(theta := design(rng)), rng.integers(0, 2000, 3000)
    with pytest.raises(InputError, match="already used to calibrate"):
        calibrated(theta[rows], x[rows]).diagnose(theta, x, np.ones(2000))


def test_the_bootstrap_the_levels_and_the_stored_model_follow_the_effective_rows(tmp_path):
    rng = np.random.default_rng(12)
    rows = (theta := rng.uniform(0, 10, 1000)), rng.normal(theta), np.ones(1000)
    copies = np.tile(rows, 5)
    Waldo.calibrate(*copies).save(tmp_path / "model")
    waldo = Waldo.load(tmp_path / "model")
    precision, plain = waldo.precision(*copies), Waldo.calibrate(*rows).precision(*rows)
    assert (precision.standard_error, precision.effective_rows) == (plain.standard_error, 1000)
    assert precision.explanation.startswith("5,000 calibration rows (1,000 effective) fix")
    with pytest.raises(InputError, match="there are 1,000 effective"):
        waldo.critical_values(5, 0.999)
    with pytest.raises(InputError, match="the same rows, weights and groups"):
        waldo.precision(*copies, weights=rng.random(5000))


def test_a_diagnosis_is_of_the_weighted_population():
    rng = np.random.default_rng(13)
    theta, (noise, weights) = rng.uniform(0, 10, 40_000), too_wide(rng, 40_000)
    x, weights = theta + noise, weights * np.exp(-theta / 5)
    found = diagnose_intervals(theta, x - 1, x + 1, (0, 10), weights=weights)
    assert (found.verdict, found.rows) == ("pass", 40_000)
    assert found.coverage == pytest.approx(np.average(np.abs(noise) <= 1, weights=weights))
    assert found.coverage == pytest.approx(0.683, abs=3 * found.coverage_error)
    assert sum(each.rows for each in found.bins) == found.effective_rows
    assert f"40,000 rows ({found.effective_rows:,} effective)" in str(summary_rows(found))
    assert diagnose_intervals(theta, x - 0.9, x + 0.9, (0, 10), weights=weights).verdict == "fail"
    older = Diagnosis.model_validate_json(found.model_dump_json(exclude={"effective_rows"}))
    assert older.effective_rows == 40_000


@pytest.mark.parametrize("blur", [0, 0.01])
@pytest.mark.parametrize("level", [0.683, 0.999])
def test_copies_in_a_test_sample_are_no_fault_and_no_evidence(waldo, toy, blur, level):
    rng = np.random.default_rng(14)
    theta, mean, variance = np.tile(toy.simulate(1000, 14), 30)
    found = waldo.diagnose(theta, rng.normal(mean, blur), variance, level)
    assert found.verdict == "inconclusive"
    assert found.effective_rows == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (lambda t: {"weights": t[1:]}, r"weights has shape \(4999,\), but needs one for each of the 5,000"),
        (lambda t: {"weights": np.where(t == 0, np.nan, 1)}, "row 1: the weight is missing"),
        (lambda t: {"weights": -t}, "no row has a positive weight"),
        (lambda t: {"weights": t > 3}, "are worth 3,500, and then no row has θ from 0 to 3"),
        (lambda t: {"weights": np.where(t == 0, 1e9, 1) * (t % 1 < 0.005)}, "too few to calibrate"),
        (lambda t: {"weights": np.where(t > 7, np.sign(np.sin(1e4 * t)), 1)}, r"θ from [6-9].* negative"),
        (lambda t: {"weights": np.where(abs(t - 5) < 0.1, -1, 1)}, r"θ from [45].* negative weights cancel"),
        (lambda t: {"groups": [*t[1:].astype(str), np.nan]}, "row 5000: the group is missing"),
        (lambda t: {"groups": t > 5}, "groups has 2 different values"),
    ],
)
def test_weights_and_groups_that_cannot_serve_are_refused(options, cause):
    theta = np.linspace(0, 10, 5000)
    with pytest.raises(InputError, match=cause):
        calibrated(theta, np.random.default_rng(15).normal(theta), **options(theta))


def test_a_p_value_at_its_floor_is_marked():
    rng = np.random.default_rng(16)
    theta = np.repeat([0, 1], [20_000, 200])
    neyman = Neyman.calibrate(lambda x, t: x - t, theta, rng.normal(theta), Parameter("n", values=[0, 1]))
    found = pickle.loads(pickle.dumps(neyman.p_values([0, 0, 0, 1, 1], [2, 5, 8, 2, 6])))
    assert found.is_floor.tolist() == [False, True, True, False, True]
    assert found[1] == pytest.approx(5 / 20_200, rel=1e-5)
    assert found[4] > 1 / 200
    assert str(found).count("<") == 3
    assert type(1 - found) is type(found[:2]) is np.ndarray
