"""Which trials a search makes, and which of them it trains on. Nothing here learns."""

import math
import os
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibray.cluster.tune import Leg, Room, run_plan
from calibray.errors import InputError
from calibray.pipeline.measures import Rmse
from calibray.runs.jobs import JobFile
from calibray.studies.loading import job_of
from calibray.studies.search.campaign import Campaign
from calibray.studies.search.halving import next_leg, places
from calibray.studies.search.importance import importances
from calibray.studies.search.trials import Evaluation, TrialRecord
from calibray.studies.sharing import SharedRows
from calibray.studies.variants import searched_variants, source_key

RATE = "models.track.training.learning_rate"


def candidates(*settings, job="muon-quick"):
    return searched_variants(job_of(JobFile.read(job, settings)))


def halved(curves, reduction, seats, rng, failing=()):
    """The scores that successive halving takes from these curves, when legs end in a random order."""
    scores, running = {trial: [] for trial in range(len(curves))}, []
    room = places(*curves.shape, reduction)
    while True:
        while len(running) < seats and (leg := next_leg(scores, running, room)):
            running.append(leg)
        if not running:
            return scores
        leg = running.pop(rng.integers(len(running)))
        assert len(scores[leg.trial]) == leg.rung
        if leg in failing:
            del scores[leg.trial]
        else:
            scores[leg.trial].append(curves[leg])


@given(st.integers(2, 40), st.integers(1, 4), st.integers(2, 4), st.integers(1, 50), st.integers(0, 999))
def test_the_best_trial_is_always_trained_to_its_end(trials, rungs, reduction, seats, seed):
    rng = np.random.default_rng(seed)
    curves = rng.random((trials, 1)) + np.arange(rungs)
    scores = halved(curves, reduction, seats, rng)
    assert len(scores[curves[:, 0].argmax()]) == rungs
    reached = [sum(len(each) > rung for each in scores.values()) for rung in range(rungs)]
    ideal = [math.ceil(trials / reduction**rung) for rung in range(rungs)]
    assert reached == ideal


@given(st.integers(2, 40), st.integers(2, 4), st.integers(2, 4), st.integers(2, 50), st.integers(0, 999))
def test_any_number_of_workers_trains_the_same_trials(trials, rungs, reduction, seats, seed):
    """With curves that cross and tie, and legs that fail."""
    rng = np.random.default_rng(seed)
    curves = rng.integers(8, size=(trials, rungs))
    failing = [Leg(*leg) for leg in np.argwhere(rng.random(curves.shape) < rng.choice([0, 0.1, 0.5]))]
    scores = halved(curves, reduction, seats, rng, failing)
    assert scores == halved(curves, reduction, 1, rng, failing)
    assert not scores or max(map(len, scores.values())) == rungs


def test_a_leader_that_fails_gives_its_place_to_the_next():
    curves = np.arange(9.0)[:, None] + np.zeros(3)
    scores = halved(curves, 3, 2, np.random.default_rng(0), failing=[Leg(8, 2), Leg(7, 1)])
    assert [trial for trial, each in scores.items() if len(each) == 3] == [6]


def test_finalists_are_ranked_by_their_mean_and_one_that_failed_with_a_seed_comes_last():
    def complete(value):
        return TrialRecord(status="complete", evaluations=[Evaluation(epoch=1, value=value, error=0)])

    records = {"lucky": complete(1), "steady": complete(2), "fragile": complete(0), "other": complete(2.1)}
    finals = {"lucky": [1, 4, 4], "steady": [2, 2.5, 3], "fragile": [0, None, 0]}
    ranked = Campaign(records=records, finals=finals).ranked(Rmse("rmse", "RMSE"))
    assert ranked == ["steady", "lucky", "fragile", "other"]


def test_settings_matter_if_they_order_the_trials_even_jointly_and_seldom_by_chance():
    rng = np.random.default_rng(0)

    def mattering(trials, loss):
        points = sorted(rng.uniform(-1, 1, (trials, 3)), key=lambda point: loss(*point))
        found = importances([dict(zip("abc", point, strict=True)) for point in points])
        return {each.key for each in found if each.matters}

    assert mattering(80, lambda a, b, c: a * b) == {"a", "b"}
    assert sum(bool(mattering(16, lambda a, b, c: rng.random())) for _ in range(6)) <= 1


def test_a_dead_process_is_replaced_and_an_error_fails_only_its_own_leg(cluster, tmp_path):
    def work(leg):
        if leg.trial == 0:
            np.empty(1 << 60, np.uint8)
        if leg.trial == 1:
            raise OSError("the disk has gone")
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    class InTurn:
        def __init__(self):
            self.failures = {}

        def next(self, running):
            return Leg(len(self.failures), 0) if len(self.failures) < 3 and not running else None

        def ended(self, leg, failure):
            self.failures[leg.trial] = failure

    plan = InTurn()
    run_plan(plan, work, Room(legs=1, cpus=1, gpus=0))
    assert plan.failures[0].startswith("out of memory")
    assert (plan.failures[1], plan.failures[2]) == ("OSError: the disk has gone", None)
    assert (tmp_path / "killed").exists()


def test_a_grid_has_every_combination_once_and_shares_its_data():
    found = candidates(
        f"search.space={{{RATE}: [0.01, 1e-2, 0.1]}}", "search.space.models.track.width=[8, 16]"
    )
    pairs = [(each.job.models.track.training.learning_rate, each.job.models.track.width) for each in found]
    assert pairs == [(0.01, 8), (0.01, 16), (0.1, 8), (0.1, 16)]
    assert {each.job.models.track.training.weight_decay for each in found} == {0.05}
    assert len({source_key(each.job) for each in found}) == 1


@pytest.mark.parametrize(
    ("axis", "sources", "encodings"),
    [
        ("models.track.learn_from_truth: [true, false]", 1, 2),
        ("models.features.true_entry: [true, false]", 1, 2),
        ("models.track.width: [8, 16]", 1, 1),
        ("simulation.events: [900, 1000]", 2, 1),
    ],
)
def test_trials_share_the_rows_and_the_inputs_that_they_can(axis, sources, encodings):
    found = candidates(f"search.space={{{axis}, {RATE}: [0.1, 0.2]}}")
    rows = SharedRows(found[0].job, found)
    assert (len(rows.sources), len(rows.by_encoding(found))) == (sources, encodings)


def test_random_trials_follow_the_seed_and_their_ranges():
    first, again, other = (
        candidates("search.samples=150", f"seed={seed}", job="muon-search-quick") for seed in (0, 0, 1)
    )
    assert (
        [each.values for each in first] == [each.values for each in again] != [each.values for each in other]
    )
    rates = np.array([each.values[RATE] for each in first])
    assert 0.001 <= rates.min() < rates.max() <= 0.02
    assert np.median(rates) == pytest.approx(math.sqrt(0.001 * 0.02), rel=0.3)
    assert {each.job.models.track.blocks for each in first} == {1, 2, 3}


@pytest.mark.parametrize(
    ("job", "settings", "message"),
    [
        ("muon-quick", ["search.space.models.track.widht=[8, 16]"], "did you mean models.track.width?"),
        ("muon-quick", [f"search.space.{RATE}=[0.1, -1]"], f"search.space: {RATE}: "),
        ("muon-quick", [f"search.space.{RATE}=0.1"], "give a list of values"),
        ("muon-quick", [f"search.space.{RATE}=[0.1]"], "only one trial"),
        ("muon-quick", [f"search.space.{RATE}={{low: 0.1, high: 1}}"], "how many samples"),
        ("cicy-search-quick", ["search.sampler=tpe"], "for how many minutes"),
        ("muon-search-quick", [f"search.space.{RATE}.low=0"], "above 0"),
        ("muon-quick", ["search.space.level=[0.1, 0.9]"], "level cannot be searched"),
        ("muon-quick", ["search.space.seed=[1, 2]"], "say which of sum, features, track"),
        ("muon-search-quick", ["search.space.models.sum.folds=[2, 3]"], "one model at a time"),
        ("muon-search-quick", ["search.measure=h21"], "ranked by length, rmse"),
        (
            "muon-quick",
            ["search={measure: posterior_length, space: {models.sum.folds: [2, 3]}}"],
            "needs a posterior",
        ),
        ("cicy-search-quick", ["search.space.shares=[0.3, 0.5]"], "shares cannot be searched"),
        ("cicy-search-quick", ["splits=2"], "takes one split"),
        ("cicy-search-quick", [f"search.space.seed={list(range(200))}"], "the limit is 2,000"),
    ],
)
def test_a_faulty_search_is_refused_before_anything_runs(job, settings, message):
    with pytest.raises(InputError) as refusal:
        job_of(JobFile.read(job, settings)).start()
    assert message in str(refusal.value)
