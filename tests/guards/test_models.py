"""A run's models refuse changed code, strange data and an unsafe verdict, from a shell and from Python."""

import json
import re
import shutil
import sys
import textwrap
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats

import calibray
from calibray.guards.probes import Probes
from calibray.guards.verdicts import KeptVerdict
from calibray.storage.tables import read_table
from calibray.training.predictions import Predictions

MODULE = """
    from torch import nn
    import calibray

    class Body(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(2, 8), nn.SiLU())

        def forward(self, x):
            return self.layers(x)

    class Net(calibray.Settings):
        def encode(self, x):
            return x / 5 - 1

        def model(self):
            return calibray.Module(Body, 8, components=1)

    def simulate(theta, rng):
        return rng.normal(theta * [1, 1])

    mass = calibray.Parameter("mass", (0, 10))
    problem = calibray.Problem([mass], {"net": Net()}, simulate, columns=["a", "b"])
"""
PREDICT = ["predict", "net", "new.csv", "--out=sets.csv", "--problem=guarded:problem"]


@pytest.fixture(scope="module")
def run(in_this_process, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "guarded.py").write_text(textwrap.dedent(MODULE))
    (folder / "job.yaml").write_text(
        "problem: guarded:problem\nsimulation: {rows: 6000}\ntraining: {epochs: 8}"
    )
    with pytest.MonkeyPatch.context() as patch, in_this_process(actors=True):
        patch.chdir(folder)
        patch.syspath_prepend(folder)
        calibray.run_job("job.yaml", [], "run")
    return folder / "run"


@pytest.fixture(autouse=True)
def home(run, tmp_path, monkeypatch):
    """Somewhere else, with a copy of the model, of its code, and a few new rows."""
    shutil.copytree(run / "models/net", tmp_path / "net")
    shutil.copy(run.parent / "guarded.py", tmp_path)
    (tmp_path / "new.csv").write_text("mass,a,b\n5,4.5,5.5\n5,5,5000\n2,2,2\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "guarded", raising=False)


def edit(old, new):
    text = Path("guarded.py").read_text()
    assert old in text
    Path("guarded.py").write_text(text.replace(old, new))


def test_predict_gives_a_reason_and_repeats_the_verdict(run, cli):
    outcome = cli(*PREDICT)
    verdict = json.loads((run / "metrics.json").read_text())["models"]["net"]["verdict"]
    assert re.search(f"Wrote 2 sets.*1 more.*verdict at 68.3% is {verdict}", outcome.stdout, re.DOTALL)
    sets = read_table("sets.csv").to_pydict()
    assert [each or None for each in sets["reason"]] == [
        None,
        "unlike the calibration's rows: b is too high",
        None,
    ]
    assert all(sets["lower"][row] < sets["mass"][row] < sets["upper"][row] for row in (0, 2))
    assert [each is None for each in sets["length"]] == [False, True, False]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("self.layers(x)", "self.layers(2 * x)", "have moved"),
        ("nn.SiLU", "nn.GELU", "have moved"),
        ("x / 5 - 1", "x / 5 - 0.99", "have moved"),
        ("x / 5 - 1", "x.clip(2, 8) / 5 - 1", "have moved"),
        ("x / 5 - 1", "x[:, :1]", "now fails"),
    ],
)
def test_code_that_computes_otherwise_is_refused_even_on_insistence(cli, old, new, cause):
    edit(old, new)
    outcome = cli(*PREDICT, "--insist")
    assert (outcome.status, Path("sets.csv").exists()) == (2, False)
    assert re.search(f"code has changed .*{cause}", outcome.stderr)
    with pytest.raises(calibray.InputError, match="code has changed"):
        calibray.load_model("net", "guarded:problem")


def test_code_that_computes_the_same_but_for_rounding_is_not(cli):
    edit("return self.layers(x)", "# A new comment.\n        return self.layers(x + 3 - 3) * (1 + 1e-6)")
    assert cli(*PREDICT).status == 0


def test_a_model_with_random_answers_stores_none():
    table, rng = pa.table({"x": [1.0, 2.0]}), np.random.default_rng(0)

    def answer(noise, rows):
        return Predictions(rng.normal(size=(len(rows), 1)) * noise, np.ones((len(rows), 1, 1)))

    assert Probes.record(table, partial(answer, 1)) is None
    assert Probes.record(table, partial(answer, 0)).mean == [[0], [0]]


@pytest.mark.parametrize(("coverage", "is_unsafe"), [(0.655, False), (0.6, True)])
def test_only_a_model_that_broke_the_safety_bound_needs_insistence(cli, coverage, is_unsafe):
    rng, half = np.random.default_rng(0), stats.norm.isf((1 - coverage) / 2)
    x = rng.normal(theta := rng.uniform(0, 10, 40_000))
    KeptVerdict.keep(calibray.diagnose_intervals(theta, x - half, x + half), "net")
    Path("moments.csv").write_text("mean,variance\n5,0.5\n")
    for command in PREDICT, ["intervals", "net", "moments.csv", "--out=intervals.csv"]:
        outcome = cli(*command)
        assert (outcome.status, "safety bound" in outcome.stderr) == ((2, True) if is_unsafe else (0, False))
        assert "verdict at 68.3% is fail. Coverage is" in cli(*command, "--insist").stdout
    with pytest.raises(calibray.InputError) if is_unsafe else pytest.warns(UserWarning, match="is fail"):
        calibray.load_model("net", "guarded:problem")
    with pytest.raises(calibray.InputError) if is_unsafe else nullcontext():
        calibray.load("net")
    assert calibray.load("net", insist=True).bounds.tolist() == [[0, 10]]


def test_a_loaded_model_gives_the_sets_of_predict_for_arrays_and_frames(cli):
    import guarded

    cli(*PREDICT)
    model, frame = calibray.load_model("net", guarded.problem), pd.read_csv("new.csv")
    for X in frame, frame[["a", "b"]].to_numpy():
        np.testing.assert_allclose(model.confidence_sets(X).upper, read_table("sets.csv")["upper"].to_numpy())
    with pytest.raises(calibray.InputError, match="a is too high"):
        model.confidence_sets(np.full((5, 2), 500))
    with pytest.warns(UserWarning, match="row 2 is unlike"):
        assert model.p_values(5, frame)[0] > 0.5
    with pytest.raises(calibray.InputError, match=r"X has shape \(2,\), but needs a row of shape \(2,\)"):
        model.predict([5, 5])


def test_a_jobs_diagnosis_counts_withheld_sets_as_misses(run, no_actors, monkeypatch):
    covered = json.loads((run / "metrics.json").read_text())["models"]["net"]["coverage"]
    shutil.copytree(run, "again")
    shutil.rmtree("again/stages/diagnose-net")
    monkeypatch.setattr(
        "calibray.pipeline.safeguards.measured.reasons",
        lambda envelope, values, level: np.where(np.arange(len(values)) % 2, "withheld", None),
    )
    found = calibray.run_job(str(run.parent / "job.yaml"), [], "again").findings.metrics["models"]["net"]
    assert found["withheld_share"] == pytest.approx(0.5)
    assert found["coverage"] == pytest.approx(covered / 2, abs=0.025)
    assert KeptVerdict.read("again/models/net").is_unsafe


def test_limits_and_pictures_have_the_guards_of_predict(cli):
    own = ["net", "new.csv", "--problem=guarded:problem"]
    outcome = cli("limits", *own, "--out=limits.csv", "--level=0.9")
    assert re.search("Wrote 2 upper limits at 90% CLs.*1 without a limit.*verdict", outcome.stdout, re.DOTALL)
    table, X = pd.read_csv("limits.csv"), pd.read_csv("new.csv")[["a", "b"]]
    # The mean of two unit Gaussians has a deviation of 1 / √2.
    assert table.limit.to_numpy() == pytest.approx([5.91, np.nan, 2.91], abs=0.25, nan_ok=True)
    assert (table.reason.notna().tolist(), table.sigma_is_floor[0]) == ([False, True, False], True)
    model = calibray.load_model("net", "guarded:problem")
    assert model.limits(X, 0.9).observed == pytest.approx(table.limit.to_numpy(), nan_ok=True)
    with pytest.warns(UserWarning, match="row 2 is unlike"):
        assert model.significance(X).p == pytest.approx(table.p.to_numpy())

    assert cli("plot", *own, "--out=a.pdf", "--row=3").status == 0
    for row, cause in ((2, "row 2 is unlike"), (4, "has no row 4")):
        outcome = cli("plot", *own, "--out=b.pdf", f"--row={row}")
        assert (outcome.status, cause in outcome.stderr, Path("b.pdf").exists()) == (2, True, False)
    with pytest.raises(calibray.InputError, match="row 1 is unlike"):
        calibray.plot_cls(model, X[1:2])

    table.dropna(subset="limit").to_csv("predicted.csv")
    cli("limits", "net", "predicted.csv", "--mean=mean", "--out=again.csv", "--level=0.9")
    assert pd.read_csv("again.csv").limit.to_numpy() == pytest.approx(table.limit.dropna().to_numpy())
    edit("nn.SiLU", "nn.GELU")
    del sys.modules["guarded"]
    assert "code has changed" in cli("limits", *own, "--out=limits.csv").stderr
