import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from calibray.muon.comparison.differences import compare
from calibray.muon.comparison.separation import area, separate
from calibray.muon.detector import Detector
from calibray.muon.files import write_tables
from calibray.muon.simulation import Simulation
from calibray.storage.locations import Location

SHORT = Detector(cells=(10, 8, 8), size_mm=(400, 60, 60))


def write(path, change=lambda events: events, events=300, **settings):
    simulation = Simulation(events=events, **{"detector": SHORT} | settings)
    write_tables((change(batch).to_table("<b>mine</b>") for batch in simulation.batches()), Location.of(path))
    return path


def test_the_auc_and_its_error_match_the_closed_form():
    random, is_second = np.random.default_rng(0), np.arange(600) >= 200
    results = [area(is_second, random.normal(size=600) + 0.5 * is_second, np.ones(600)) for _ in range(200)]
    assert np.mean([result.auc for result in results]) == pytest.approx(
        stats.norm.cdf(0.5 / 2**0.5), abs=0.005
    )
    assert np.std([result.auc for result in results]) == pytest.approx(results[0].error, rel=0.15)


def test_the_trees_come_near_the_best_possible_auc():
    random, is_second = np.random.default_rng(0), np.arange(3000) >= 1000
    inputs = random.normal(size=(3000, 4)) + 0.5 * is_second[:, None]
    result = separate(inputs, is_second, np.ones(3000), random.random(3000))
    assert result.auc == pytest.approx(stats.norm.cdf(1 / 2**0.5), abs=0.035)


@pytest.mark.parametrize("energies", [1, 10**9], ids=["one energy", "a spectrum"])
def test_events_that_both_samples_hold_do_not_bias_the_auc(energies):
    random = np.random.default_rng(0)
    inputs, energy = random.normal(size=(900, 20)), random.integers(energies, size=900).astype(float)
    rows = np.r_[:300, :900]
    result = separate(inputs[rows], np.arange(1200) >= 300, np.ones(1200), energy[rows])
    assert result.auc == pytest.approx(0.5, abs=2 * result.error)


def test_a_different_spectrum_alone_is_no_difference(tmp_path):
    result = compare(
        write(tmp_path / "a", events=600), write(tmp_path / "b", events=600, spectrum="log"), 1000
    )
    for by_range in result.metrics.classifiers.values():
        assert all(abs(test.auc - 0.5) < 3 * test.error for test in by_range.values())


def test_a_planted_fault_is_found_and_reported(cli, tmp_path):
    a = write(tmp_path / "a.parquet", energy_gev=(50, 500))
    b = write(
        tmp_path / "b.parquet", lambda e: replace(e, deposit=e.deposit * 1.1), energy_gev=(50, 500), seed=1
    )
    outcome = cli("data", "compare", a, b, "--out", tmp_path / "report")
    assert "The samples differ" in outcome.stdout
    metrics = json.loads((tmp_path / "report" / "metrics.json").read_text())
    assert metrics["classifiers"]["other summaries"]["all energies"]["auc"] > 0.9
    assert metrics["single"]["peaks[0]"]["auc"] > 0.8
    assert "&lt;b&gt;mine" in (tmp_path / "report" / "report.html").read_text()


def test_a_sample_without_energies_is_the_same_as_itself(cli, tmp_path):
    a = write(tmp_path / "a.parquet", lambda events: replace(events, energy=None), events=60)
    assert (
        "No classifier tells the samples apart"
        in cli("data", "compare", a, a, "--out", tmp_path / "r").stdout
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"events": 20}, "has 20 events; a comparison needs 50"),
        ({"energy_gev": (900, 1000)}, "too few events at the same energies"),
        ({"detector": SHORT.model_copy(update={"cells": (5, 4, 4)})}, "has other cells"),
    ],
)
def test_samples_that_cannot_be_compared_are_refused(cli, tmp_path, settings, message):
    a, b = (
        write(tmp_path / "a", events=60, energy_gev=(50, 60)),
        write(tmp_path / "b", **{"events": 60} | settings),
    )
    outcome = cli("data", "compare", a, b, "--out", tmp_path / "report")
    assert (outcome.status, message in outcome.stderr) == (2, True)
    assert not (tmp_path / "report").exists()


def test_the_fast_simulator_passes_for_geant4(shared_data, tmp_path):
    fast = write(tmp_path / "fast", events=1000, detector=Detector())
    result = compare(shared_data / "muons" / "part-3.parquet", fast, 1000).metrics.classifiers
    assert result["28 features"]["all energies"].auc < 0.6
    assert result["other summaries"]["all energies"].auc < 0.7
