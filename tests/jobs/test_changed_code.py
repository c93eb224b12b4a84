"""A run notices that a user's code does something else, and that shards share their noise."""

import importlib
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import calibray
from calibray.pipeline.own.probes import Probe
from calibray.pipeline.own.shards import OwnForwardModel
from calibray.pipeline.own.simulator import Simulator
from calibray.runs.replays import Replay
from calibray.storage.columns import to_array
from calibray.storage.locations import Location

SOURCE = """
import os
import numpy as np
import torch
from sklearn.linear_model import Ridge
import calibray

def simulate(theta, rng):
    if os.path.exists("crash") and len(theta) == 499:
        raise RuntimeError("out of luck")
    return rng.normal(theta, 1.0)

class Body(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x / 5 - 1)

class Line(calibray.Settings):
    def encode(self, x):
        return x + 0

    def model(self):
        return calibray.Estimator(Ridge(alpha=1e-6))

models = {"net": calibray.Module(lambda: Body(1, 4), 4), "line": Line()}
problem = calibray.Problem([calibray.Parameter("mu", (0, 10))], models, simulate)
"""
JOB = "problem: edited:problem\nsimulation: {rows: 2998, shard_rows: 500}\ntraining: {epochs: 2}\n"


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Replace some text in the user's module, as between two commands."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (file := Path("edited.py")).write_text(SOURCE)
    Path("job.yaml").write_text(JOB)

    def replace(old="", new=""):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
        sys.modules.pop("edited", None)
        importlib.invalidate_caches()

    replace()
    return replace


def made(outcome):
    return {line.split(":")[0] for line in outcome.stderr.splitlines() if ": done in" in line}


def test_shards_of_an_earlier_simulator_are_not_mixed_with_new_ones(edit, no_actors, cli):
    run = "run", "job.yaml", "--out=run", "--set=models=[line]"
    Path("crash").touch()
    assert "out of luck" in cli(*run).stderr
    assert len(list(Path("run").rglob("part-*"))) == 2
    Path("crash").unlink()
    edit("theta, 1.0", "theta, 2.0")
    assert "the simulator has changed" in cli(*run).stderr
    shards = list(Path("run/stages").glob("simulate-*/rows/*.parquet"))
    noise = [np.std(to_array(each["x"])[:, 0] - each["mu"]) for each in map(pq.read_table, shards)]
    assert noise == pytest.approx([2] * 6, rel=0.12)


def test_a_finished_run_redoes_just_what_changed_and_only_when_asked(edit, no_actors, cli):
    run = "run", "job.yaml", "--out=run"
    assert cli(*run).status == 0
    edit("import os", "# A comment.\nimport os\nunused = 1")
    outcome = cli(*run)
    assert (outcome.status, made(outcome)) == (0, set())

    edit("x / 5 - 1", "x / 4 - 1")
    before = {file: file.read_bytes() for file in Path("run").rglob("*.*") if file.suffix != ".log"}
    outcome = cli(*run)
    assert (outcome.status, "model net has changed" in outcome.stderr) == (2, True)
    assert {file: file.read_bytes() for file in before} == before
    steps = "train", "predict", "calibrate", "diagnose", "intervals"
    assert made(cli(*run, "--redo")) == {f"{step}-net" for step in steps}

    edit("x + 0", "np.minimum(x, 0 * x + 5)")
    rmse = json.loads(Path("run/metrics.json").read_text())["models"]["line"]["rmse"]
    assert made(cli(*run, "--redo")) == {"inputs", "calibration-inputs", *(f"{step}-line" for step in steps)}
    assert json.loads(Path("run/metrics.json").read_text())["models"]["line"]["rmse"] > 1.5 * rmse


def test_a_search_with_changed_code_runs_its_trials_again(edit, legs, cli):
    space = "--set=search={space: {training.learning_rate: [0.01, 0.1]}, early_stopping: null}"
    run = "run", "job.yaml", "--out=run", "--set=models=[net]", space, "--redo"
    assert (cli(*run).status, len(legs)) == (0, 2 + 2 * 2)
    edit("x / 5 - 1", "x / 4 - 1")
    assert ({"search", "calibrate-net"} <= made(cli(*run)), len(legs)) == (True, 12)


def test_a_job_on_a_table_notices_a_new_scale(edit, no_actors, cli):
    mu = np.random.default_rng(0).uniform(1, 10, 1000)
    np.savetxt(
        "rows.csv", np.c_[mu, np.random.default_rng(1).normal(mu)], delimiter=",", header="mu,x", comments=""
    )
    run = "run", "job.yaml", "--set=models=[line]", "--set=data.path=rows.csv"
    edit("(0, 10)", "(1, 10)")
    assert cli(*run).status == 0
    edit("(1, 10)", "(1, 10), scale='log'")
    assert "has other rows, parameters or settings" in cli(*run).stderr


def probe_of(simulate):
    return Probe(Simulator([calibray.Parameter("mu", (0, 10))], ["x"], simulate, None), False, 4).filled()


@pytest.mark.parametrize(
    "simulate",
    [
        lambda theta, rng: np.random.default_rng(7).normal(theta),
        lambda theta, rng: np.random.default_rng(7).poisson(theta),
        lambda theta, rng: rng.normal(np.random.default_rng(7).normal(theta)),
    ],
)
def test_noise_from_a_fixed_seed_is_refused(simulate):
    with pytest.raises(calibray.InputError, match="same noise under different seeds"):
        probe_of(simulate).check_noise_follows_rng()


@pytest.mark.parametrize(
    ("simulate", "has_own_stream"),
    [
        (lambda theta, rng: theta, False),
        (lambda theta, rng: rng.poisson(theta / 1000), False),
        (lambda theta, rng: np.random.normal(theta), False),  # noqa: NPY002
        (lambda theta, rng: rng.normal(theta @ np.random.default_rng(7).random((1, 30))), False),
        (lambda theta, rng: np.random.default_rng().normal(theta), True),
    ],
)
def test_independent_noise_is_accepted(simulate, has_own_stream, tmp_path):
    (probe := probe_of(simulate)).check_noise_follows_rng()
    assert probe.has_stream_of_its_own() == has_own_stream
    noise = Location.of(tmp_path / "noise") if has_own_stream else None
    for start in 0, 10:
        OwnForwardModel(probe, "mine", {}, noise).write_shard(
            0, Location.of(tmp_path), (range(start, start + 10), None)
        )
    assert len(list(tmp_path.glob("part-*"))) == 2


def test_a_generator_that_is_made_at_import_is_refused_by_the_workers(edit, cluster, cli):
    edit("def simulate", "stream = np.random.default_rng(1)\n\ndef simulate")
    edit("rng.normal(theta, 1.0)", "stream.normal(rng.normal(theta))")
    outcome = cli("run", "job.yaml", "--out=run", "--set=models=[line]")
    assert (outcome.status, "two shards got the same noise" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(("shift", "width"), [(0, 1.05e-7), (1e-7, 1e-7), (0, 1e-7)])
def test_a_change_as_small_as_faint_noise_is_seen(shift, width):
    first = probe_of(lambda theta, rng: rng.normal(theta, 1e-7) - theta)
    second = replace(probe_of(lambda theta, rng: rng.normal(theta + shift, width) - theta), pairs=first.pairs)
    is_same = Replay(second.outcome()).repeats(Replay(first.outcome()), first.resolution)
    assert is_same == ((shift, width) == (0, 1e-7))


@pytest.mark.parametrize(("offset", "noise"), [(91_180, 0.5), (0, 1e-4)])
def test_a_shift_is_judged_against_the_noise_and_not_the_values(offset, noise):
    first = probe_of(lambda theta, rng: rng.normal(theta + offset, noise))
    second = replace(
        probe_of(lambda theta, rng: rng.normal(theta + offset + noise / 5, noise)), pairs=first.pairs
    )
    assert not Replay(second.outcome()).repeats(Replay(first.outcome()), first.resolution)


@pytest.mark.parametrize(
    ("old", "new", "model", "subject"),
    [
        ("x + 0", "x - x.mean()", "line", "`encode` of model line"),
        ("x / 5 - 1", "x / x.std()", "net", "model net"),
    ],
)
def test_code_that_reads_the_rest_of_its_batch_is_refused(old, new, model, subject, edit, no_actors, cli):
    edit(old, new)
    outcome = cli("run", "job.yaml", f"--set=models=[{model}]")
    assert (outcome.status, f"{subject} gives a row another answer" in outcome.stderr) == (2, True)


def test_code_that_cannot_be_replayed_is_judged_by_its_statements(edit):
    def replay():
        module = importlib.import_module("edited")
        return Replay.of(lambda: module.simulate(np.zeros((8, 1)), np.random.default_rng()), "edited")

    first = replay()
    edit("import os", "# A comment.\nimport os")
    assert (first.outcome, replay().repeats(first)) == (None, True)
    edit("theta, 1.0", "theta, 1.1")
    assert not replay().repeats(first)
