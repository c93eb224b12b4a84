"""What travels with a job, what is refused, and how soon."""

import json
import os
import socket

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calibray.storage.locations import Location

SECONDS = 30


def test_code_travels_but_data_and_credentials_do_not(lab):
    (lab.project / "runs").mkdir()
    (lab.project / "runs" / "old.txt").write_text("an old run")
    (lab.project / "events.csv").write_text("data")
    folder = lab.bucket / "it's $(touch ran); `touch ran` ü"
    log = lab.finish(id := lab.submit("trees.yaml", folder))
    assert json.loads((folder / "metrics.json").read_bytes())["models"]["trees"]["rmse"] < 0.7
    package = lab.ask(f"jobs/{id}")["runtime_env"]["working_dir"].removeprefix("gcs://").removesuffix(".zip")
    disks = Location.of(os.environ["TEST_CLUSTER"]).files()
    sent = {name.partition(f"/{package}/")[2] for name in disks if "__pycache__" not in name} - {""}
    assert sent == {"shift.py", "noise.py", "trees.yaml"}
    ray_log = (folder / "ray.log").read_bytes()
    assert b"py_modules_files" in ray_log.partition(b"/calibray/__init__.py")[0]
    assert b"[secret]" in ray_log
    stored = b"".join((folder / name).read_bytes() for name in folder.files())
    stored += json.dumps(lab.ask(f"jobs/{id}")).encode()
    # The user's own `print` is theirs.
    stored += "".join(line for line in log.splitlines() if "__init__.py {" not in line).encode()
    for name in ("RAY_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"):
        assert os.environ[name].encode() not in stored


def test_a_second_run_is_refused_and_a_stopped_one_goes_on(lab):
    slow = "--set=simulation.rows=30000", "--set=simulation.shard_rows=250"
    first = lab.submit("trees.yaml", lab.bucket, *slow)
    lab.until((lab.bucket / "job.yaml").is_file, first)
    refusal = lab.calibray("run", "trees.yaml", "--out", lab.bucket, *slow, status=2)
    assert f"{lab.bucket}: another run is using this folder" in refusal.stderr
    assert f"{first}: running" in lab.calibray("status", first, "--address", lab.url).stdout
    assert f"{first}: stopped" in lab.calibray("stop", first, "--address", lab.url).stdout
    lab.finish(first, status=130)
    assert not (lab.bucket / ".lock").files()
    twins = [lab.submit("trees.yaml", lab.bucket, *slow) for _ in range(2)]
    assert "another run is using this folder" in lab.finish(twins[1], status=2)
    assert "Report:" in lab.finish(twins[0])


def test_run_joins_the_cluster_from_one_of_its_nodes(lab):
    data, job = lab.bucket / "data", lab.bucket / "job.yaml"
    lab.calibray(
        *("data", "simulate", "muons", "--events", 600, "--shard-events", 100, "--cells", 10, 8, 8),
        *("--out", data, "--address", lab.head),
        on=2,
    )
    job.write_text(f"problem: muons\ndata: {{path: {data}}}\nmodels: {{sum: {{}}}}")
    lab.calibray("run", job, "--out", lab.bucket / "run", "--address", "auto", on=2)
    lab.calibray("predict", lab.bucket / "run/models/sum", data, "--out", "sets.parquet")
    assert pq.read_metadata(lab.project / "sets.parquet").num_rows == 600


def test_a_key_that_is_limited_to_a_prefix_is_enough_to_train(lab):
    network = "--set=models=[neural]", "--set=training.epochs=1", "--set=training.workers=1"
    lab.calibray("run", "trees.yaml", "--out", "s3://lab/limited/run", *network, AWS_ACCESS_KEY_ID="limited")
    lab.calibray("run", "trees.yaml", "--out", lab.bucket, status=2, AWS_ACCESS_KEY_ID="limited")


def test_a_head_leaves_ray_clients_port_to_other_users(lab):
    socket.create_connection(("10.77.0.1", 6379)).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("10.77.0.1", 10001))


def test_a_folder_or_data_that_some_node_cannot_see_is_refused_at_the_start(lab):
    log = lab.finish(lab.submit("muons.yaml", "/tmp/on-the-head"), status=2)
    assert "/tmp/on-the-head: node machine" in log
    assert "does not see this folder" in log
    assert "simulate" not in log
    rows = lab.bucket / "rows.parquet"
    with rows.staged() as path:
        pq.write_table(pa.table({"shift": [0.0] * 1000, "x": [0.0] * 1000}), path)
    fetch = f"from pyarrow import fs; fs.copy_files('{rows}', '/tmp/rows.parquet')"
    lab.machines("--on", 1, "python", "-c", fetch)
    log = lab.finish(
        lab.submit("trees.yaml", lab.bucket / "run", "--set=data.path=/tmp/rows.parquet"), status=2
    )
    assert "/tmp/rows.parquet: node 10.77.0." in log
    assert "does not see this data" in log
    assert not (lab.bucket / "run").files()


@pytest.mark.parametrize("listens", [False, True], ids=["refusing", "silent"])
def test_a_wrong_address_is_refused_soon(lab, listens):
    with socket.socket() as reserved:
        reserved.bind(("10.77.0.100", 0))
        if listens:
            reserved.listen()
        address = "{}:{}".format(*reserved.getsockname())
        for command, cause in (("submit", "no Ray Jobs API"), ("run", "no Ray head node")):
            refusal = lab.calibray(command, "muons.yaml", "--address", address, status=2)
            assert refusal.output.startswith(f"error: {address}: {cause} answers there")
            assert refusal.seconds < SECONDS
    assert not (lab.project / "runs" / "muons").exists()


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        ("submit muons.yaml --address {url}", {"RAY_AUTH_TOKEN": "wrong"}, "token is missing or wrong"),
        ("status --address {url}", {"RAY_AUTH_TOKEN": "", "HOME": "."}, "token is missing or wrong"),
        ("run muons.yaml --address {head}", {"RAY_AUTH_TOKEN": "wrong"}, "token is missing or wrong"),
        ("run muons.yaml --address {head}", {}, "not one of that cluster's nodes"),
        ("status --address {head}", {}, "no Ray Jobs API"),
        ("logs other --address {url}", {}, "has no job other"),
        ("submit muons.yaml --address {url} --set sed=1", {}, "did you mean seed"),
        ("submit muons.yaml --address {url} --set simulation.events=20", {}, "too few rows"),
        ("run muons.yaml --out s3://lab/x", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "x: access denied"),
    ],
)
def test_a_slip_is_refused_soon_and_nothing_is_sent(lab, arguments, environment, cause):
    jobs = len(lab.ask("jobs/"))
    refusal = lab.calibray(*arguments.format(url=lab.url, head=lab.head).split(), status=2, **environment)
    assert refusal.output.startswith("error: ")
    assert cause in refusal.output
    assert refusal.seconds < SECONDS
    assert len(lab.ask("jobs/")) == jobs


def test_workers_that_the_cluster_can_never_have_are_refused_soon(lab):
    arguments = "--address", lab.url, "--out", lab.bucket, "--wait", "--set=models.track.training.device=gpu"
    refusal = lab.calibray("submit", "muons.yaml", *arguments, status=2)
    assert "the cluster has 3 CPUs and 0 GPUs" in refusal.stdout
    print(f"refused after {refusal.seconds:.1f} s")
    assert refusal.seconds < SECONDS
