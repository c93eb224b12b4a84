"""What `cluster.internals` assumes about Ray. A failure here after an upgrade names what has changed."""

import ast
import inspect
import logging
import os
import queue
import re
import signal
import socket
from logging.handlers import QueueHandler
from pathlib import Path
from runpy import run_module
from types import SimpleNamespace

import psutil
import pytest
import ray
import requests
from ray._private import services, utils, worker
from ray.core.generated import autoscaler_pb2

import calibray
from calibray.cluster import internals

RAY = Path(ray.__file__).parent


def importers(pattern):
    """The files of calibray that import a dotted name in which the pattern occurs."""
    found = set()
    for path in Path(calibray.__file__).parent.rglob("*.py"):
        text = path.read_text()
        for node in ast.walk(ast.parse(text)) if re.search(r"\b(ray|signal|unittest)\b", text) else ():
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (f"{getattr(node, 'module', '')}.{each.name}".strip(".") for each in node.names)
                found.update(path.name for name in names if re.search(pattern, name))
    return found


def test_private_names_and_signals_each_have_one_module():
    assert importers(r"^ray.*\.(_|experimental|generated|autoscaler|v2)") == {"internals.py"}
    assert importers("^signal") == {"interrupts.py"}
    assert importers("^unittest") == set()


def test_ray_reads_every_setting_that_it_is_given():
    files = [*RAY.glob("_raylet*.so"), RAY / "core/src/ray/raylet/raylet"]
    files += [
        path for name in ("_private", "_common", "train", "tune") for path in (RAY / name).rglob("*.py")
    ]
    # Its compiled code puts RAY_ before the names of its own settings.
    unread = {name.removeprefix("RAY_").encode() for name in internals.JOB_SETTINGS | internals.NODE_SETTINGS}
    for content in map(Path.read_bytes, reversed(files)):
        unread = {name for name in unread if name not in content}
    assert unread == set()


def test_the_environment_is_put_back(monkeypatch):
    monkeypatch.setenv("KEPT", "before")
    with internals.environment(KEPT="within", ADDED="within"):
        assert (os.environ["KEPT"], os.environ["ADDED"]) == ("within", "within")
    assert (os.environ["KEPT"], os.environ.get("ADDED")) == ("before", None)


def test_a_private_ray_is_on_loopback_with_no_autoscaler_and_its_socket_can_be_asked_for(cluster):
    [node] = ray.nodes()
    assert node["NodeManagerAddress"] == "127.0.0.1"
    assert not internals.has_autoscaler()
    [found] = internals.node_sockets(ray.get_runtime_context().gcs_address)
    assert found.is_socket()


def test_workers_name_the_folder_by_which_the_watchdog_and_the_log_find_them(cluster):
    scratch = Path(ray.nodes()[0]["RayletSocketName"]).parents[3]
    [raylet] = [each for each in psutil.Process().children() if each.name() == "raylet"]
    [command] = [word for word in raylet.cmdline() if word.startswith("--python_worker_command")]
    assert f"--temp-dir={scratch}/ray" in command.split()
    ray.get(ray.remote(lambda: None).remote())
    assert list(scratch.glob("ray/session_latest/logs/worker-*"))


def test_starting_ray_leaves_sigterm_alone():
    earlier = signal.getsignal(signal.SIGTERM)
    # Ray sets its handler before it looks at its arguments.
    with internals.sigterm_left_alone(), pytest.raises(RuntimeError, match="Unknown keyword"):
        ray.init("local", configure_logging=False, unknown=True)
    assert signal.signal(signal.SIGTERM, earlier) is earlier


def test_a_nodes_complaint_goes_to_the_log_and_not_to_the_terminal(cluster, capsys):
    records = queue.SimpleQueue()
    with internals.logging_to(QueueHandler(records)):
        utils.push_error_to_driver(worker.global_worker, "test", "a complaint")
        while "a complaint" not in records.get(timeout=30).getMessage():
            pass
        logging.getLogger("ray.data").warning("a warning")
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("is_hidden", [False, True])
def test_one_file_keeps_ray_from_asking_where_it_runs(is_hidden, tmp_path, monkeypatch):
    from ray._common.usage import usage_lib
    from ray.dashboard.modules.usage_stats import usage_stats_head

    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(True))
    if is_hidden:
        internals.hide_from_metadata_requests(tmp_path)
    [name] = re.findall(r'expanduser\("~/(.*?)"\)', inspect.getsource(usage_stats_head))
    usage_lib.get_cluster_config_to_report(str(tmp_path / name))
    assert bool(asked) != is_hidden


def test_a_submitted_job_is_told_its_environment(monkeypatch):
    from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR

    assert internals.submitted_environment() == {}
    monkeypatch.setenv(RAY_JOB_CONFIG_JSON_ENV_VAR, '{"runtime_env": {"py_modules": ["gcs://code.zip"]}}')
    assert internals.submitted_environment() == {"py_modules": ["gcs://code.zip"]}


def test_auto_means_the_address_in_the_environment_or_else_a_running_head(monkeypatch, tmp_path):
    monkeypatch.setattr(services, "find_gcs_addresses", set)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setenv("RAY_ADDRESS", "head:6379")
    assert internals.local_head() == "head:6379"
    monkeypatch.delenv("RAY_ADDRESS")
    with pytest.raises(ConnectionError):
        internals.local_head()


def test_the_autoscalers_status_is_read(monkeypatch):
    reply = autoscaler_pb2.GetClusterStatusReply()
    client = SimpleNamespace(get_cluster_status=lambda timeout_s: reply.SerializeToString())
    assert hasattr(ray._raylet.InnerGcsClient, "get_cluster_status")
    monkeypatch.setattr(internals, "internal_kv_get_gcs_client", lambda: client)
    assert internals.growth("ours") == []
    state = reply.autoscaling_state
    state.pending_instances.add()
    state.failed_instance_requests.add(reason="no quota")
    state.infeasible_gang_resource_requests.add(details="theirs:PACK|PENDING")
    assert internals.growth("ours") == ["", "no quota"]
    assert internals.growth("theirs") is None


def test_workers_that_found_no_room_are_told_from_workers_that_failed():
    from ray.train import ControllerError, WorkerGroupError
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    assert internals.found_no_room(ControllerError(WorkerGroupStartupTimeoutError(2)))
    assert not internals.found_no_room(WorkerGroupError("died", {0: OSError()}))


def test_the_jobs_client_asks_the_address_that_it_is_given_and_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(internals, "ANSWER_SECONDS", 0.05)
    monkeypatch.setattr("ray.dashboard.modules.dashboard_sdk.get_auth_headers_if_auth_enabled", lambda _: {})
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = "http://{}:{}".format(*silent.getsockname())
        monkeypatch.setenv("RAY_ADDRESS", f"{url}/other")
        with pytest.raises(requests.ReadTimeout) as failure:
            internals.jobs_client(url, 1.0)
    assert failure.value.request.url == f"{url}/api/version"


def test_ray_start_is_in_that_module_and_takes_our_options():
    start = run_module(internals.RAY_COMMAND)["start"]
    options = {name for parameter in start.params for name in parameter.opts}
    assert {"--block", "--disable-usage-stats", "--ray-client-server-port"} <= options
