import json

import pyarrow.parquet as pq
import pytest

import calibray
from calibray.muon.simulation import Simulation
from calibray.runs.jobs import read_yaml
from calibray.storage.locations import Location

DETECTOR = {"cells": [10, 8, 2]}
SMALL = [
    f"simulation={json.dumps({'events': 1200, 'detector': DETECTOR})}",
    "split={train: 0.4, calibration: 0.35, test: 0.25}",
    "scan={designs: 12, events: 1000, scored_events: 500, budget: [60, 4], finalists: 1, variations: false}",
    "scan.training.epochs=2",
    "cost=channels + layers",
    "models.track={width: 8, blocks: 1, training: {epochs: 2}}",
    "range_edges=[]",
    "resamples=10",
]


def test_a_scan_answers_each_budget_resumes_and_is_calibrated_again(no_actors, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("calibray.muon.scan.variations.TRACKERS", [0.1])
    command = ["run", "segmentation-scan", *(f"--set={each}" for each in SMALL)]
    outcome = cli(*command, "--out", (run := tmp_path / "run"))
    assert outcome.status == 0, outcome.stderr
    first = json.loads((run / "metrics.json").read_text())
    assert len(first["screened"]) == 12
    assert read_yaml(Location.of(run / "job.yaml"))["simulation"]["angle_spread_mrad"] == 1
    for budget in first["budgets"]:
        cheap = {name: each for name, each in first["screened"].items() if each["cost"] <= budget["budget"]}
        assert min(cheap, key=lambda name: cheap[name]["by_range"][0]) in first["designs"]
        assert first["designs"][budget["best"][0]]["cost"] <= budget["budget"]
    assert first["chosen"] == first["budgets"][0]["best"][0]
    assert f"For a budget of 60, build {first['chosen']}" in (run / "report.html").read_text()
    assert first["perfect_cells"]["path"][0] < 0.9 * first["designs"][first["chosen"]]["mean_length"]

    outcome = cli(*command, "--set=scan.variations=true", "--out", run)
    assert outcome.status == 0, outcome.stderr
    assert "scan-round-1 (0 of 1 to run)" in outcome.stderr
    second = json.loads((run / "metrics.json").read_text())
    assert (second["screened"], second["designs"]) == (first["screened"], first["designs"])
    assert len(second["variations"]) == 6
    tracked = run / "models" / f"{second['variations']['a tracker of 0.1 mrad']['name']}-seed0"
    assert json.loads((tracked / "predictor.json").read_text())["description"]["models"]["track"][
        "direction"
    ] == {
        "mean_mrad": 0,
        "spread_mrad": 1,
        "tracker_mrad": 0.1,
    }

    events = Simulation(events=600, seed=9, detector=DETECTOR, angle_spread_mrad=1)
    pq.write_table(next(events.batches(rows=600)).to_table(), tmp_path / "new.parquet")
    reuse = [f"reuse={run}", f"calibration.path={tmp_path / 'new.parquet'}"]
    listed = f"designs=[{json.dumps(read_yaml(Location.of(run / 'finalists.yaml'))['designs'][0])}]"
    again = calibray.run_job("segmentation-scan", [*SMALL, *reuse, listed], tmp_path / "again").metrics
    assert [each["budget"] for each in again["budgets"]] == [60, 4]
    assert again["designs"][again["budgets"][1]["best"][0]]["cost"] <= 4
    assert again["designs"].keys() == first["designs"].keys()
    assert not list((tmp_path / "again").glob("stages/scan*"))

    name = second["variations"]["half the noise"]["name"]
    other = f"designs=[{{name: {name}, cells: [1, 1, 1]}}]"
    with pytest.raises(calibray.InputError, match=f"did not train the design {name} as"):
        calibray.run_job("segmentation-scan", [*SMALL, *reuse, other], tmp_path / "other")
    records = {name: (run / name).read_bytes() for name in ("job.yaml", "finalists.yaml")}
    assert "under other settings" in cli(*command, f"--set={other}", "--out", run).stderr
    assert records == {name: (run / name).read_bytes() for name in records}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scan.budget=0.5", "buys nothing: one cell costs 1"),
        ("cost=cells", "it may use channels"),
        ("models={sum: {}}", "needs the model track"),
        ("designs=[{cells: [1, 1, 1], cost: 2}]", "give the job a formula"),
        ("designs=[{name: 25x8x1, cells: [1, 1, 1]}]", "is what a scan calls other cells"),
    ],
)
def test_a_scan_that_cannot_work_is_refused_before_it_starts(cli, tmp_path, setting, message):
    outcome = cli("run", "segmentation-scan", f"--set={setting}", "--out", tmp_path / "run")
    assert (outcome.status, message in outcome.stderr, (tmp_path / "run").exists()) == (2, True, False)
