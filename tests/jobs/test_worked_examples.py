"""The bump hunt and the pyhf workspace, in small. Their benchmarks measure them at full size."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import calibray
from calibray.storage.datasets import Dataset

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_bump_hunt_trains_past_its_bounds_and_finds_a_signal(no_actors, tmp_path):
    example = runpy.run_path(EXAMPLES / "bump.py")
    small = {
        "rows": 18_000,
        "split": {"train": 8, "calibration": 9.5, "test": 0.5},
        "training": {"epochs": 4, "batch_size": 128},
        "toys": {"count": 30_000, "models": "net"},
        "simulation": {"shard_rows": 2000},
    }
    run = calibray.run(example["problem"], out=tmp_path, **example["SETTINGS"] | small)
    trained, tested = (
        Dataset.open(tmp_path / f"stages/simulate-{name}/rows").read().to_pandas()
        for name in ("data", "calibration")
    )
    assert trained.b.min() < 0.6 < 0.7 <= tested.b.min()
    assert np.std(tested.b_measured - tested.b) == pytest.approx(0.1, rel=0.05)
    events = example["simulate"](np.tile([3.0, 1, 0], (50, 1)), np.random.default_rng(0))
    observed = calibray.EventLists(events.values, events.counts, np.tile([1, 0], (50, 1)))
    # The profile likelihood expects 0.92.
    assert 0.85 < run.models["net"].limits(observed).expected[2] < 1.7
    assert np.median(run.models["net"].significance(observed).sigma) > 2.4
    assert run.metrics["toys"]["net"]["points"] > 1
    with pytest.raises(calibray.InputError, match="columns mass, b_measured, s_measured"):
        run.models["net"].limits(events)


def test_a_workspace_gives_counts_with_each_kind_of_parameter_treated_as_stated(tmp_path):
    pytest.importorskip("pyhf")

    def sample(name, data, kind, details=None):
        return {"name": name, "data": data, "modifiers": [{"name": name, "type": kind, "data": details}]}

    samples = [
        sample("mu", [10, 0, 0, 0, 0], "normfactor"),
        sample("free", [0, 50, 0, 0, 0], "normfactor"),
        sample("poisson", [0, 0, 400, 0, 0], "shapesys", [0, 0, 80, 0, 0]),
        sample("gaussian", [0, 0, 0, 400, 0], "staterror", [0, 0, 0, 40, 0]),
        sample("fixed", [0, 0, 0, 0, 400], "normsys", {"hi": 1.5, "lo": 0.5}),
        {"name": "flat", "data": [1] * 5, "modifiers": []},
    ]
    config = {"poi": "mu", "parameters": [{"name": "fixed", "fixed": True}]}
    spec = {
        "channels": [{"name": "only", "samples": samples}],
        "observations": [{"name": "only", "data": [1, 61, 401, 401, 401]}],
        "measurements": [{"name": "search", "config": config}],
        "version": "1.0.0",
    }
    (file := tmp_path / "workspace.json").write_text(json.dumps(spec))
    read = runpy.run_path(EXAMPLES / "workspace.py")["read"]
    problem, observed = read(file, {"mu": (0, 2), "free": (0.5, 2)})
    assert observed.tolist() == [[1, 61, 401, 401, 401]]
    assert [each.name for each in problem.parameters if each.nuisance] == ["free"]
    assert problem.parameters[1].nominal == pytest.approx(1.2, abs=0.01)
    counts = problem.simulate(np.tile([1.5, 2], (7001, 1)), np.random.default_rng(0))
    # The Poisson constraint has 25 auxiliary events.
    mean, variance = stats.gamma(26, scale=400 / 25).stats()
    expected = np.array([15, 100, mean, 400, 400]) + 1
    assert counts.mean(axis=0) == pytest.approx(expected, rel=0.01)
    assert counts.var(axis=0) == pytest.approx(np.add(expected, [0, 0, variance, 40**2, 0]), rel=0.06)
    with pytest.raises(calibray.InputError, match="a range for each of mu, free"):
        read(file, {"mu": (0, 2)})
