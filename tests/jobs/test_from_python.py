"""`calibray.run`, on problems that no worker could import."""

import threading

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression

import calibray
from calibray.cluster.travelling import travelling

SPLIT = {"train": 1, "calibration": 8, "test": 1}


def noisy(theta, rng, width):
    return rng.normal(theta, width)


def gaussian(width, regressor=None):
    """A closure over a function of this module, and an estimator that is not stored."""
    line = calibray.Estimator(LinearRegression() if regressor is None else regressor, DummyRegressor())
    parameters = [calibray.Parameter("mu", (0, 100))]
    return calibray.Problem(parameters, {"line": line}, lambda theta, rng: noisy(theta, rng, width))


def made(capsys):
    return {line.partition(":")[0] for line in capsys.readouterr().err.splitlines() if ": done in" in line}


def test_a_closure_runs_resumes_and_changes_its_level(cluster, in_this_process, tmp_path, capsys, cli):
    out = tmp_path / "run"
    first = calibray.run(gaussian(2), rows=np.int64(12_000), out=out, split=SPLIT)
    assert first.table.loc["line", "median_length"] == pytest.approx(4, rel=0.06)
    sets = first.models["line"].confidence_sets([50.0])
    assert (sets.lower[0], sets.upper[0]) == pytest.approx((48, 52), abs=0.25)
    stored = (out / "models/line/calibration.safetensors").stat().st_mtime_ns
    capsys.readouterr()
    with in_this_process(actors=True):
        second = calibray.run(gaussian(2), rows=12_000, out=out, split=SPLIT, level=0.9)
        assert made(capsys) == {"calibrate-line", "diagnose-line", "intervals-line"}
        assert (out / "models/line/calibration.safetensors").stat().st_mtime_ns == stored
        assert second.table.loc["line", "median_length"] == pytest.approx(4 * stats.norm.ppf(0.95), rel=0.06)
        assert second.models["line"].verdict.level == 0.9
        assert second.models["line"].confidence_sets([50.0]).upper == pytest.approx(sets.upper)
        with pytest.raises(calibray.InputError, match=r"the simulator has changed.*redo=True"):
            calibray.run(gaussian(3), rows=12_000, out=out, split=SPLIT, level=0.9)
    assert "given to calibray.run" in cli("run", out / "job.yaml").stderr
    assert "needs the Problem" in cli("predict", out / "models/line", "a.csv", "--out", out / "b.csv").stderr


def test_an_estimator_that_fits_otherwise_each_time_is_not_passed_off(no_actors, tmp_path):
    problem = gaussian(2, ExtraTreesRegressor(2, max_depth=4))
    assert calibray.run(problem, 600, tmp_path).models["line"].predict([50.0]) == pytest.approx(50, abs=15)
    with pytest.raises(calibray.InputError, match="a new fit does not give the same answers"):
        calibray.run(problem, 600, tmp_path).models["line"]


def test_code_in_memory_is_known_by_its_statements_and_constants():
    def digest(problem):
        with travelling(problem) as statements:
            return statements

    assert digest(gaussian(2)) == digest(gaussian(2)) != digest(gaussian(3))
    assert digest(lambda x: x + 1) == digest(lambda x: x + 1) != digest(lambda x: x - 1)


@pytest.mark.parametrize(
    ("problem", "settings", "cause"),
    [
        ("job.yaml", {}, "needs a calibray.Problem"),
        (gaussian(1), {"levle": 0.9}, "unknown key levle; did you mean level"),
        (gaussian(1), {"rows": 0}, "simulation.rows"),
        (gaussian(threading.Lock()), {}, "cannot be sent to the workers: cannot pickle"),
    ],
)
def test_bad_input_leaves_nothing(problem, settings, cause, tmp_path):
    with pytest.raises(calibray.InputError, match=cause):
        calibray.run(problem, out=tmp_path / "run", **settings)
    assert not list(tmp_path.iterdir())
