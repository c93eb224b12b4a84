"""Copies, groups and weights in a job's tables."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import calibray
from calibray.muon.detector import Detector
from calibray.muon.simulation import Simulation
from calibray.pipeline.lengths import binned_lengths
from calibray.pipeline.problems import find_problem
from calibray.pipeline.related.population import Population
from calibray.pipeline.splits import Deal, Role, SplitSizes
from calibray.runs.jobs import JobFile
from calibray.runs.progress import progress_bars
from calibray.runs.stages import Run
from calibray.storage.locations import Location
from calibray.studies.loading import job_of

MODULE = """
import joblib
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from torch import nn
import calibray

def problem(regressor, *columns):
    model = calibray.Estimator(regressor, DummyRegressor(), save=joblib.dump, load=joblib.load)
    return calibray.Problem([calibray.Parameter("mass", (0, 100))], {"model": model}, columns=columns)

line, memory = problem(LinearRegression(), "x"), problem(KNeighborsRegressor(1), "x")
named_w = problem(LinearRegression(), "x", "w")

class Scaled(nn.Module):
    def forward(self, x):
        return x / 50 - 1

net = calibray.Problem(line.parameters, {"net": calibray.Module(Scaled, features=1)})
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user's folder. Rows are read in this process."""
    (tmp_path / "related.py").write_text(MODULE)
    (tmp_path / "job.yaml").write_text("problem: related:line\ndata: {path: rows.parquet}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "related", raising=False)
    for module in "inputs", "related.survey":
        monkeypatch.setattr(f"calibray.pipeline.{module}.stream", map)


def simulated(rows, seed=0, mass=None):
    rng = np.random.default_rng(seed)
    mass = rng.uniform(0, 100, rows) if mass is None else mass
    return pd.DataFrame({"mass": mass, "x": rng.normal(mass)})


def jittered(table):
    return table.assign(x=np.random.default_rng(9).normal(table.x, 1e-6))


def dealt(table, *settings, other=None):
    """The stored rows of a job on this table. The `other` is for calibration."""
    table.to_parquet("rows.parquet", index=False, row_group_size=1700)
    if other is not None:
        other.to_csv("other.csv", index=False, float_format="%.12g")
        settings = (*settings, "calibration.path=other.csv")
    return stored_rows(*settings)


def stored_rows(*settings):
    """With their `role`, and `row` counted from 0."""
    job = job_of(JobFile.read("job.yaml", settings))
    with progress_bars() as bars:
        inputs = find_problem(job.problem).setup(job).prepare(Run(Location.of("run"), bars, False))
    rows = pd.concat(data.read().to_pandas().assign(role=role) for role, data in inputs.datasets.items())
    return rows.assign(row=rows.row - 1).sort_values("row")


def counts(rows, seed):
    rng = np.random.default_rng(seed)
    mass = rng.choice(np.linspace(0, 100, 101), rows)
    return pd.DataFrame({"mass": mass, "x": rng.poisson(1 + mass / 10)})


def toys(rows, seed):
    return simulated(rows, seed, np.tile(np.linspace(0, 100, 50), rows // 50))


@pytest.mark.parametrize("make", [simulated, counts, toys])
def test_independent_rows_are_dealt_one_by_one(home, make):
    rows = dealt(make(10_000, 0))
    assert rows.role.tolist() == Deal.at_random(SplitSizes().sizes(10_000, ""), 0).roles.tolist()
    assert not {"weight", "family", "group"} & set(rows)


@pytest.mark.parametrize("make", [simulated, toys])
def test_copies_become_one_row_with_their_summed_weight(home, make):
    table = make(3000, 0).assign(mc=np.arange(3000) % 4)
    times = np.where(table.mass > 80, 5, 1)
    rows = dealt(table.iloc[np.repeat(np.arange(3000), times)], "data.weight=mc")
    expected = (table.mc * times)[table.mc > 0]
    assert np.concatenate(rows.theta.tolist()).tolist() == table.mass[table.mc > 0].tolist()
    assert rows.weight.tolist() == pytest.approx((expected / expected.mean()).tolist())


def test_copies_of_a_muon_event_are_merged_but_other_events_of_its_energy_are_not(home):
    simulation = Simulation(events=600, detector=Detector(cells=(10, 8, 8)))
    events = pa.concat_tables(batch.to_table(simulation.simulator) for batch in simulation.batches())
    column = events.column_names.index("energy")
    events = events.set_column(column, "energy", pa.array(np.repeat(np.linspace(50, 8000, 300), 2)))
    pq.write_table(pa.concat_tables([events, events[:100]]), "rows.parquet")
    rows = stored_rows("problem=muons", "models={sum: {}}")
    assert (rows.weight / rows.weight.min()).tolist() == [2] * 100 + [1] * 500
    assert rows.role[::2].tolist() == rows.role[1::2].tolist()


@pytest.mark.parametrize("is_labelled", [False, True])
def test_related_rows_have_one_role(home, is_labelled):
    rng = np.random.default_rng(1)
    event = rng.permutation(np.repeat(np.arange(2000), rng.integers(1, 6, 2000)))
    table = jittered(simulated(2000).iloc[event])
    if is_labelled:
        table = table.assign(mass=rng.normal(table.mass, 1e-6), Event=[f"run1/{each}" for each in event])
    rows = dealt(table, *["data.group=event"] * is_labelled).assign(event=event)
    assert rows.groupby("event")[["role", "family"]].nunique().max().tolist() == [1, 1]
    assert rows.family.nunique() == 2000
    assert rows.role.value_counts().to_dict() == pytest.approx(SplitSizes().sizes(len(table), ""), abs=5)


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        ({"genWeight": 2.0}, [], "set data.weight to genWeight to use them, or to false"),
        ({}, ["data.weight=mc"], "has no column 'mc': set data.weight to one of mass, x, or to false"),
        ({"mc": [1, None] * 500}, ["data.weight=mc"], "row 2: the weight is missing"),
        ({"mc": -1}, ["data.weight=mc"], "no row has a positive weight"),
        ({"mc": [1, -3] * 500}, ["data.weight=mc"], "negative weights cancel"),
        ({"mc": [1] * 100 + [0] * 900}, ["data.weight=mc"], "other 900 rows are copies, or weigh 0"),
        ({"id": ["a", None] * 500}, ["data.group=id"], "row 2: the group is missing"),
        ({"id": np.arange(1000) // 100}, ["data.group=id"], "too few groups"),
        ({}, ["calibration.weight=mc"], "is a column of calibration.path"),
        ({}, ["study=compare", "variants={a: {data.weight: x}, b: {}}"], "data.weight cannot be compared"),
    ],
)
def test_a_fault_in_weights_or_groups_is_named(home, change, settings, cause):
    with pytest.raises(calibray.InputError, match=cause):
        dealt(simulated(1000).assign(**change), *settings)


@pytest.mark.parametrize("setting", ["data.weight=false", "problem=related:named_w"])
def test_a_column_that_is_accounted_for_is_no_weight(home, setting):
    assert "weight" not in dealt(simulated(1000).assign(w=np.arange(1000)), setting)


def rounded(rows, seed):
    return simulated(rows, seed).round({"mass": 2, "x": 1})


@pytest.mark.parametrize("make", [simulated, counts, toys, rounded])
def test_independent_tables_are_not_taken_to_overlap(home, make):
    assert (dealt(make(10_000, 0), other=make(10_000, 1)).role >= Role.CALIBRATION).sum() >= 9900


@pytest.mark.parametrize(
    ("make", "share", "cause"),
    [
        (simulated, lambda rows: rows[7:8], r"rows.parquet: row 8 and .*row 5001 are the same row, and 1 "),
        (simulated, lambda rows: pd.concat([rows[:500]] * 3), "500 are shared"),
        (toys, lambda rows: rows[:1000], r"1,00\d are shared"),
        (rounded, lambda rows: rows[:1000], "are the same row"),
        (simulated, lambda rows: jittered(rows[:500]).eval("x = x + 0.001"), "look like near copies: 500"),
    ],
    ids=["one", "oversampled", "toys", "rounded", "near"],
)
def test_rows_that_two_tables_share_are_found(home, make, share, cause):
    table = make(5000, 0)
    with pytest.raises(calibray.InputError, match=cause):
        dealt(table, other=pd.concat([make(5000, 1), share(table)]))


def test_a_group_that_two_tables_share_is_found(home):
    table, other = (
        simulated(1000).assign(id=np.arange(1000.0)),
        simulated(1000, 1).assign(id=range(999, 1999)),
    )
    with pytest.raises(calibray.InputError, match=r"row 1000 and .*row 1 are in the same group"):
        dealt(table, "data.group=id", other=other)


def test_a_bootstrap_draws_whole_families():
    families = np.array([0, 1, 0, 2, 1, 0])
    drawn = np.random.default_rng(1).integers(3, size=3)
    rows = Population(np.ones(6), families).resample(np.random.default_rng(1))
    assert rows.tolist() == [row for family in drawn for row in np.flatnonzero(families == family)]


def test_lengths_are_binned_by_weight_and_their_error_counts_families():
    theta, length = np.random.default_rng(0).random((2, 10_000))
    plain = binned_lengths(theta, length, (0, 1))
    family = np.repeat(np.arange(10_000), 4)
    related = binned_lengths(theta[family], length[family], (0, 1), Population(np.ones(40_000), family))
    assert related == plain
    weighted = binned_lengths(theta, length, (0, 1), Population(length, np.arange(10_000)))
    assert weighted.mean == pytest.approx(np.sqrt(0.5), abs=0.015)


def run_and_cover(cli, fresh, *settings):
    """A job's metrics, and the sets of its stored model for fresh rows."""
    outcome = cli("run", "job.yaml", *(f"--set={each}" for each in settings))
    assert outcome.status == 0, outcome.stderr
    fresh.to_parquet("fresh.parquet")
    calibray.predict("runs/job/models/model", "fresh.parquet", "sets.parquet", problem=settings[0][8:])
    sets = pd.read_parquet("sets.parquet")
    metrics = json.loads(Path("runs/job/metrics.json").read_text())
    return metrics["models"]["model"], sets.mass.between(sets.lower, sets.upper).mean()


def test_a_model_that_remembers_its_rows_covers_fresh_ones(home, no_actors, cli):
    table = simulated(5000)
    pd.concat([table, table, jittered(table)]).to_parquet("rows.parquet")
    found, coverage = run_and_cover(cli, simulated(10_000, 1), "problem=related:memory")
    assert 0.66 < coverage < 0.8
    assert found["coverage"] == pytest.approx(coverage, abs=3 * found["coverage_error"])
    assert found["coverage_error"] == pytest.approx(np.sqrt(coverage * (1 - coverage) / 1000), rel=0.15)
    assert found["effective_rows"] == pytest.approx({"calibration": 1500, "test": 1000}, rel=0.2)
    assert "Another 5,000 rows" in Path("runs/job/report.html").read_text()


def test_a_job_serves_and_judges_the_weighted_population(home, no_actors, cli):
    """Noise of deviation 1 or 5, which the inputs do not show. The wide rows weigh next to nothing."""
    rng = np.random.default_rng(2)
    mass = rng.uniform(0, 100, 48_000)
    deviation, weight = np.tile([[1, 1, 1, 1, 1, 5], [1, 1, 1, 1, -1, 1e-4]], 8000)
    pd.DataFrame({"mass": mass, "x": rng.normal(mass, deviation), "w": 1e-9 * weight}).to_parquet(
        "rows.parquet"
    )
    settings = "problem=related:line", "data.weight=w", "split={train: 1, calibration: 3, test: 2}"
    found, coverage = run_and_cover(cli, simulated(20_000, 3), *settings)
    assert [coverage, found["coverage"]] == pytest.approx([0.69, 0.69], abs=0.025)
    lengths = found["mean_length"], found["binned_median_length"]["mean"]
    assert [*lengths, 2 * found["rmse"]] == pytest.approx([2, 2, 2], rel=0.1)
    # Kish's count is 3² / 5 for every 6 rows.
    assert found["effective_rows"]["test"] == pytest.approx(16_000 * 0.3, rel=0.3)
    assert f"({found['effective_rows']['test']:,} effective)" in Path("runs/job/report.html").read_text()


def test_a_comparison_of_networks_weighs_its_rows_and_resamples_its_groups(home, no_actors):
    """Each event has four rows that are all but equal, and a far one that weighs next to nothing."""
    for name, seed in ("rows", 0), ("other", 1):
        events = simulated(1500, seed).assign(event=[f"{name}{each}" for each in range(1500)], w=1)
        views = jittered(pd.concat([events] * 4)), events.assign(x=events.x + 30, w=1e-6)
        pd.concat(views).to_parquet(f"{name}.parquet")
    settings = [
        *("problem=related:net", "study=compare", "measure=rmse", "resamples=200"),
        *("data.weight=w", "data.group=event", "calibration.path=other.parquet"),
        "training={epochs: 4, learning_rate: 0.1}",
    ]
    found = calibray.run_job("job.yaml", settings).findings.metrics["variants"]["net"]
    assert [found["rmse"], *found["rmse_by_range"]] == pytest.approx([1, 1], rel=0.1)
    # The deviation of 600 events has an error of 1 / √1200, and that of 2,400 rows would have half as much.
    assert found["bootstrap_error"] == pytest.approx([1200**-0.5], rel=0.3)
    assert found["coverage"] > 0.64
