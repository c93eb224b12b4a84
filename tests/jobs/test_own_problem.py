import itertools
import json
import re
import sys
import textwrap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import calibray
from calibray.storage.columns import to_array, to_column
from calibray.storage.tables import read_table

MODULE = """
    import joblib
    from sklearn.dummy import DummyRegressor
    from sklearn.linear_model import LinearRegression
    from torch import nn
    import calibray

    slope = [calibray.Parameter("slope", (0, 100))]
    stored = calibray.Estimator(LinearRegression(), save=joblib.dump, load=joblib.load)
    lost = calibray.Estimator(LinearRegression())
    table = calibray.Problem(slope, {"stored": stored, "lost": lost}, columns=["a", "b"])
    wrong_rows = calibray.Problem(slope, {"stored": stored}, simulate=lambda theta, rng: theta[:1])
    listed = calibray.Problem([calibray.Parameter("n", values=[0, 1, 5])], {"stored": stored})
    four = [calibray.Parameter(name, (0, 10)) for name in "abcd"]
    flat = calibray.Estimator(LinearRegression(), DummyRegressor())
    four = calibray.Problem(four, {"lost": flat}, lambda theta, rng: rng.normal(theta))
    net = calibray.Module(lambda: nn.Linear(3, 4), features=4)
    wrong_width = calibray.Problem(slope, {"net": net}, simulate=lambda theta, rng: theta)
"""


@pytest.fixture
def home(cluster, tmp_path, monkeypatch):
    """A user's folder, with their module and a job."""
    (tmp_path / "mine.py").write_text(textwrap.dedent(MODULE))
    (tmp_path / "job.yaml").write_text("problem: mine:table\ndata: {path: rows.csv}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    return tmp_path


def test_a_table_and_an_estimator_give_the_gaussian_interval(home, no_actors, cli):
    rng = np.random.default_rng(0)
    slope = rng.uniform(0, 100, 60_000)
    rows = np.column_stack([slope, rng.normal(slope), rng.normal(slope)])
    np.savetxt("rows.csv", rows, delimiter=";", header="Slope;A;B", comments="")
    run = "run", "job.yaml", "--set=split={train: 1, calibration: 4, test: 5}"
    outcome = cli(*run)
    assert outcome.status == 0, outcome.stderr
    for found in json.loads(Path("runs/job/metrics.json").read_text())["models"].values():
        assert found["median_length"] == pytest.approx(2 / np.sqrt(2), rel=0.04)
        assert found["verdict"] == "pass"
    Path("new.csv").write_text("name,a,b\nfirst,49,51\n")
    command = ["predict", "runs/job/models/stored", "new.csv", "--out", "sets.csv"]
    del sys.modules["mine"]
    outcome = cli(*command)
    assert (outcome.status, "--problem mine:table" in outcome.stderr, "mine" in sys.modules) == (
        2,
        True,
        False,
    )
    assert cli(*command, "--problem", "mine:table").status == 0
    [row] = read_table("sets.csv").to_pylist()
    assert (row["name"], row["lower"], row["upper"]) == (
        "first",
        pytest.approx(49.29, abs=0.1),
        pytest.approx(50.71, abs=0.1),
    )
    outcome = cli(
        "predict", "runs/job/models/lost", "new.csv", "--out", "sets.csv", "--problem", "mine:table"
    )
    assert (outcome.status, "was not stored" in outcome.stderr) == (2, True)
    assert cli(*run).status == 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["problem=nowhere:table"], "cannot be imported"),
        (["problem=mine:slope"], "no calibray.Problem named slope"),
        (["problem=muon"], "not `muons`"),
        (["models=[other]"], "has no model other"),
        (["data.path=null"], "has no simulator"),
        (["data.path=null", "problem=mine:wrong_rows"], "simulate must return 2 rows"),
        (
            ["data.path=null", "problem=mine:wrong_width", "simulation.rows=1000"],
            "model net: cannot run on the data",
        ),
    ],
)
def test_a_fault_in_a_problem_is_named(home, no_actors, cli, settings, cause):
    outcome = cli("run", "job.yaml", *(f"--set={setting}" for setting in settings))
    assert outcome.status == 2
    assert cause in outcome.stderr


def test_a_table_keeps_to_the_listed_values(home, no_actors, cli):
    Path("rows.csv").write_text("n,x\n" + 500 * "0,0.5\n5,4.5\n" + "2,2.5\n")
    outcome = cli("run", "job.yaml", "--set=problem=mine:listed")
    assert (outcome.status, "row 1001: n 2 is not among its values" in outcome.stderr) == (2, True)


def test_the_worked_example_covers_where_its_posterior_does_not(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    small = [
        "simulation.rows=16000",
        "split={train: 8, calibration: 7, test: 1}",
        "training.batch_size=128",
        "training.epochs=6",
    ]
    found = calibray.run_job("examples/resonance.yaml", small, tmp_path / "run").findings.metrics["models"][
        "neural"
    ]
    # With 7,000 rows of T′ the margin and the floors add up to twenty points.
    assert 0.65 < found["coverage"] < 0.93
    assert 0.65 < found["posterior"]["coverage"] < 0.93
    assert found["prediction_intervals"]["verdict"] == "fail"

    def predict(events):
        masses = 90 + np.random.default_rng(0).standard_cauchy((30, events))
        pq.write_table(pa.table({"x": to_column(masses)}), tmp_path / "new.parquet")
        model = tmp_path / "run/models/neural-posterior"
        calibray.predict(
            model, tmp_path / "new.parquet", tmp_path / "sets.parquet", problem="examples.resonance:problem"
        )
        return pq.read_table(tmp_path / "sets.parquet")

    assert np.median(predict(20)["mean"].to_pylist(), axis=0) == pytest.approx([90, 2], abs=0.4)
    with pytest.raises(calibray.InputError, match=r"has shape \(21,\), but the model's have \(20,\)"):
        predict(21)


def test_the_manuals_examples_run(home, no_actors, cli):
    manual = (Path(__file__).parents[2] / "docs/own-problem.md").read_text()
    for content, name in re.findall(r"```\w+\n(# (\w+\.\w+)\n.*?)```", manual, re.DOTALL):
        Path(name).write_text(content)
    assert cli("run", "decay.yaml", "--set=simulation.rows=6000").status == 0
    pq.write_table(pa.table({"x": [list(np.linspace(0.2, 7.8, 10))]}), "observed.parquet")
    [command] = re.findall(r"^calibray (predict .*)$", manual, re.MULTILINE)
    assert cli(*command.split()).status == 0
    [row] = read_table("sets.csv").to_pylist()
    assert 2 < row["lower"] < 4 < row["upper"] < 8
    found = calibray.run_job("clock.yaml", ["simulation.rows=4000"]).findings.metrics["models"]["net"]
    # The mean of ten decays has the deviation τ / √10, which the bounds lower a little.
    assert found["rmse"] == pytest.approx(1.5, rel=0.15)


def test_a_job_with_four_parameters_covers_in_every_corner(home, no_actors):
    settings = ["problem=mine:four", "data.path=[]", "simulation.rows=45000"]
    calibray.run_job("job.yaml", [*settings, "split={train: 4, calibration: 40, test: 1}"], "run")
    model, rng = calibray.load("run/models/lost"), np.random.default_rng(0)
    predictions = pq.read_table("run/stages/predict-lost/test.parquet")
    # The regression of θ on x is 5 + k (x − 5), where k is θ's share of the variance of x.
    k = 100 / 112
    assert np.std(to_array(predictions["mean"]) - to_array(predictions["theta"])) == pytest.approx(
        k**0.5, rel=0.05
    )
    covariance = np.broadcast_to(k * np.eye(4), (2000, 4, 4))
    for corner in itertools.product((0.0, 10.0), repeat=4):
        theta = np.broadcast_to(corner, (2000, 4))
        mean = 5 + k * (rng.normal(theta) - 5)
        assert model.confidence_sets(mean, covariance).contains(theta).mean() > 0.62, corner
