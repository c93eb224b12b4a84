"""A second cluster: a head with no CPU, and Ray's autoscaler, which may order two more machines."""

import shutil
from pathlib import Path

import pytest

HERE, ORDERS = Path(__file__).parent, Path("/run/orders")


@pytest.fixture
def boot(lab, monkeypatch):
    booted = []

    def boot(number, kind, *options):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPATH", str(HERE), prepend=":")
            patch.setenv("RAY_enable_autoscaler_v2", "1")
            patch.setenv("RAY_CLOUD_INSTANCE_ID", f"machine{number}")
            patch.setenv("RAY_NODE_TYPE_NAME", kind)
            lab.machines("--start", number, *options)
        booted.append(number)

    ORDERS.mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(lab, "url", "http://10.77.0.4:8265")
        yield boot
    shutil.rmtree(ORDERS)
    for number in booted:
        lab.machines("--cut", number)


def test_a_growing_cluster_is_waited_for_but_only_up_to_its_limit(lab, boot):
    config = f"--autoscaling-config={HERE / 'autoscaling.yaml'}"
    boot(4, "head", "--head", "--num-cpus=0", "--dashboard-host=10.77.0.4", config)
    network = "--set=models=[neural]", "--set=training.epochs=1"
    id = lab.submit("trees.yaml", lab.bucket, *network, "--set=training.workers=3")
    assert "for each of its workers (3), but the cluster has 0 CPUs" in lab.finish(id, status=2)
    job = lab.ask(f"jobs/{id}")
    print(f"refused after {(job['end_time'] - job['start_time']) / 1000:.1f} s")
    assert job["end_time"] - job["start_time"] < 30_000
    assert not list(ORDERS.iterdir())

    id = lab.submit("trees.yaml", lab.bucket, *network, "--set=training.workers=2")
    lab.until(lambda: "waiting for the cluster to grow to 2 CPU(s)" in lab.log(id), id, every=1)
    for number in (7, 8):
        lab.until((ORDERS / f"machine{number}").exists, id)
        boot(number, "worker", "--address=10.77.0.4:6379", "--num-cpus=1")
    assert "train-neural: done" in lab.finish(id)
    assert len(lab.nodes_used(id, "RayTrainWorker")) == 2
