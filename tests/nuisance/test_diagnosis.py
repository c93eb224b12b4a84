"""The diagnosis over (θ, ν), its report, and the commands and the regressor that lead to it."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression

from calibray import Waldo, WaldoRegressor
from calibray.storage.tables import write_table
from calibray.studies.coverage_pictures import Curve
from calibray.studies.systematics_report import systematics_sections


@pytest.fixture(scope="module")
def diagnosis(detector, waldo):
    rows, nu = detector.simulate(20_000, 1)
    return waldo.diagnose(*rows, nuisance=nu)


def test_costs_are_ranked_and_match_their_closed_forms(detector, diagnosis):
    found, exact = diagnosis.systematics, detector.exact(0.683)
    assert diagnosis.verdict == "pass"
    assert [(each.parameter.name, each.matters) for each in found.impacts[:2]] == [
        ("tilt", True),
        ("gain", True),
    ]
    tilt, gain, *others = found.impacts
    assert not any(each.matters for each in others)
    assert tilt.worst == (1, 1)
    assert tilt.cost == pytest.approx(exact / detector.exact(0.683, bias=0) - 1, abs=0.08)
    assert 0.04 < gain.cost < 0.16
    assert gain.tails[1].coverage < diagnosis.coverage - 0.05
    assert found.length_without == pytest.approx(2 * 0.8, rel=0.1)
    assert found.at_worst.low < 0.7 < found.at_worst.high < diagnosis.coverage


def test_the_report_says_which_are_covered_only_on_average(diagnosis):
    (section,) = systematics_sections([Curve(diagnosis)], with_picture=False)
    promise, overview, table, note = section.content
    assert "constraints (2) are covered on average" in promise
    assert "GeV with no nuisance parameter" in overview
    covered = [(row[0], row[2], row[4]) for row in table.rows]
    assert covered == [
        ("tilt", "at every value", "1"),
        ("gain", "on average", "–"),
        ("idle", "at every value", "–"),
    ]
    assert "the other 1 constrained parameter" in note


def test_rows_added_on_a_bound_can_fail_the_sets_but_count_in_no_mean():
    rng = np.random.default_rng(2)
    theta = rng.uniform(0, 10, 3000)
    waldo = Waldo.calibrate(theta, rng.normal(theta), np.ones(3000), (0, 10))
    theta, added = np.r_[rng.uniform(0, 10, 3000), np.zeros(1000)], np.arange(4000) >= 3000
    noise = rng.normal(size=4000)
    plain = waldo.diagnose(theta[:3000], (theta + noise)[:3000], np.ones(3000))
    for width, verdict in (0.01, plain.verdict), (3, "fail"):
        data = np.column_stack([theta + noise * np.where(added, width, 1), np.ones(4000)])
        found = waldo.neyman.diagnose(theta, data, added=added)
        assert (found.verdict, found.added_rows, found.bins) == (verdict, 1000, plain.bins)
        assert (found.coverage, found.assured_coverage) == (plain.coverage, plain.assured_coverage)


def test_the_commands_cover_every_tilt_where_an_average_fails(cli, detector, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["rows.csv", "test.csv"], 3):
        rows, nu = detector.simulate(6000, seed)
        write_table(pa.table([*rows, *nu.T[:2]], ["theta", "mean", "variance", "gain", "tilt"]), name)
    calibrate = "calibrate", "rows.csv", "--no-bootstrap", "--bounds", 0, 100, "--out"
    said = cli(
        *calibrate, "strict", "--nuisance", "tilt", "--constraint", "gain=1,0.12", "--nominal", "tilt=0"
    )
    assert "for every tilt from -0.5 to 1 (the table's range)" in said.stdout
    assert [each.nominal for each in Waldo.load("strict").settings.nuisance] == [0, 1]
    good = cli("diagnose", "strict", "test.csv")
    assert good.status == 0
    assert "nearest the worst values" in good.stdout
    cli(*calibrate, "average")
    assert (
        "give --nuisance to calibrate too"
        in cli("diagnose", "average", "test.csv", "--nuisance", "tilt").stderr
    )
    cli("intervals", "average", "test.csv", "--out", "sets.csv")
    bad = cli("diagnose", "sets.csv", "--nuisance", "tilt")
    assert bad.status == 3
    assert "tilt from" in bad.stdout.splitlines()[0]


def test_the_regressor_calibrates_at_the_worst_value(detector):
    (theta, mean, _), nu = detector.simulate(8000, 5)
    model = WaldoRegressor(LinearRegression(), bounds=(0, 100), nuisance_bounds=detector.space.nuisance)
    model.fit(mean[:, None], theta, nuisance=nu)
    # The regression takes out the mean tilt, which leaves ±0.75.
    half = model.confidence_sets([[30.0], [50], [70]]).length.mean() / 2
    assert 1 < half / detector.exact(0.683, bias=0.75) < 1.35
