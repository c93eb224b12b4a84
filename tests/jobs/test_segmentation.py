import json

import numpy as np

from calibray.muon.segmentation.answer import pareto_front
from calibray.studies.compare.ranking import Result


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


def test_a_design_that_does_not_divide_the_data_is_refused_with_those_that_do(cli, tmp_path):
    outcome = cli("run", "segmentation-quick", "--set=designs.1.cells=[7, 8, 8]", "--out", tmp_path / "run")
    assert outcome.status == 2
    assert "z may be 1, 2, 5, 10, 25, 50; x may be 1, 2, 4, 8, 16, 32" in outcome.stderr


def test_a_study_asks_the_cluster_for_its_training_settings(cluster, cli, tmp_path):
    outcome = cli(
        "run", "segmentation-quick", "--set=models.track.training.workers=9999", "--out", tmp_path / "run"
    )
    assert (outcome.status, "training needs" in outcome.stderr, (tmp_path / "run").exists()) == (
        2,
        True,
        False,
    )
