"""Run folders of earlier versions still open, predict, serve `reuse` and resume.

Commit 6bbb0b6 made each archive, by the `make.py` within it, from its own simulations and lists. Never make
one again: a new layout gets new archives beside these.

    job.yaml       a small job
    finished/      its run, on Ray, less the log, the report and the figures
    interrupted/   the same job after Ctrl-C, which came in the middle of a network's epoch, or for `own`
                   between a calibration and its diagnosis
    new*.parquet   a few rows, with each finished model's `answers/` to them
    other.parquet  rows to calibrate on again
"""

import json
import re
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import calibray
from calibray.inference.grids import grid_points
from calibray.inference.stored import FORMAT
from calibray.storage.tables import read_table

KINDS = ["muons", "segmentation", "hodge", "search", "own"]
# Processors round a network's sums differently, and training makes more of the difference.
ROUNDING, AFTER_TRAINING = 1e-4, 1e-3

pytestmark = pytest.mark.filterwarnings("ignore:.*format 1 can undercover")


@pytest.fixture
def home(kind, tmp_path, monkeypatch):
    """The user's folder, which is not where the runs were made."""
    with tarfile.open(Path(__file__).with_name(f"{kind}-run-1.tar.xz")) as files:
        files.extractall(tmp_path, filter="data")
    for job in tmp_path.glob("*/job.yaml"):
        # A run knows its `data.path` in full.
        job.write_text(job.read_text().replace(f"/tmp/archive/{kind}", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("counting", None)


@pytest.fixture
def answers(kind, home):
    """The name of each model of a run, with what it predicts now and what the finished one did then."""

    def of(run):
        files = sorted(Path("answers").glob("*.parquet"))
        # A design that is trained or calibrated now is also stored under its posterior.
        models = {model.name for model in Path(run, "models").iterdir()}
        assert {file.stem for file in files} == {
            name for name in models if not re.search(r"seed\d-posterior", name)
        }
        for file in files:
            data = f"new-{file.stem.partition('-')[0]}.parquet" if kind == "segmentation" else "new.parquet"
            problem = "counting:problem" if Path("counting.py").exists() else None
            calibray.predict(Path(run, "models", file.stem), data, "now.parquet", problem=problem)
            yield file.stem, read_table("now.parquet").to_pydict(), read_table(file).to_pydict()

    return of


def leaves(tree, path=""):
    """Each number or word of nested lists and dictionaries, by its path."""
    if not isinstance(tree, dict | list):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {key: leaf for name, each in branches for key, leaf in leaves(each, f"{path}/{name}").items()}


def assert_holds(now, then, rel):
    """Whatever was there then is still there, and more may be."""
    now, then = leaves(now), leaves(then)
    for path, leaf in then.items():
        assert now[path] == (pytest.approx(leaf, rel=rel) if isinstance(leaf, float) else leaf), path


def predictions(columns):
    return {name: columns[name] for name in ("mean", "variance", "h11", "h21") if name in columns}


def metrics_of(run):
    return json.loads(Path(run, "metrics.json").read_text())


def finished_stages(run):
    return {file.parent: file.read_text() for file in Path(run).glob("stages/*/timing.json")}


def epoch_seconds(run):
    """By checkpoint. Training again gives the same weights, but never the same times."""
    found = {}
    for file in Path(run).rglob("checkpoint.safetensors"):
        history = json.loads(safetensors.numpy.load_file(file)["history"].tobytes())
        found[file] = [epoch["seconds"] for epoch in history["epochs"]]
    return found


@pytest.mark.parametrize("kind", ["muons", "segmentation", "hodge", "search"])
def test_models_give_the_same_answers(answers):
    for _, now, then in answers("finished"):
        assert_holds(now, then, AFTER_TRAINING)
        assert leaves(now.get("pieces")).keys() == leaves(then.get("pieces")).keys()


@pytest.mark.parametrize("kind", ["own"])
def test_two_parameters_keep_their_sets_and_get_limits_that_hold_them(answers):
    for name, now, then in answers("finished"):
        assert_holds(now, predictions(then), ROUNDING)
        with pytest.warns(UserWarning, match="calibrate again"):
            neyman = calibray.Neyman.load(Path("finished/models", name))
        stored = np.load(f"answers/{name}.npz")
        critical = [neyman.critical_values(stored["theta"], level) for level in (0.683, 0.9)]
        np.testing.assert_allclose(critical, stored["critical_values"], rtol=1e-9)
        sets = neyman.confidence_sets(stored["data"])
        np.testing.assert_array_equal([sets.contains([each]) for each in stored["theta"]], stored["contains"])
        step = np.ptp(neyman.bounds, axis=1) / 23
        # The stored points are too far apart to see a thin horn along a bound.
        dense = grid_points([np.linspace(*bounds, 139) for bounds in neyman.bounds])
        for row, lower, upper in zip(stored["data"], now["lower"], now["upper"], strict=True):
            held = dense[neyman.confidence_sets(np.tile(row, (len(dense), 1))).contains(dense)]
            slack = np.array([held.min(0) - lower, upper - held.max(0)]) / step
            assert slack.min() >= 0
            assert slack.max() < 2
        assert now["length"] == pytest.approx(then["length"], rel=0.05)


@pytest.mark.parametrize("kind", KINDS)
def test_a_finished_run_is_reported_again_from_its_records(home, no_actors, cli):
    then, stages = metrics_of("finished"), finished_stages("finished")
    del then["versions"]
    Path("finished/metrics.json").unlink()
    outcome = cli("run", "finished/job.yaml", "--out", "finished")
    assert outcome.status == 0, outcome.stderr
    # The table of shifts is newer than these runs.
    assert finished_stages("finished").items() >= stages.items()
    assert {stage.name for stage in finished_stages("finished").keys() - stages} <= {"shifts"}
    # A study now shares its risk among the ranges too, so a difference may have ceased to be significant.
    for now, pair in zip(
        *(each.get("differences", []) for each in (metrics_of("finished"), then)), strict=True
    ):
        assert all(
            was or not still for still, was in zip(now["significant"], pair.pop("significant"), strict=True)
        )
    assert_holds(metrics_of("finished"), then, 1e-9)
    assert "<img" in Path("finished/report.html").read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_an_interrupted_run_goes_on_to_the_same_predictions(kind, answers, legs, cli):
    stages, begun = finished_stages("interrupted"), epoch_seconds("interrupted")
    outcome = cli("run", "job.yaml", "--out", "interrupted")
    assert outcome.status == 0, outcome.stderr
    if kind == "segmentation":
        # Lengths are compared, so no design may keep a calibration that lacks the others' safety margin.
        assert {
            calibray.Neyman.load(each).settings.format for each in Path("interrupted/models").iterdir()
        } == {FORMAT}
        stages = {stage: timing for stage, timing in stages.items() if not stage.name.startswith("trial")}
    assert finished_stages("interrupted").items() > stages.items()
    assert {stage.name for stage in finished_stages("interrupted")} - {"shifts"} == {
        stage.name for stage in finished_stages("finished")
    }
    ended = epoch_seconds("interrupted")
    # A search keeps only its winner's checkpoint.
    kept = ended.keys() & begun.keys()
    assert kept
    for file in kept:
        assert ended[file][: len(begun[file])] == begun[file] != []
    for _, now, then in answers("interrupted"):
        assert_holds(now, predictions(then), AFTER_TRAINING)


@pytest.mark.parametrize("kind", ["muons", "segmentation", "search", "own"])
def test_a_finished_runs_models_are_calibrated_again_without_training(kind, answers, no_actors, cli):
    job = "finished/best.yaml" if kind == "search" else "job.yaml"
    outcome = cli(
        "run", job, "--set=reuse=finished", "--set=calibration.path=other.parquet", "--out", "again"
    )
    assert outcome.status == 0, outcome.stderr
    assert not epoch_seconds("again")
    for name, now, then in answers("again"):
        assert_holds(now, predictions(then), ROUNDING)
        assert calibray.Neyman.load(Path("again/models", name)).settings.rows == 240
