import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import calibray
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.simulation import Simulation
from calibray.storage.tables import read_table

SMALL = Detector(cells=(10, 8, 8))
MODELS = ["sum", "features", "cnn", "track"]
SETTINGS = [
    "simulation.events=2400",
    f"simulation.detector.cells={list(SMALL.cells)}",
    "models.cnn.training={epochs: 2, batch_size: 32}",
    "models.track.training.epochs=6",
]
TREES = ["--set=models.track=null", "--set=models.features=null"]


def simulated(events, seed, detector=SMALL):
    simulation = Simulation(events=events, seed=seed, detector=detector)
    return pa.concat_tables(batch.to_table(simulation.simulator) for batch in simulation.batches())


def saved(table, file):
    pq.write_table(table, file, row_group_size=100)
    return file


def changed(table, row, **values):
    rows = table.to_pylist()
    rows[row] |= values
    return pa.Table.from_pylist(rows, table.schema)


@pytest.fixture(scope="module")
def run(in_this_process, tmp_path_factory):
    """Under Ray Train, test_private_ray.py runs `track` and cluster/test_train.py runs `cnn`."""
    folder = tmp_path_factory.mktemp("muons") / "run"
    with in_this_process():
        calibray.run_job("muon-quick", SETTINGS, folder)
    return folder


@pytest.fixture(scope="module")
def fresh():
    return simulated(1500, seed=11)


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_events_that_are_not_kept_give_the_same_sets(tmp_path, monkeypatch, no_actors):
    monkeypatch.setattr("calibray.muon.jobs.settings.MOST_EVENTS_KEPT", 2000)
    trees = [*SETTINGS[:2], "models.track=null", "models.features=null"]
    kept = calibray.run_job("muon-quick", [*trees, "keep_raw=true"], tmp_path / "kept").metrics
    lean = calibray.run_job("muon-quick", trees, tmp_path / "lean").metrics
    assert kept["models"] == lean["models"]
    assert (tmp_path / "kept/data").is_dir()
    assert not [*tmp_path.glob("lean/data"), *tmp_path.glob("lean/stages/simulate*")]
    for name in "_manifest.json", "train/part-0000001.parquet":
        (tmp_path / "lean/stages/inputs" / name).unlink()
    shutil.copy(
        tmp_path / "kept/stages/inputs/_manifest.json", tmp_path / "lean/stages/inputs/_unfinished.json"
    )
    assert calibray.run_job("muon-quick", trees, tmp_path / "lean").metrics["models"] == lean["models"]
    again, first = (pq.read_table(tmp_path / name / "stages/inputs/train") for name in ("lean", "kept"))
    assert again.drop_columns("file") == first.drop_columns("file")


def test_the_run_folder_records_what_was_done(run):
    metrics = metrics_of(run)
    assert {stage: origin["rows"] for stage, origin in metrics["data"].items()} == {
        "inputs": {"train": 972, "validation": 108},
        "calibration-inputs": {"calibration": 840, "test": 384, "boundary": 96},
    }
    assert len(metrics["data"]["inputs"]["fingerprint"]) == 64
    assert {"simulate", "inputs", "train-cnn", "calibrate-track", "diagnose-sum"} <= set(
        metrics["stage_seconds"]
    )
    assert {"torch", "ray", "xgboost"} <= set(metrics["versions"])
    for name in MODELS:
        found = metrics["models"][name]
        assert found["verdict"] != "fail"
        # Guessing the middle gives 2,295 GeV.
        assert found["rmse"] < 2100
        # The margin of so small a T′ overcovers. A set that ignores the data takes that share of the range.
        assert found["coverage"] < 0.88
        assert found["mean_length"] < 0.81 * found["coverage"] * (8000 - 50)
        assert found["prediction_intervals"]["verdict"] == "fail"
    page = (run / "report.html").read_text()
    assert metrics["data"]["inputs"]["simulators"][0] in page
    assert "http" not in page.replace("http-equiv", "").partition("<img")[0]
    assert {file.suffix for file in (run / "models").rglob("*.*")} == {".json", ".safetensors"}


def test_the_three_sets_share_no_event(run):
    files = list(run.glob("stages/*inputs/*/*.parquet"))
    identities = pq.read_table(files, columns=["identity"])["identity"].to_pylist()
    assert len(set(identities)) == len(identities) == 2400


@pytest.mark.parametrize("name", [*MODELS, "track-posterior"])
def test_saved_models_cover_new_events_without_reading_their_truth(run, fresh, cli, tmp_path, name):
    blind = fresh.select(["cell", "deposit"]).append_column("id", pa.array(range(len(fresh))))
    for label, table in (("blind", blind), ("truth", fresh)):
        outcome = cli(
            "predict",
            run / "models" / name,
            saved(table, tmp_path / "in.parquet"),
            "--out",
            tmp_path / f"{label}.parquet",
        )
        assert outcome.status == 0, outcome.stderr
    sets = pq.read_table(tmp_path / "blind.parquet")
    assert sets["id"].to_pylist() == list(range(len(fresh)))
    assert sets["pieces"] == pq.read_table(tmp_path / "truth.parquet")["pieces"]
    pairs = zip(fresh["energy"].to_pylist(), sets["pieces"].to_pylist(), strict=True)
    covered = [any(low <= energy <= high for low, high in pieces) for energy, pieces in pairs]
    # So small a T′ gets a margin of about ten points, which leaves only the error of these events below.
    assert 0.683 - 3 * np.sqrt(0.683 * 0.317 / 1500) < np.mean(covered) < 0.82


def test_a_new_process_gives_an_empty_event_no_set_and_agrees_with_the_calibration(run, fresh, tmp_path):
    data = saved(
        changed(fresh[:3], 1, cell=[], deposit=[]).select(["cell", "deposit"]), tmp_path / "events.parquet"
    )
    command = [sys.executable, "-m", "calibray", "predict", run / "models/track", data, "--level=0.9"]
    subprocess.run([*command, "--out", tmp_path / "sets.csv"], check=True)
    table = read_table(tmp_path / "sets.csv")
    mean, variance = table["mean"].to_numpy(), table["variance"].to_numpy()
    expected = calibray.load(run / "models/track").confidence_sets(mean, variance, level=0.9)
    np.testing.assert_allclose(table["length"], expected.length * [1, np.nan, 1])
    assert [bool(each) and "too low" in each for each in table["reason"].to_pylist()] == [False, True, False]
    assert table.column_names[:4] == ["mean", "variance", "pieces", "lower"]


def test_deposits_in_mev_are_refused_unless_the_user_insists(run, fresh, cli, tmp_path):
    events = Events.from_table(fresh[:50], SMALL, "fresh")
    data = saved(replace(events, deposit=1000 * events.deposit).to_table(), tmp_path / "mev.parquet")
    command = ["predict", run / "models/track-posterior", data, "--out", tmp_path / "sets.parquet"]
    outcome = cli(*command)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [data])
    assert re.search("mev.parquet: 50 of 50 rows .* deposit .* is too high.* --insist", outcome.stderr)
    outcome = cli(*command, "--insist")
    assert (outcome.status, "may not cover" in outcome.stdout) == (0, True)
    sets = pq.read_table(tmp_path / "sets.parquet")
    assert 0 < sets["length"].null_count == 50 - sets["reason"].null_count


def test_large_data_goes_through_ray_to_the_same_sets(run, fresh, tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    saved(fresh[:700], tmp_path / "in/a.parquet")
    saved(fresh[700:].drop_columns(["energy"]), tmp_path / "in/b.parquet")
    calibray.predict(run / "models/features", tmp_path / "in", tmp_path / "here.parquet")
    monkeypatch.setattr("calibray.pipeline.saved.calibrated_model.RAY_BYTES", 0)
    calibray.predict(run / "models/features", tmp_path / "in", tmp_path / "ray.parquet")
    assert pq.read_table(tmp_path / "ray.parquet") == pq.read_table(tmp_path / "here.parquet")
    assert pq.read_table(tmp_path / "ray.parquet")["energy"].null_count == 800


def test_events_from_another_detector_are_refused(run, cli, tmp_path):
    data = saved(simulated(3, 0, Detector(cells=SMALL.cells, field_tesla=4)), tmp_path / "other.parquet")
    outcome = cli("predict", run / "models/sum", data, "--out", tmp_path / "sets.csv")
    assert (outcome.status, "another detector" in outcome.stderr) == (2, True)
    assert not (tmp_path / "sets.csv").exists()


def test_the_same_command_repeats_no_stage_and_another_is_refused(run, cli):
    before, settings = metrics_of(run), [f"--set={setting}" for setting in SETTINGS]
    outcome = cli("run", "muon-quick", *settings, "--out", run)
    assert (outcome.status, "done in" in outcome.stderr, metrics_of(run)) == (0, False, before)
    outcome = cli("run", "muon-quick", *settings, "--set=seed=1", "--out", run)
    assert (outcome.status, "different job" in outcome.stderr) == (2, True)


def test_trained_models_are_calibrated_anew_on_other_events(run, no_actors, fresh, tmp_path):
    other = fresh.replace_schema_metadata(fresh.schema.metadata | {b"simulator": b"<b>mine</b>"})
    settings = [*SETTINGS, f"reuse={run}", "models.cnn=null", "models.features=null"]
    calibray.run_job(
        "muon-quick",
        [*settings, f"calibration.path={saved(other, tmp_path / 'a.parquet')}"],
        tmp_path / "new",
    )
    metrics = metrics_of(tmp_path / "new")
    assert metrics["data"]["calibration-inputs"]["rows"] == {"calibration": 955, "test": 545}
    assert not any(stage.startswith(("train", "simulate")) for stage in metrics["stage_seconds"])
    assert "tested on data from &lt;b&gt;mine" in (tmp_path / "new/report.html").read_text()
    weights = "models/track/predictor/weights.safetensors"
    assert (tmp_path / "new" / weights).read_bytes() == (run / weights).read_bytes()
    trained_on = saved(pq.read_table(min((run / "data").glob("*.parquet"))), tmp_path / "b.parquet")
    with pytest.raises(calibray.InputError, match="are the same observation"):
        calibray.run_job("muon-quick", [*settings, f"calibration.path={trained_on}"], tmp_path / "leak")


def cut_short(table, file):
    file.write_bytes(saved(table, file).read_bytes()[:-100])
    return file


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda table, file: file, "no such file"),
        (cut_short, "not a readable Parquet file"),
        (lambda table, file: saved(table[:40], file), "too few rows"),
        (lambda table, file: saved(table.replace_schema_metadata(), file), "does not name its detector"),
        (lambda table, file: saved(table.drop_columns(["energy"]), file), "no column 'energy'"),
        (
            lambda table, file: saved(changed(table, 304, cell=[640], deposit=[1]), file),
            "row 305: cell 640 is outside",
        ),
        (lambda table, file: saved(changed(table, 7, cell=[1], deposit=[-1]), file), "row 8: "),
        (lambda table, file: saved(changed(table, 7, cell=[1], deposit=[np.nan]), file), "row 8: "),
        (
            lambda table, file: saved(changed(table, 7, energy=9000), file),
            "row 8: energy 9000 is outside the bounds",
        ),
        (lambda table, file: saved(table.filter(table["energy"].to_numpy() > 3000), file), "no row has"),
        (
            lambda table, file: saved(pa.concat_tables([table, changed(table, 0, energy=99)[:1]]), file),
            "are the same observation",
        ),
    ],
    ids=range(11),
)
def test_bad_data_is_refused_and_leaves_nothing(cluster, cli, fresh, tmp_path, make, cause):
    file = make(fresh[:500], tmp_path / "events.parquet")
    outcome = cli("run", "muon-quick", *TREES, f"--set=data.path={file}", "--out", tmp_path / "run")
    assert outcome.status == 2
    assert cause in outcome.stderr
    assert str(file) in outcome.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("models.track.training.workers=5000", "CPU for each"),
        ("sead=1", "did you mean seed"),
        ("level=0.99999", "level"),
    ],
)
def test_a_job_that_cannot_run_is_refused_before_any_work(cluster, cli, tmp_path, setting, cause):
    outcome = cli("run", "muon-quick", f"--set={setting}", "--out", tmp_path / "run")
    assert (outcome.status, cause in outcome.stderr, (tmp_path / "run").exists()) == (2, True, False)


def test_data_that_changes_under_a_run_is_refused(no_actors, cli, fresh, tmp_path):
    file = saved(changed(fresh[:500], 0, cell=[], deposit=[]), tmp_path / "events.parquet")
    command = ["run", "muon-quick", *TREES, f"--set=data.path={file}", "--out", tmp_path / "run"]
    assert cli(*command).status == 0
    saved(fresh[500:1000], file)
    outcome = cli(*command)
    assert (outcome.status, "data has changed" in outcome.stderr) == (2, True)
    assert (tmp_path / "run/metrics.json").exists()


def test_a_damaged_model_is_refused(run, fresh, cli, tmp_path):
    model = shutil.copytree(run / "models/sum", tmp_path / "model")
    booster = model / "predictor/mean-0.json"
    booster.write_bytes(b"{" * booster.stat().st_size)
    outcome = cli("predict", model, saved(fresh[:3], tmp_path / "in.parquet"), "--out", tmp_path / "sets.csv")
    assert (outcome.status, "damaged" in outcome.stderr) == (2, True)


def test_geant4_events_give_short_sets_that_cover(no_actors, shared_data, tmp_path):
    calibray.run_job("muon-quick", [f"data.path={shared_data / 'muons'}", "models.track=null"], tmp_path)
    models = metrics_of(tmp_path)["models"]
    assert models["features"]["mean_length"] < models["sum"]["mean_length"] < 3850
    for found in models.values():
        assert 0.683 - 3 * np.sqrt(0.683 * 0.317 / 800) < found["coverage"] < 0.82
    assert "Geant4" in (tmp_path / "report.html").read_text()
