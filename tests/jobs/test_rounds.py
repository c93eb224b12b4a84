"""Jobs that choose their θ. The data is log θ with Gaussian noise, so the true coverage is known exactly."""

import json
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import calibray
from calibray.inference.nuisance.space import JointSpace
from calibray.pipeline.jobs import CalibratingJob
from calibray.pipeline.rounds.budget import Budget, verdict_rows
from calibray.pipeline.rounds.design import Design
from calibray.pipeline.rounds.planning import next_points
from calibray.pipeline.splits import Role
from calibray.storage.columns import to_array

SOURCE = """
import os
import joblib
import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
import calibray

class Noise(calibray.Settings):
    width: float = 0.2

    def __call__(self, theta, rng):
        if len(theta) == 1500 and all(map(os.path.exists, ["crash", "run/stages/plan-round-3"])):
            raise RuntimeError("out of luck")
        return np.exp(rng.normal(np.log(theta), self.width))

line = LinearRegression(), DummyRegressor()
kept = calibray.Estimator(*line, save=joblib.dump, load=joblib.load)
shift = calibray.Parameter("shift", (-1, 1), nuisance=True)
gain = calibray.Parameter("gain", constraint=calibray.Normal(1, 0.01))
offset = calibray.Problem(
    [shift, calibray.Parameter("mu", (0, 20)), gain],
    {"kept": kept},
    lambda theta, rng: rng.normal(theta[:, 0] + theta[:, 1] * theta[:, 2], 0.5),
    auxiliary={"shift": 1.0},
)
models = {"kept": kept, "lost": calibray.Estimator(*line)}
problem = calibray.Problem([calibray.Parameter("mass", (1, 100), "GeV")], models, Noise())
"""
JOB = """
problem: decades:problem
simulation: {rows: 16000, shard_rows: 3000}
split: {train: 1000, calibration: 13500, test: 1500}
"""
AT = "diagnose", "run/models/kept", "--problem=decades:problem"


@pytest.fixture(scope="module")
def finished(in_this_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounds")
    (folder / "decades.py").write_text(SOURCE)
    (folder / "job.yaml").write_text(JOB)
    with pytest.MonkeyPatch.context() as patch, in_this_process(actors=True):
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        calibray.run_job("job.yaml", out="run")
        yield folder
    del sys.modules["decades"]


@pytest.fixture
def home(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "home"))


def metrics_of(run="run"):
    return json.loads(Path(run, "metrics.json").read_text())


def made(outcome):
    assert outcome.status == 0, outcome.stderr
    return {line.split(":")[0] for line in outcome.stderr.splitlines() if ": done in" in line}


def exact_coverage(mass, run="run", width=0.2):
    model = calibray.load_model(f"{run}/models/kept", "decades:problem")
    x = mass * np.exp(width * norm.ppf(np.arange(0.5, 1000) / 1000))
    sets = calibray.load(f"{run}/models/kept").confidence_sets(*model.predict_moments(x))
    return sets.contains(np.full(1000, mass)).mean()


def test_rounds_cover_from_bound_to_bound_and_lengths_are_those_of_uniform_theta(home):
    assert [exact_coverage(mass) for mass in (1, 1.5, 3, 10, 50, 100)] == pytest.approx([0.683] * 6, abs=0.05)
    found = metrics_of()
    assert [each["rows"] for each in found["rounds"]] == [4500, 4500]
    assert found["rounds"][0]["error_before"] > found["models"]["kept"]["worst_calibration_error"]
    tested = {role: pq.read_table(f"run/stages/predict-kept/{role}.parquet") for role in ("test", "boundary")}
    assert np.histogram(to_array(tested["test"]["theta"]), 4, (1, 100))[0] == pytest.approx([300] * 4, abs=55)
    assert np.unique(to_array(tested["boundary"]["theta"]), return_counts=True)[1].tolist() == [150, 150]
    moments = (to_array(tested["test"][name]).ravel() for name in ("mean", "covariance"))
    lengths = calibray.load("run/models/kept").confidence_sets(*moments).length
    assert found["models"]["kept"]["mean_length"] == pytest.approx(lengths.mean())


def test_a_run_that_is_stopped_in_a_round_goes_on_to_the_same_result(home, cli):
    whole = metrics_of()
    shutil.rmtree("run")
    Path("crash").touch()
    assert "out of luck" in cli("run", "job.yaml", "--out=run").stderr
    assert len(list(Path("run/stages/simulate-round-3/rows").glob("part-*"))) == 1
    Path("crash").unlink()
    stages = made(cli("run", "job.yaml", "--out=run"))
    assert {"simulate-round-3", "train-lost", "predict-lost-round-2"} <= stages
    assert not {"simulate-round-2", "plan-round-3", "train-kept", "predict-kept-round-2"} & stages
    assert metrics_of()["models"] == whole["models"]


def test_the_advised_command_adds_rows_and_lowers_the_error(home, cli):
    assert not made(outcome := cli("run", "job.yaml", "--out=run"))
    before = metrics_of()
    advice = before["more_rows"]
    assert advice["command"] in outcome.stdout
    stages = made(cli(*shlex.split(advice["command"])[1:]))
    assert {stage for stage in stages if stage.startswith(("simulate", "train-kept"))} == {
        "simulate-round-4",
        "simulate-round-5",
    }
    assert calibray.load("run/models/kept").settings.rows == 13_500 + advice["rows"]
    assert metrics_of()["models"]["kept"]["worst_calibration_error"] < 1.3 * advice["precision"]
    assert "different job" in cli("run", "job.yaml", "--out=run").stderr


def test_rounds_stop_at_the_stated_precision(home, cli):
    run = "run", "job.yaml", "--out=early", "--set=calibration.precision=0.1", "--set=models=[kept]"
    assert "plan-round-2" in made(cli(*run))
    assert 750 < calibray.load("early/models/kept").settings.rows < 5000
    assert metrics_of("early")["models"]["kept"]["worst_calibration_error"] < 0.1
    assert not made(cli(*run))


def test_faithful_rows_correct_the_jobs_own_simulator(home, cli):
    rng = np.random.default_rng(0)
    mass = 100 ** rng.random(5000)
    pq.write_table(pa.table({"mass": mass, "x": np.exp(rng.normal(np.log(mass), 0.26))}), "true.parquet")
    sets = "--set=reuse=run", "--set=calibration.path=true.parquet", "--set=models=[kept]"
    assert "simulate-cheap" in made(cli("run", "job.yaml", "--out=both", *sets))
    difference = metrics_of("both")["models"]["kept"]["cheap_simulator"]
    assert difference["cheap_rows"] == 13_500
    assert difference["is_significant"]
    assert difference["overall"]["coverage"] < 0.63
    assert min(exact_coverage(mass, "both", 0.26) for mass in (1, 2, 10, 50, 100)) > 0.64
    assert "The two simulators" in Path("both/report.html").read_text()


def test_a_job_covers_at_the_worst_value_of_a_nuisance_parameter(home, cli):
    assert made(cli("run", "job.yaml", "--set=problem=decades:offset", "--out=offset"))
    found = metrics_of("offset")["models"]["kept"]
    assert found["verdict"] != "fail"
    assert found["systematics"]["impacts"][0]["parameter"]["name"] == "shift"
    assert "Nuisance parameters" in Path("offset/report.html").read_text()
    model = calibray.load_model("offset/models/kept", "decades:offset")
    # The auxiliary measurement has a variance of 1, where the shift's is 1/3: it takes off a quarter.
    assert np.diff(model.predict([[10, 0], [10, 1]])) == pytest.approx(-0.25, abs=0.06)
    at = partial(calibray.diagnose_at, "offset/models/kept", toys=10_000, problem="decades:offset")
    worst = min(at({"mu": 10, "shift": shift}).coverage for shift in (-1, 1))
    assert 0.65 < worst < 0.75 < 0.85 < at({"mu": 10}).coverage


@pytest.mark.parametrize("mass", [1, 100])
def test_toys_at_one_point_give_its_exact_coverage(home, cli, mass):
    found = calibray.diagnose_at("run/models/kept", {"Mass": mass}, 25_000, problem="decades:problem")
    assert found.coverage == pytest.approx(exact_coverage(mass), abs=3 * found.coverage_error + 0.003)
    outcome = cli(*AT, f"--at=mass={mass}", "--toys=25000")
    assert (outcome.status, outcome.stdout) == (0, f"{found}\n")
    assert outcome.stdout.startswith(f"pass: at mass = {mass} GeV")


def test_toys_of_a_noisier_simulator_fail(home, cli, monkeypatch):
    exact = exact_coverage(10, width=0.4)
    noise = type(sys.modules["decades"].problem.simulate)
    monkeypatch.setattr(noise, "__call__", lambda self, theta, rng: np.exp(rng.normal(np.log(theta), 0.4)))
    found = calibray.diagnose_at("run/models/kept", {"mass": 10}, 10_000, problem="decades:problem")
    assert found.coverage == pytest.approx(exact, abs=3 * found.coverage_error)
    assert cli(*AT, "--at=mass=10").status == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--at=mass=0.5"], "outside its bounds"),
        (["--at=mass=nan"], "outside its bounds"),
        (["--at=mas=2"], "has no parameter mas; it has mass"),
        (["--at=2"], "expected NAME=NUMBER"),
        (["--at=mass=2,MASS=3"], "twice"),
        (["--at=mass=2", "--toys=0"], "from 1 to"),
        (["--toys=5"], "need --at"),
    ],
)
def test_a_slip_in_a_point_is_named(home, cli, options, cause):
    outcome = cli(*AT, *options)
    assert (outcome.status, cause in outcome.stderr) == (2, True)


@given(
    rows=st.integers(6000, 10**7),
    parameters=st.integers(1, 10),
    level=st.sampled_from([0.5, 0.683, 0.95, 0.99]),
    precision=st.sampled_from([None, 0.02]),
)
def test_a_budget_is_spent_whole_and_gives_a_verdict_where_it_can(rows, parameters, level, precision):
    job = CalibratingJob(problem="a:b", level=level, calibration={"precision": precision})
    budget = Budget.of(job, rows, "rows", parameters)
    assert budget.source + sum(budget.rounds) + budget.test + budget.boundary == rows
    assert min(budget.rounds) > 0
    assert budget.source >= rows / 4 - 1
    assert budget.test >= verdict_rows(level) - 1 or rows < 2.1 * verdict_rows(level)


class Even:
    def __init__(self, space):
        self.draw = space.draw


@pytest.mark.parametrize("count", [2, 4, 7])
def test_the_tests_on_the_boundary_reach_every_face_and_corner(count):
    space = JointSpace.of([calibray.Parameter(f"p{j}", (0, 1), nuisance=j > 0) for j in range(count)])
    design = Design.of(CalibratingJob(problem="a:b"), space, Even(space), 100_000, "rows")
    points = design.points(Role.BOUNDARY, design.budget.boundary, np.random.default_rng(0))
    on_bound = (points == 0) | (points == 1)
    assert len(np.unique(points[on_bound.all(axis=1)], axis=0)) == 2**count
    faces = points[on_bound.sum(axis=1) == 1]
    assert len(np.unique(np.where(faces % 1 == 0, faces, 0.5), axis=0)) == 2 * count


def test_rounding_in_the_predictions_moves_few_of_a_rounds_rows():
    def points(nudge):
        rng = np.random.default_rng(0)
        theta, plans = rng.uniform(0, 10, 1000), []
        for noise in 0.5, 1:
            rows = theta, rng.normal(theta, noise) * (1 + nudge), np.ones(1000)
            waldo = calibray.Waldo.calibrate(*rows, (0, 10))
            plans.append(waldo.plan(*rows, waldo.precision(*rows)))
        return next_points(plans, 1000, rng)

    assert np.mean(points(0) == points(1e-6)) > 0.97
