import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import calibray
from calibray.muon.detector import Detector
from calibray.muon.files import detector_of
from calibray.muon.segmentation.answer import pareto_front
from calibray.muon.simulation import Simulation
from calibray.runs.jobs import JobFile
from calibray.storage.datasets import Dataset
from calibray.studies.compare.ranking import Result
from calibray.studies.loading import job_of


def test_the_pareto_front_leaves_out_the_dominated_and_the_failed():
    lengths = {"1": 3500, "2": 3000, "5": 3200, "10": 2500, "25": 100}
    results = [
        Result(name, np.full((2, 1), length), np.zeros((2, 1)), name == "25")
        for name, length in lengths.items()
    ]
    channels, costs = {name: int(name) for name in lengths}, dict(zip(lengths, [5, 1, 2, 9, 1], strict=True))
    assert [each.name for each in pareto_front(results, channels)] == ["1", "2", "10"]
    assert [each.name for each in pareto_front(results, costs)] == ["2", "10"]


def test_a_study_ranks_designs_and_computes_only_an_added_one(in_this_process, cli, tmp_path):
    settings = [
        "simulation.events=1500",
        "resamples=10",
        "range_edges=[3000]",
        "models.track.training.epochs=5",
    ]
    command = ["run", "segmentation-quick", *(f"--set={each}" for each in settings), "--out", tmp_path]
    with in_this_process(actors=True):
        outcome = cli(*command, "--set=designs=[{cells: [1, 1, 1], cost: 1}]")
    assert outcome.status == 0, outcome.stderr
    first = json.loads((tmp_path / "metrics.json").read_text())
    outcome = cli(*command, "--set=designs=[{cells: [1, 1, 1], cost: 1}, {cells: [25, 16, 16], cost: 40}]")
    assert "trials (2 of 4 to run)" in outcome.stderr
    assert "inputs-1x1x1: already done" in outcome.stderr
    second = json.loads((tmp_path / "metrics.json").read_text())
    assert second["designs"]["1x1x1"] == first["designs"]["1x1x1"]
    [step] = second["differences"]
    assert (step["from"], step["to"], step["gain"][0] > 200) == ("1x1x1", "25x16x16", True)
    assert second["designs"]["25x16x16"]["posterior"]["coverage"] > 0.65
    assert (tmp_path / "models/25x16x16-seed1-posterior/calibration.json").exists()
    assert (tmp_path / "figures/length-against-cost.pdf").exists()


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ("{cells: [7, 8, 8]}", "z may be 1, 2, 5, 10, 25, 50; x may be 1, 2, 4, 8, 16, 32"),
        ("{cells: [5, 8, 8], field_tesla: 4}", "needs other events than those given"),
        ("{cells: [5, 8, 8], misalignment_mm: 1}", "these have 3.75 mm"),
    ],
)
def test_given_events_are_never_split_or_taken_for_another_detectors(cli, tmp_path, design, message):
    pq.write_table(
        next(Simulation(events=600, energy_gev=(50, 60)).batches(rows=600)).to_table(),
        file := tmp_path / "events.parquet",
    )
    settings = f"--set=data.path={file}", f"--set=designs=[{design}]"
    outcome = cli("run", "segmentation-quick", *settings, "--out", tmp_path / "run")
    assert (outcome.status, message in outcome.stderr) == (2, True), outcome.stderr


def test_designs_that_need_their_own_events_meet_the_same_muons(no_actors, tmp_path):
    designs = [
        "{cells: [2, 4, 1]}",
        "{name: odd, sections: [{cells: [1, 3, 1]}, {cells: [[1, 2], 1, 1]}], "
        "length_mm: 400, angle_spread_mrad: 0}",
    ]
    settings = [
        "simulation={events: 700, detector: {cells: [2, 4, 1]}}",
        f"designs=[{', '.join(designs)}]",
        "models.track.training={epochs: 8, batch_size: 32}",
        "range_edges=[]",
        "resamples=10",
    ]
    found = calibray.run_job("segmentation-quick", settings, tmp_path).metrics
    shared, own = (
        Dataset.open(each / "stages/simulate-calibration/rows")
        for each in (tmp_path, tmp_path / "variants/odd")
    )
    assert shared.read(["energy", "x", "charge"]).equals(own.read(["energy", "x", "charge"]))
    assert ("angle_x_mrad" in shared.schema.names, "angle_x_mrad" in own.schema.names) == (True, False)
    assert detector_of(own) == Detector(cells=(6, 3, 1), size_mm=(400, 120, 120))
    assert found["designs"]["odd"]["mean_length"] > found["designs"]["2x4x1"]["mean_length"]


@pytest.mark.parametrize(("stated", "spread"), [([], 1), (["simulation.angle_spread_mrad=0"], 0)])
def test_a_job_that_is_sent_to_a_cluster_gets_the_same_beam(tmp_path, stated, spread):
    job = job_of(JobFile.read("segmentation-quick", stated))
    (tmp_path / "sent.yaml").write_text(job.to_yaml(job.left_open))
    sent = JobFile.read(str(tmp_path / "sent.yaml"))
    assert job_of(sent.with_values(job_of(sent).implied())).simulation.angle_spread_mrad == spread


def test_a_study_asks_the_cluster_for_its_training_settings(cluster, cli, tmp_path):
    outcome = cli(
        "run", "segmentation-quick", "--set=models.track.training.workers=9999", "--out", tmp_path / "run"
    )
    assert (outcome.status, "training needs" in outcome.stderr, (tmp_path / "run").exists()) == (
        2,
        True,
        False,
    )


def test_dead_cells_are_refused_where_designs_would_not_share_them():
    settings = ["simulation.dead_share=0.01", "designs=[{cells: [10, 1, 1]}, {cells: [7, 1, 1]}]"]
    with pytest.raises(calibray.InputError, match="7x1x1 is simulated in cells of its own"):
        job_of(JobFile.read("segmentation-quick", settings))
