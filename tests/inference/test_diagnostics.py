"""Planted faults are found, correct procedures are not accused, and small samples say so."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from calibray import Diagnosis, InputError, Parameter, Waldo, diagnose_intervals
from calibray.inference.diagnostics.binomial import critical_count
from calibray.inference.diagnostics.diagnosis import diagnose_sets
from calibray.inference.diagnostics.summary import summary_rows
from calibray.inference.space import Space


def judged(theta, missed, bounds=None, level=0.683):
    """The diagnosis of boxes that miss θ in just these rows, by default in the unit cube."""
    lower = (theta.T - 0.1 + 0.2 * missed).T
    return diagnose_intervals(theta, lower, lower + 0.2, bounds or [(0, 1)] * theta[0].size, level)


def drawn(theta, coverage, bounds=None, level=0.683):
    return judged(theta, np.random.default_rng(99).random(len(theta)) >= coverage, bounds, level)


def evenly_missed(rows, miss_rate):
    return np.diff(np.floor(np.arange(rows + 1) * miss_rate)) > 0


def planted(rows, seed, coverage, parameters=()):
    """The diagnosis of boxes that hold θ with the probability `coverage(theta)`."""
    rng = np.random.default_rng(seed)
    theta = rng.random((rows, *parameters))
    return judged(theta, rng.random(rows) >= coverage(theta))


def test_a_five_point_dip_over_a_tenth_is_found_where_it_is():
    found = [planted(25_000, seed, lambda t: 0.683 - 0.05 * (abs(t - 0.425) < 0.05)) for seed in range(25)]
    failed = [each for each in found if each.verdict == "fail"]
    assert len(failed) >= 20
    assert all(each.worst.box[0][0] < 0.475 and each.worst.box[0][1] > 0.375 for each in failed)


def test_a_correct_procedure_passes_and_its_bands_hold_everywhere_at_once():
    found = [planted(25_000, seed, lambda t: 0.683) for seed in range(25)]
    assert sum(each.verdict == "pass" for each in found) >= 23
    assert sum(all(part.low <= 0.683 <= part.high for part in each.bins) for each in found) >= 22


def test_a_small_sample_is_inconclusive_unless_the_fault_is_gross():
    assert planted(1000, 0, lambda t: 0.683).verdict == "inconclusive"
    assert planted(1000, 0, lambda t: np.where(t > 0.9, 0.3, 0.73)).verdict == "fail"


def test_a_stretch_without_rows_cannot_pass():
    theta = np.random.default_rng(1).uniform(0, 0.8, 20_000)
    diagnosis = diagnose_intervals(theta, theta - 1, theta + 1, bounds=(0, 1))
    assert diagnosis.verdict == "inconclusive"
    assert diagnosis.bins[-1].coverage is None
    assert Diagnosis.model_validate_json(diagnosis.model_dump_json()) == diagnosis


def test_overcoverage_is_reported_and_passes():
    diagnosis = planted(25_000, 2, lambda t: np.where(t < 0.1, 0.9, 0.683))
    assert diagnosis.verdict == "pass"
    assert [region.box for region in diagnosis.overcovered] == [[(0, 0.05)], [(0.05, 0.1)]]


@pytest.mark.parametrize("parameters", [2, 3])
def test_a_fault_in_one_corner_of_several_parameters(parameters):
    assert planted(30_000, 3, lambda t: 0.683, (parameters,)).verdict == "pass"
    diagnosis = planted(30_000, 3, lambda t: 0.69 - 0.15 * np.all(t > 0.65, axis=1), (parameters,))
    assert diagnosis.verdict == "fail"
    assert np.min(diagnosis.worst.box) > 0.45


@pytest.mark.parametrize(
    ("level", "rows", "miss_rate", "verdict"),
    [
        (0.683, 400_000, 0.326, "pass"),
        (0.683, 400_000, 0.332, "fail"),
        (0.99, 400_000, 0.0119, "pass"),
        (0.99, 400_000, 0.0135, "fail"),
        (0.9999, 20_000, 0.009, "fail"),
        # With no miss at all, a tenth needs ln 20 / (2 × 0.00006) = 24,963 rows.
        (0.99994, 249_000, 0, "inconclusive"),
        (0.99994, 251_000, 0, "pass"),
    ],
)
def test_tolerances_scale_with_the_miss_rate(level, rows, miss_rate, verdict):
    assert judged(np.linspace(0, 1, rows), evenly_missed(rows, miss_rate), level=level).verdict == verdict


def test_critical_counts_are_the_binomial_quantiles():
    rows = np.array([1, 7, 300, 10**6])
    for chance, risk in itertools.product((7e-5, 0.327), (1e-9, 0.003)):
        assert (
            critical_count(rows, chance, risk).tolist() == (stats.binom.isf(risk, rows, chance) + 1).tolist()
        )


@pytest.mark.parametrize(
    ("parameters", "rows", "level", "tolerated", "trials"),
    [(1, 2000, 0.683, 0.673, 40), (1, 20_000, 0.999, 0.9988, 30), (3, 1500, 0.683, 0.673, 12)],
)
def test_false_alarms_are_rare_even_at_the_edge_of_the_tolerance(parameters, rows, level, tolerated, trials):
    rng = np.random.default_rng(10)
    p_values = np.array(
        [
            judged(rng.random((rows, parameters)), rng.random(rows) >= tolerated, level=level).p_value
            for _ in range(trials)
        ]
    )
    for risk in (0.05, 0.3):
        assert np.sum(p_values <= risk) <= stats.binom.isf(0.01, trials, risk)


@pytest.mark.parametrize(("first", "count"), [(0, 14), (7000, 30), (19_986, 14)])
def test_a_handful_of_rows_that_are_never_covered_fail_however_they_crowd(first, count):
    theta = np.linspace(0, 1, 20_000) ** 8
    missed = evenly_missed(20_000, 0.317)
    missed[first : first + count] = True
    diagnosis = judged(theta, missed)
    assert diagnosis.verdict == "fail"
    assert diagnosis.worst.rows <= 2 * count
    assert diagnosis.worst.box[0][0] <= theta[first + count // 2] <= diagnosis.worst.box[0][1]


def test_a_fault_everywhere_is_not_blamed_on_a_few_unlucky_rows():
    worst = drawn(np.linspace(0, 1, 100_000), 0.991, level=0.9999).worst
    assert worst.coverage == pytest.approx(0.991, abs=0.002)


def test_toys_at_one_point_are_judged_apart_from_their_neighbours():
    theta = np.vstack([np.random.default_rng(11).random((20_000, 3)), np.tile([0.3, 0.6, 0.5], (200, 1))])
    diagnosis = drawn(theta, np.where(np.arange(20_200) < 20_000, 0.75, 0.5))
    assert (diagnosis.verdict, diagnosis.worst.rows) == ("fail", 200)
    assert "for θ1 = 0.3 and θ2 = 0.6 and θ3 = 0.5 (200 rows)" in diagnosis.explanation


def test_each_listed_value_is_judged_and_one_without_rows_is_named():
    count = Parameter("count", values=range(300))
    theta = np.arange(300.0).repeat(100)
    diagnosis = drawn(theta, np.where(theta == 137, 0.35, 0.75), [count])
    assert (diagnosis.verdict, diagnosis.worst.box) == ("fail", [(137, 137)])
    diagnosis = drawn(theta[theta != 137], 0.75, [count])
    assert (diagnosis.verdict, diagnosis.unseen) == ("pass", ["count = 137"])


def test_an_interval_is_as_long_as_the_listed_values_that_it_holds():
    found = diagnose_intervals([1, 5], [1, 2], [5, 4], [Parameter("count", values=[0, 1, 5, 9])])
    assert (found.coverage, found.empty_share, found.mean_length) == (0.5, 0.5, 1)


def test_tenths_are_on_the_parameters_own_scale():
    theta = np.geomspace(1, 1e4, 25_000)
    on = {
        scale: drawn(theta, 0.683, [Parameter("mass", (1, 1e4), scale=scale)]) for scale in ("log", "linear")
    }
    assert (on["log"].verdict, on["linear"].verdict) == ("pass", "inconclusive")
    assert on["log"].bins[4].box[0] == pytest.approx((10**0.8, 10))
    assert Diagnosis.model_validate_json(on["log"].model_dump_json()).space == on["log"].space


def test_a_pass_names_the_bounds_and_corners_that_it_could_not_see():
    theta = np.random.default_rng(12).random((25_000, 2)) * [1, 0.98]
    diagnosis = drawn(np.vstack([theta, np.zeros((50, 2))]), 0.7)
    assert diagnosis.verdict == "pass"
    assert diagnosis.explanation.endswith("to look at the upper bound of θ2, or at 3 of the 4 corners.")
    corners = np.repeat(list(itertools.product((0, 1), repeat=2)), 50, axis=0)
    assert "too few" not in drawn(np.vstack([theta, corners]), 0.7).explanation


def test_a_pass_names_large_boxes_without_rows():
    theta = np.random.default_rng(17).random((12_000, 2)) / 2
    theta[::2] += 0.5
    diagnosis = drawn(theta * [1, 4], 0.72, [(0, 1), (0, 4)])
    assert diagnosis.verdict == "pass"
    assert diagnosis.unseen == [
        "θ1 from 0 to 0.5 and θ2 from 2 to 4",
        "θ1 from 0.5 to 1 and θ2 from 0 to 2",
        "any of the 4 corners",
    ]
    assert all(place in diagnosis.explanation for place in diagnosis.unseen)


def test_a_pass_names_the_gaps_between_its_rows():
    grid, fine = np.linspace(0, 1, 11).repeat(1000), np.linspace(0, 1, 101).repeat(200)
    assert drawn(grid, 0.72).explanation.endswith("to look at the gaps between the simulated values of θ.")
    assert drawn(fine[abs(fine - 0.43) > 0.025], 0.72).unseen == ["θ from 0.4 to 0.46"]
    assert drawn(fine, 0.72).unseen == []


def test_the_rows_of_a_grid_do_not_hide_those_between_its_points():
    theta = np.append(np.linspace(0, 1, 21).repeat(2000), np.random.default_rng(18).random(600))
    diagnosis = drawn(theta, np.where(np.arange(42_600) < 42_000, 0.71, 0.55))
    assert (diagnosis.verdict, diagnosis.worst.rows) == ("fail", 600)


FINE_FAULTS = {
    "ridge": lambda t: np.where(abs(t[:, 0] - t[:, 1]) < 0.01, 0.45, 0.683),
    "ring": lambda t: np.where(abs(np.hypot(*(t - 0.5).T) - 0.3) < 0.003, 0, 0.69),
    "checkerboard": lambda t: np.where((30 * t).astype(int).sum(axis=1) % 2, 0.45, 0.92),
}


@pytest.mark.parametrize("name", FINE_FAULTS)
def test_a_fault_too_fine_for_any_box_fails(name):
    diagnosis = planted(25_000, 19, FINE_FAULTS[name], (2,))
    assert diagnosis.verdict == "fail"
    assert diagnosis.worst.coverage < 0.55


POCKETS = {
    "corner": (lambda t: abs(t - np.arange(10) % 2).max(axis=1), 20 / 15_000),
    "face": (lambda t: t[:, [1, 4, 6, 9]].max(axis=1), 0.003),
    "every corner": (lambda t: -abs(t - 0.5).min(axis=1), 0.004),
    "ball": (lambda t: np.linalg.norm(t - np.linspace(0.35, 0.65, 10), axis=1), 0.02),
    "oblique sheet": (lambda t: abs((t - 0.5) @ np.cos(np.arange(10)) - 0.5), 0.05),
}


@pytest.mark.parametrize("name", POCKETS)
def test_a_pocket_among_ten_parameters_fails_though_the_average_is_right(name):
    theta, (place, share) = np.random.default_rng(13).random((15_000, 10)), POCKETS[name]
    theta[:20] = abs(np.arange(10) % 2 - theta[:20] / 10)
    inside = place(theta) < np.quantile(place(theta), share)
    diagnosis = drawn(theta, np.where(inside, 0, 0.683 / (1 - share)))
    assert diagnosis.verdict == "fail"
    assert diagnosis.worst.coverage < 0.4


def test_ten_parameters_pass_and_each_is_reported():
    diagnosis = planted(25_000, 14, lambda t: 0.683 + 0.2 * (t[:, 8] > 0.5) * (t[:, 5] > 0.5), (10,))
    assert (diagnosis.verdict, diagnosis.pairs[0]) == ("pass", (5, 8))
    assert any(region.box[8][0] >= 0.5 for region in diagnosis.overcovered)
    assert all(sum(each.rows for each in diagnosis.along(axis)) == 25_000 for axis in range(10))
    assert all(f"θ{number} from 0 to 1:" in str(summary_rows(diagnosis)) for number in range(1, 11))


@pytest.mark.parametrize("parameters", [1, 3])
def test_neither_the_order_of_rows_nor_their_units_matter(parameters):
    rng = np.random.default_rng(15)
    theta = rng.integers(0, 23, (4000, parameters)) / 22
    missed = rng.random(4000) < 0.317 + 0.4 * (abs(theta.mean(axis=1) - 0.4) < 0.03)
    order, diagnosis = np.lexsort((missed, *theta.T)), judged(theta, missed)
    assert diagnosis.verdict == "fail"
    for other in judged(theta[order], missed[order]), judged(7 + 3 * theta, missed, [(7, 10)] * parameters):
        assert (other.p_value, other.worst.rows) == (diagnosis.p_value, diagnosis.worst.rows)


@pytest.mark.parametrize(("rows", "parameters"), [(1, 1), (2, 2), (300, 3)])
@pytest.mark.parametrize("missed", [False, True])
def test_the_fewest_rows_and_rows_all_at_one_point(rows, parameters, missed):
    diagnosis = judged(np.ones((rows, parameters)), np.full(rows, missed))
    assert diagnosis.verdict == ("fail" if missed and rows > 2 else "inconclusive")
    assert summary_rows(diagnosis)


def test_a_sample_of_volumes_counts_as_many_empty_sets_as_misses_when_all_misses_are_empty():
    def make_sets(data):
        return SimpleNamespace(contains=lambda _: data > 0, length=data, is_empty=data == 0)

    theta, volume = np.random.default_rng(16).random((30_000, 2)), np.where(np.arange(30_000) % 4000, 2.0, 0)
    diagnosis = diagnose_sets(make_sets, theta, volume, Space.between([(0, 1)] * 2), 0.9997, map)
    assert (diagnosis.measured_rows, diagnosis.median_length) == (3000, 2)
    assert (diagnosis.empty_share, 1 - diagnosis.coverage) == pytest.approx([8 / 30_000] * 2)


def test_one_parameter_loads_no_learner():
    program = (
        "import sys, calibray; calibray.diagnose_intervals([0, 1], [0, 0], [1, 1]);"
        "sys.exit(bool({'lightgbm', 'sklearn'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_empty_set_is_a_miss():
    theta = np.linspace(0, 1, 1000)
    lower = np.where(np.arange(1000) % 2, np.nan, theta)
    diagnosis = diagnose_intervals(theta, lower, lower)
    assert (diagnosis.coverage, diagnosis.empty_share, diagnosis.verdict) == (0.5, 0.5, "fail")


def test_the_diagnosis_is_of_the_sets_that_users_receive_not_their_hulls(two_values):
    rng = np.random.default_rng(4)
    theta = rng.uniform(-2, 3, 20_000)
    mean, variance = two_values(rng.normal(theta**2))
    waldo = Waldo.calibrate(theta[:5000], mean[:5000], variance[:5000], bounds=(-2, 3))
    theta, mean, variance = theta[5000:], mean[5000:], variance[5000:]
    sets, diagnosis = waldo.confidence_sets(mean, variance), waldo.diagnose(theta, mean, variance)
    assert diagnosis.coverage == sets.contains(theta).mean()
    assert diagnosis.mean_length == pytest.approx(sets.length.mean())
    assert diagnose_intervals(theta, sets.lower, sets.upper).coverage > diagnosis.coverage + 0.01


def test_credible_intervals_fail_at_the_bounds_where_calibrated_sets_pass(toy, waldo):
    theta, mean, variance = toy.simulate(25_000, 5)
    assert waldo.diagnose(theta, mean, variance).verdict == "pass"
    naive = diagnose_intervals(theta, mean - variance**0.5, mean + variance**0.5, toy.bounds)
    assert naive.verdict == "fail"
    assert naive.coverage == pytest.approx(0.67, abs=0.02)


def test_rows_that_calibrated_cannot_diagnose(toy, waldo):
    mixed = np.hstack([np.array(toy.simulate(100_000, 0))[:, :2000], toy.simulate(8000, 6)])
    with pytest.raises(InputError, match="already used to calibrate"):
        waldo.diagnose(*mixed)


def test_rows_that_repeat_by_chance_are_not_taken_for_shared():
    rng = np.random.default_rng(7)
    theta = np.arange(1.0, 11).repeat(200)
    waldo = Waldo.calibrate(theta, rng.poisson(theta), np.ones(2000))
    assert waldo.diagnose(theta, rng.poisson(theta), np.ones(2000)).verdict != "fail"


def test_bounds_read_off_the_rows_tolerate_a_test_sample_from_the_same_range(toy):
    waldo = Waldo.calibrate(*toy.simulate(2000, 8))
    theta, mean, variance = toy.simulate(20_000, 9)
    assert 19_900 < waldo.diagnose(theta, mean, variance).rows < 20_000
    with pytest.raises(InputError, match="outside the bounds"):
        waldo.diagnose(theta * 1.1, mean, variance)
