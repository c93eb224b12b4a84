"""A cluster on a fourth machine: a head with no CPU, and Ray's autoscaler, which may add two nodes."""

from pathlib import Path

import pytest

URL = "http://10.77.0.4:8265"
HEAD_ID = "f" * 51 + "00000"


@pytest.fixture
def growing(lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("RAY_FAKE_CLUSTER", "1")
        patch.setenv("RAY_enable_autoscaler_v2", "1")
        patch.setenv("RAY_CLOUD_INSTANCE_ID", HEAD_ID)
        config = Path(__file__).with_name("autoscaling.yaml")
        options = "--head", "--num-cpus=0", "--dashboard-host=10.77.0.4", f"--autoscaling-config={config}"
        lab.machines("--start", 4, *options)
    yield
    lab.machines("--cut", 4)


def test_a_growing_cluster_is_waited_for_but_only_up_to_its_limit(lab, growing):
    job = (
        "submit",
        "trees.yaml",
        "--address",
        URL,
        "--wait",
        "--set=models=[neural]",
        "--set=training.epochs=1",
    )
    refusal = lab.calibray(*job, "--out", lab.bucket / "three", "--set=training.workers=3", status=2)
    assert "for each of its workers (3), but the cluster has 0 CPUs" in refusal.stdout
    assert refusal.seconds < 30
    done = lab.calibray(*job, "--out", lab.bucket / "two", "--set=training.workers=2")
    assert "waiting for the cluster to grow to 2 CPU(s)" in done.stdout
    assert "train-neural: done" in done.stdout
