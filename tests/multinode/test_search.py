"""A search on three nodes, with faults, against the same search on one machine."""

import csv
import io
import json

import pytest

from calibray.storage.commits import is_committed


def trials_of(folder):
    rows = csv.DictReader(io.StringIO((folder / "trials.csv").read_bytes().decode()))
    return {row["trial"]: row for row in rows}


def assert_same_as_alone(lab, folder):
    """Each trial trains in one process, so the cluster changes none of them."""
    alone = lab.alone("search.yaml", 0)
    found, expected = (
        {name: float(row["validation_rmse"]) for name, row in trials_of(run).items()}
        for run in (folder, alone)
    )
    assert list(found) == list(expected)
    assert found == pytest.approx(expected, rel=1e-6)
    found, expected = (json.loads((run / "metrics.json").read_bytes())["models"] for run in (folder, alone))
    assert found["neural"]["mean_length"] == pytest.approx(expected["neural"]["mean_length"], rel=1e-4)


def test_it_uses_every_node_and_repeats_no_trial_after_its_driver_is_killed(lab):
    search = lab.bucket / "stages" / "search"

    def ended():
        names = [name for name in search.files() if name.count("/") == 1 and name.endswith("record.json")]
        records = {name: (search / name).read_bytes() for name in names}
        return {
            name: record for name, record in records.items() if json.loads(record)["status"] == "complete"
        }

    first = lab.submit("search.yaml", lab.bucket)
    lab.until(lambda: len(ended()) >= 3, first, every=0.2)
    lab.kill_driver(first)
    before = ended()
    assert not is_committed(search)
    assert len(lab.nodes_used(first, "ResourceTrainable")) == 3
    log = lab.finish(lab.submit("search.yaml", lab.bucket))
    assert f"with {len(before)} of 9 trials already measured" in log
    assert log.count(": complete,") == 9 - len(before)
    assert before.items() <= ended().items()
    assert_same_as_alone(lab, lab.bucket)


def test_it_outlives_a_node(lab):
    id = lab.submit("search.yaml", lab.bucket)
    lab.until(lambda: lab.freeze_at_work("ray::ResourceTrainable.train", 3), id)
    lab.machines("--cut", 3)
    try:
        lab.finish(id)
    finally:
        lab.machines("--start", 3)
    assert_same_as_alone(lab, lab.bucket)


def test_a_trial_that_diverges_or_runs_out_of_memory_fails_alone(lab):
    space = "{training.learning_rate: [0.01, 1.0e+30], training.batch_size: [32, 37]}"
    lab.finish(
        lab.submit("search.yaml", lab.bucket, f"--set=search.space={space}", "--set=training.epochs=2")
    )
    failures = {
        (float(row["training.learning_rate"]), int(row["training.batch_size"])): row["failure"]
        for row in trials_of(lab.bucket).values()
    }
    assert not failures[0.01, 32]
    assert "diverged" in failures[1e30, 32]
    assert "runs out of memory" in failures[0.01, 37]
    assert json.loads((lab.bucket / "metrics.json").read_bytes())["search"]["failed"] == 3


def test_a_search_whose_trials_all_fail_fails(lab):
    space = "--set=search.space={training.learning_rate: [1.0e+29, 1.0e+30]}"
    done = lab.calibray(
        "submit", "search.yaml", "--address", lab.url, "--out", lab.bucket, space, "--wait", status=1
    )
    assert "error: all 2 trials failed" in done.stdout
    assert {row["status"] for row in trials_of(lab.bucket).values()} == {"failed"}


def test_the_list_of_manifolds_in_the_drivers_cache_reaches_the_workers(lab):
    settings = [
        "models.equivariant={width: 16, blocks: 1, training: {epochs: 1, epoch_rows: 1000}}",
        "search.space={models.equivariant.training.learning_rate: [0.003, 0.01, 0.03]}",
    ]
    id = lab.submit("cicy-search-quick", lab.bucket, *(f"--set={each}" for each in settings))
    lab.finish(id)
    assert {row["status"] for row in trials_of(lab.bucket).values()} == {"complete"}
    assert len(lab.nodes_used(id, "ResourceTrainable")) > 1
    lab.machines("--on", 2, "test", "!", "-e", "/tmp/home/.cache/calibray")
