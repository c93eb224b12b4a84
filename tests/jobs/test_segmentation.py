import json

import numpy as np
import pytest

from calibray.studies.segmentation.ranking import Result, differences, ranked, unbeaten
from calibray.studies.segmentation.report import channels, cost
from calibray.studies.segmentation.settings import Design


def result(cells, length, rng, shared=0.0, price=None, fails=False):
    """A spread of 10 over seeds, and an error of 10 from events, besides what all designs share."""
    length += rng.normal(0, 10)
    by_seed, resampled = length + rng.normal(0, 10, (3, 1)), length + shared + rng.normal(0, 10, (20, 1))
    return Result(Design(cells=(cells, 1, 1), cost=price), by_seed, resampled, fails)


def test_the_unbeaten_designs_leave_out_the_dominated_and_the_failed():
    rng = np.random.default_rng(0)
    table = [(1, 3500, 5), (2, 3000, 1), (5, 3200, 2), (10, 2500, 9)]
    results = [result(cells, length, rng, price=price) for cells, length, price in table]
    results.append(result(25, 100, rng, price=1, fails=True))
    assert [each.design.channels for each in ranked(results)] == [10, 2, 5, 1]
    assert [each.design.channels for each in unbeaten(results, channels)] == [1, 2, 10]
    assert [each.design.channels for each in unbeaten(results, cost)] == [2, 10]
    assert len(differences(results)) == 6


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0, 0.07), (90, 0.95, 1)])
def test_pairing_finds_a_gain_below_the_shared_error_and_seldom_a_false_one(gain, least, most):
    rng, alarms = np.random.default_rng(1), []
    for _ in range(300):
        shared = rng.normal(0, 200, (20, 1))
        results = [result(cells, 3000 - gain * (cells == 4), rng, shared) for cells in range(1, 5)]
        alarms.append(any(each.is_significant[0] for each in differences(results)))
    assert least <= np.mean(alarms) <= most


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
    assert (tmp_path / "figures/length-against-cost.pdf").exists()


def test_a_design_that_does_not_divide_the_data_is_refused_with_those_that_do(cli, tmp_path):
    outcome = cli("run", "segmentation-quick", "--set=designs.1.cells=[7, 8, 8]", "--out", tmp_path / "run")
    assert outcome.status == 2
    assert "z may be 1, 2, 5, 10, 25, 50; x may be 1, 2, 4, 8, 16, 32" in outcome.stderr
