import json
import textwrap
from statistics import fmean
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import calibray
from calibray.cicy.lists import write_list
from calibray.errors import InputError
from calibray.runs.jobs import JobFile
from calibray.storage.tables import read_table
from calibray.studies.search.trials import Trial

RATE = "models.equivariant.training.learning_rate"
MODULE = """
    from torch import nn
    import calibray

    net = calibray.Module(lambda: nn.Linear(1, 4), features=4, components=1)
    slope = [calibray.Parameter("slope", (-10, 10))]
    problem = calibray.Problem(slope, {"net": net}, simulate=lambda theta, rng: rng.normal(theta))
"""
MUONS = [
    "simulation.events=3000",
    "simulation.detector.cells=[10, 8, 8]",
    "split={train: 8, calibration: 1, test: 1}",
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    pq.write_table(pq.read_table(write_list(3, folder / "list").path)[::10], folder / "rows.parquet")
    return [
        f"data.path={folder / 'rows.parquet'}",
        "models.equivariant={width: 8, blocks: 1, training: {epochs: 6, epoch_rows: 320, batch_size: 64}}",
        f"search.space={{{RATE}: [1e-6, 0.03, 1e30], models.equivariant.loss_weights.h21: [0.1, 0.3]}}",
    ]


@pytest.fixture(scope="module")
def run(in_this_process, tiny, tmp_path_factory):
    """The one search that runs on Ray Tune."""
    folder = tmp_path_factory.mktemp("search") / "run"
    with in_this_process(actors=True):
        calibray.run_job("cicy-search-quick", [*tiny, "search.concurrency=1"], folder)
    return folder


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_the_good_rate_wins_and_the_diverging_trials_are_recorded(run):
    trials = read_table(run / "trials.csv").to_pylist()
    assert [(row["status"], row[RATE], row["epochs"]) for row in trials] == [
        *[("complete", 0.03, 6)] * 2,
        *[("stopped", 1e-6, 1)] * 2,
        *[("failed", 1e30, 0)] * 2,
    ]
    assert "diverged" in trials[-1]["failure"]
    search = metrics_of(run)["search"]
    assert (search["winner"]["trial"], search["steps"], search["steps_without_stopping"]) == (
        trials[0]["trial"],
        70,
        120,
    )
    means = [fmean(values) for values in search["finalists"].values()]
    assert [row["mean_over_seeds"] for row in trials] == [*map(pytest.approx, means), *[None] * 4]
    assert means[0] >= means[1]
    assert [len(set(values)) > 1 for values in search["finalists"].values()] == [True, True]
    assert sorted(path.stem for path in (run / "figures").glob("search-*")) == [
        "search-curves",
        "search-grid",
    ]
    assert not list(run.rglob("*.pkl"))


def test_best_yaml_gives_the_winning_model_again(run, no_actors, tmp_path):
    calibray.run_job(run / "best.yaml", out=tmp_path)
    weights = "models/equivariant/predictor/weights.safetensors"
    assert (tmp_path / weights).read_bytes() == (run / weights).read_bytes()
    assert "search" not in metrics_of(tmp_path)


def test_a_search_that_is_cut_short_repeats_no_leg_and_ends_the_same(run, tiny, legs, monkeypatch, tmp_path):
    def climb_a_few(trial, rung):
        if len(legs) == 7:
            raise KeyboardInterrupt
        climb(trial, rung)

    climb = Trial.climb
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Trial, "climb", climb_a_few)
        calibray.run_job("cicy-search-quick", tiny, tmp_path)
    calibray.run_job("cicy-search-quick", [*tiny, "search.concurrency=1"], tmp_path)
    assert len(legs) == 14
    assert metrics_of(tmp_path)["search"] == metrics_of(run)["search"]


def test_a_search_fails_if_all_its_trials_do(tiny, legs, cli, tmp_path):
    settings = [f"--set={each}" for each in (*tiny, f"search.space={{{RATE}: [1e30, 1e31]}}")]
    outcome = cli("run", "cicy-search-quick", *settings, "--out", tmp_path)
    assert (outcome.status, "all 2 trials failed" in outcome.stderr) == (1, True)
    assert read_table(tmp_path / "trials.csv")["status"].to_pylist() == ["failed"] * 2
    assert not (tmp_path / "best.yaml").exists()


def test_muon_trials_are_ranked_by_set_length_and_see_only_t(legs, monkeypatch, tmp_path):
    seen, climb = set(), Trial.climb

    def watched(trial, rung):
        seen.update(
            file.parent.name for data in trial.experiment.split.datasets.values() for file in data.files
        )
        climb(trial, rung)

    monkeypatch.setattr(Trial, "climb", watched)
    space = "search={samples: 2, space: {models.sum.mean.trees: [1, 60]}}"
    calibray.run_job("muon-search-quick", [*MUONS, "models={sum: {}}", space], tmp_path)
    best, other = read_table(tmp_path / "trials.csv").to_pylist()
    assert seen == {"train", "validation"}
    assert best["validation_length"] < other["validation_length"]
    assert best["validation_length"] == pytest.approx(
        metrics_of(tmp_path)["models"]["sum"]["mean_length"], rel=0.2
    )
    trees = JobFile.read(str(tmp_path / "best.yaml")).content["models"]["sum"]["mean"]["trees"]
    assert trees == best["models.sum.mean.trees"]


def test_a_search_over_the_data_prepares_each_kind_and_says_so(tiny, legs, cli, tmp_path):
    settings = [f"--set={each}" for each in (*tiny, "search.space={seed: [1, 2]}")]
    outcome = cli("run", "cicy-search-quick", *settings, "--out", tmp_path / "run")
    assert (outcome.status, outcome.stderr.count("inputs: done")) == (0, 2)
    assert "ranked on different rows" in (tmp_path / "run/report.html").read_text()
    (tmp_path / "new.json").write_text("[[[5]]]")
    assert (
        calibray.predict(
            tmp_path / "run/models/equivariant", tmp_path / "new.json", tmp_path / "out.csv"
        ).rows
        == 1
    )


def test_trials_that_can_never_fit_are_refused_before_any_data_is_made(cluster, cli, tmp_path):
    workers = "--set=search.space.models.track.training.workers=[1, 9999]"
    outcome = cli("run", "muon-search-quick", workers, "--out", tmp_path / "run")
    assert (outcome.status, "(9999)" in outcome.stderr, (tmp_path / "run").exists()) == (2, True, False)


def test_a_users_network_is_searched_and_its_winner_calibrated(legs, monkeypatch, tmp_path):
    (tmp_path / "searched.py").write_text(textwrap.dedent(MODULE))
    (tmp_path / "job.yaml").write_text("problem: searched:problem\nsimulation: {rows: 3000}\n")
    monkeypatch.syspath_prepend(tmp_path)
    settings = ["training.epochs=6", "search.space.training.learning_rate=[1e-5, 0.05]"]
    found = calibray.run_job(tmp_path / "job.yaml", settings, tmp_path / "run").findings.metrics
    assert found["search"]["winner"]["settings"] == {"training.learning_rate": 0.05}
    assert found["search"]["winner"]["validation"] == pytest.approx(1, rel=0.2)
    assert found["models"]["net"]["median_length"] == pytest.approx(2, rel=0.2)


RIDGE = """
    import numpy as np
    from sklearn.dummy import DummyRegressor
    from sklearn.linear_model import Ridge
    import calibray

    class Shrunk(calibray.Settings):
        alpha: float = 1.0
        idle: int = 0

        def model(self):
            return calibray.Estimator(Ridge(self.alpha), DummyRegressor())

    slope = [calibray.Parameter("slope", (-10, 10))]
    problem = calibray.Problem(slope, {"line": Shrunk()}, simulate=lambda theta, rng: rng.normal(theta))
"""


@pytest.fixture
def ridge(legs, monkeypatch, tmp_path):
    """A search whose trials get worse with `alpha`, and do not depend on `idle`."""
    (tmp_path / "shrunk.py").write_text(textwrap.dedent(RIDGE))
    (tmp_path / "job.yaml").write_text("problem: shrunk:problem\nseed: 4\nsimulation: {rows: 2000}\n")
    monkeypatch.syspath_prepend(tmp_path)
    space = "{models.line.alpha: {low: 1e4, high: 1e8, log: true}, models.line.idle: {low: 0, high: 99}}"

    def search(out, *settings):
        found = calibray.run_job(tmp_path / "job.yaml", [f"search.space={space}", *settings], tmp_path / out)
        return found.metrics, read_table(tmp_path / out / "trials.csv").drop(["seconds"]).to_pylist()

    return search


def test_a_learning_search_that_is_extended_repeats_nothing_and_ends_as_a_long_one(ridge, legs):
    short, _ = ridge("extended", "search.sampler=tpe", "search.samples=8")
    del legs[:]
    extended, trials = ridge("extended", "search.sampler=tpe", "search.samples=20")
    assert len(legs) <= 12 + 2 * 2
    whole, same = ridge("whole", "search.sampler=tpe", "search.samples=20")
    assert (trials, extended["models"]) == (same, whole["models"])
    assert extended["models"]["line"]["rmse"] < short["models"]["line"]["rmse"]
    learnt = [row["models.line.alpha"] for row in trials if row["trial"] > "trial-008"]
    assert (len(learnt), sorted(learnt)[6] < 1e5) == (12, True)
    assert extended["more_rows"]["command"] is None
    assert extended["search"]["mattered"] == ["models.line.alpha"]
    with pytest.raises(InputError, match="a different job"):
        ridge("whole", "search.sampler=tpe", "search.samples=10")


def test_a_time_budget_ends_a_search_and_more_time_goes_on(ridge, legs, monkeypatch):
    monkeypatch.setattr(
        "calibray.studies.search.study.time", SimpleNamespace(monotonic=lambda: 60 * len(legs))
    )
    assert ridge("run", "search.minutes=10.5")[0]["search"]["trials"] == 10
    before = len(legs)
    assert (ridge("run", "search.minutes=10.5")[0]["search"]["trials"], len(legs)) == (10, before)
    assert ridge("run", "search.minutes=13.5")[0]["search"]["trials"] == 13
