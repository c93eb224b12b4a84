"""A problem in a folder outside the package is run, searched and compared. test_sending.py submits it."""

import json
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.plugin_hparams_pb2 import HParamsPluginData

import calibray
from calibray.runs.jobs import JobFile
from calibray.storage.columns import to_array, to_column
from calibray.storage.tables import read_table
from calibray.studies.loading import job_of

JOB = "decays/job.yaml"
USED = "models.net.encode.used"
COMPARE = ["study=compare", "resamples=10"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name("outside") / "decays", tmp_path / "decays")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "decays", raising=False)


def metrics_of(*settings, out="run"):
    calibray.run_job(JOB, settings, out)
    return json.loads(Path(out, "metrics.json").read_text())


def events(folder):
    """Each value in a folder of TensorBoard's files, with its step."""
    for file in sorted(Path(folder).glob("*tfevents*")):
        content = file.read_bytes()
        while content:
            [size] = struct.unpack("<Q", content[:8])
            event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
            yield event.step, event.summary.value[0]


def test_settings_reach_the_simulator_and_the_models_and_runs_stand_side_by_side(no_actors, cli):
    many = metrics_of("simulation.decays=400", f"{USED}=400", out="many")["models"]["net"]
    few = metrics_of("models={net: null, trees: {mean: {trees: 7}}}", out="few")["models"]
    # The mean of n decays has the deviation τ / √n, and τ is 5.5 on average.
    assert many["mean_length"] == pytest.approx(2 * 5.5 / 20, rel=0.2)
    assert list(few) == ["trees"]
    assert (
        len(
            json.loads(next(Path("few/models/trees").rglob("mean-0.json")).read_text())["learner"][
                "gradient_booster"
            ]["model"]["trees"]
        )
        == 7
    )
    pq.write_table(
        pa.table({"x": to_column(np.r_[np.full(16, 1.0), np.full(384, 5.0)][None])}), "new.parquet"
    )
    outcome = cli("predict", "many/models/net", "new.parquet", "--out=sets.csv", "--problem=decays:problem")
    assert "decays:problem (decays=400 resolution=0.0)" in outcome.stdout
    assert read_table("sets.csv")["mean"].to_pylist() == pytest.approx([4.84], abs=0.2)
    losses = [
        (step, value.simple_value)
        for step, value in events("many/tensorboard/net")
        if value.tag == "loss/validation"
    ]
    assert losses == [
        (step, pytest.approx(epoch["validation_loss"])) for step, epoch in enumerate(many["epochs"], 1)
    ]
    lines = [line.split() for line in cli("compare", "many", "few").stdout.splitlines()]
    assert ["simulation.decays", "400", "16"] in lines
    assert [line[:2] for line in lines if line[:1] in (["many"], ["few"])] == [
        ["many", "net"],
        ["many", "net-posterior"],
        ["few", "trees"],
    ]


def test_a_searched_setting_that_changes_the_encoding_gets_its_own_inputs(legs):
    found = metrics_of(
        f"search.space={{{USED}: [1, 16], models.net.width: [8, 16]}}", "search.early_stopping=null"
    )
    assert sorted(path.name for path in Path("run/stages").glob("inputs-*")) == [
        "inputs-trial-001",
        "inputs-trial-003",
    ]
    assert not Path("run/variants").exists()
    # The error of the posterior mean under this prior, from 10⁶ simulations and quadrature.
    for trial in read_table("run/trials.csv").to_pylist():
        assert trial["validation_rmse"] == pytest.approx({1: 2.33, 16: 1.14}[trial[USED]], rel=0.12)
    assert found["models"]["net"]["rmse"] == pytest.approx(1.14, rel=0.1)
    winner = found["search"]["winner"]
    written = {value.tag: value for _, value in events(f"run/tensorboard/{winner['trial']}")}
    assert written["search/rmse"].simple_value == pytest.approx(winner["validation"])
    start = HParamsPluginData.FromString(written["_hparams_/session_start_info"].metadata.plugin_data.content)
    assert {key: each.number_value for key, each in start.session_start_info.hparams.items()} == winner[
        "settings"
    ]


def test_variants_are_compared_on_the_same_rows_with_paired_errors(no_actors, cli):
    variants = f"variants={{all: {{}}, most: {{{USED}: 6}}, blurred: {{simulation: {{resolution: 5}}}}}}"
    found = metrics_of(*COMPARE, variants)
    thetas = [
        to_array(pq.read_table(each)["theta"]) for each in Path("run").rglob("calibration-inputs-*/test")
    ]
    assert len(thetas) == 3
    assert all(np.array_equal(each, thetas[0]) for each in thetas)
    steps = {(each["from"], each["to"]): each for each in found["differences"]}
    for other in "most", "blurred":
        assert (steps["all", other]["gain"][0] < 0, steps["all", other]["significant"]) == (True, [True])
    assert found["variants"]["all"]["posterior"]["coverage"] > 0.65
    assert "The best is all" in Path("run/report.html").read_text()
    outcome = cli(
        "run",
        JOB,
        *(f"--set={each}" for each in (*COMPARE, variants, f"variants.most.{USED}=12")),
        "--out=run",
    )
    assert (outcome.status, "variant most under other settings" in outcome.stderr) == (2, True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["models.net.widht=3"], "did you mean models.net.width?"),
        (["simulation.decays=many"], "simulation.decays: Input should be a valid integer"),
        (["models=[net]", "models.net.width=3"], "write that list as a mapping"),
        (["models.net=null"], "run at least one of net, trees"),
        ([*COMPARE, "variants.a.level=0.9"], "variants.a: level cannot be compared"),
        ([*COMPARE, "variants.a.seed=3"], "seed cannot be compared"),
        ([*COMPARE, "variants={../up: {}}"], "cannot name a folder"),
        ([*COMPARE, "variants.a.models.net.width=wide"], "variants.a: models.net.width: Input should be"),
        ([*COMPARE, "models=null", "measure=posterior_length"], "the model trees does not learn"),
        (
            [*COMPARE, "models=null", "variants={a: {}, a-net: {models.trees: null}}"],
            "two models would be named a-net",
        ),
    ],
)
def test_a_faulty_setting_is_refused_before_anything_runs(settings, cause):
    with pytest.raises(calibray.InputError) as refusal:
        job_of(JobFile.read(JOB, settings)).start()
    assert cause in str(refusal.value)


def test_variants_that_are_tested_on_other_rows_are_refused(no_actors):
    with pytest.raises(
        calibray.InputError, match=r"variants\.b: its calibration rows have other true values"
    ):
        metrics_of(*COMPARE, "simulation.rows=1000", "variants={a: {}, b: {simulation.rows: 1200}}")
