"""All that calibray relies on in Ray beyond its public interface.

Ray may change any of it in any release, which is why `pyproject.toml` admits one minor version.
`tests/cluster/test_internals.py` checks each assumption: start there to move to a newer Ray.
"""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ray._private import ray_constants, services, utils, worker
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated import autoscaler_pb2
from ray.experimental.internal_kv import internal_kv_get_gcs_client

# Ray warns of a silent server after 5 s and after 10 s, and both must fall within the wait.
ANSWER_SECONDS = 12.0
RAY_COMMAND = "ray.scripts.scripts"
JOB_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    # The task that tries a node's GPUs reserves none, and must see them all.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    # A busy machine can take minutes to start workers. `resources.place` has checked that they fit.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "600",
    # Only Tune's older reporter can be silenced.
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    # Our searcher limits the trials that run at once. Tune would start them one by one.
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
}
NODE_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    # Ray would otherwise send a report to say that its reports are off.
    "RAY_USAGE_STATS_REPORT_URL": "",
    # At Ray's default of 15, workers starve beside any other busy process.
    "RAY_worker_niceness": "0",
    # A worker that has imported its libraries is worth keeping between stages.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
}


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set these within the block. Ray takes many of its settings in no other way."""
    with ExitStack() as stack:
        for name, value in variables.items():
            if name in os.environ:
                stack.callback(os.environ.update, {name: os.environ[name]})
            stack.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    earlier = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, earlier)


def loopback_only() -> AbstractContextManager[None]:
    """Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER once, as it is imported, into this constant."""
    return _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False)


def sigterm_left_alone() -> AbstractContextManager[None]:
    """As it starts, Ray would set a handler that exits with a status of its own."""
    return _replaced(utils, "set_sigterm_handler", lambda handler: None)


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """Send Ray's messages, and Python's warnings, to this handler and nowhere else."""

    def log_lines(batch: dict[str, Any], ignore_prefix: bool) -> None:
        logging.getLogger("ray").warning("%s: %s", batch.get("pid"), "\n".join(batch["lines"]))

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("ray", "ray.data", "ray.train", "py.warnings")):
            stack.enter_context(_replaced(logger, "handlers", [handler]))
            stack.enter_context(_replaced(logger, "propagate", False))
        # Starting Ray takes its logger's handlers away, which leaves its records to the last resort.
        stack.enter_context(_replaced(logging, "lastResort", handler))
        # Ray prints its nodes' complaints, such as a worker's death, whatever its logging settings.
        stack.enter_context(_replaced(worker, "print_to_stdstream", log_lines))
        logging.captureWarnings(True)
        stack.callback(logging.captureWarnings, False)
        yield


def hide_from_metadata_requests(home: Path) -> None:
    """Ray asks cloud metadata addresses where it runs, unless its home folder has this file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")


def submitted_environment() -> dict[str, Any]:
    """The runtime environment that the Jobs API started this process with, if it did."""
    return json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env", {})


def local_head() -> str:
    """The `host:port` that Ray means by `auto`. Without one, this raises a ConnectionError."""
    return services.get_ray_address_from_environment("auto", None)


def node_sockets(address: str) -> list[Path]:
    """The socket, on its own disk, of each live node of a cluster that this process has not joined."""
    nodes = GcsClient(address=address).get_all_node_info(ANSWER_SECONDS).values()
    return [Path(node.raylet_socket_name) for node in nodes if node.state == node.ALIVE]


def has_autoscaler() -> bool:
    """Ray's launcher and KubeRay run the second autoscaler. A cluster that was started by hand has none."""
    return is_autoscaler_v2(fetch_from_server=True)


def growth(group: str) -> list[str] | None:
    """What the autoscaler is doing, while the placement group with this ID waits.

    Returns:
        For each request for nodes, why it has failed, or "" if it is under way. None if the group can never
        be placed: Ray's public status does not say which group is the infeasible one.
    """
    reply = internal_kv_get_gcs_client().get_cluster_status(timeout_s=ANSWER_SECONDS)
    state = autoscaler_pb2.GetClusterStatusReply.FromString(reply).autoscaling_state  # type: ignore[attr-defined]
    if any(group in each.details for each in state.infeasible_gang_resource_requests):
        return None
    under_way = [""] * (len(state.pending_instance_requests) + len(state.pending_instances))
    return under_way + [each.reason for each in state.failed_instance_requests]


def found_no_room(error: Exception) -> bool:
    """Whether a Ray Train run failed only because its workers did not start in time."""
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return isinstance(getattr(error, "controller_failure", None), WorkerGroupStartupTimeoutError)


def jobs_client(address: str, patience: float) -> tuple[Any, str]:
    """A `JobSubmissionClient` that waits `patience` seconds for an answer, and its cluster's Ray version."""
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            timeout = ANSWER_SECONDS, ANSWER_SECONDS if endpoint == "/api/version" else patience
            return super()._do_request(method, endpoint, timeout=timeout, **options)

    # Ray prefers this variable, and then RAY_ADDRESS, to the address that it is given.
    with environment(RAY_API_SERVER_ADDRESS=address):
        client = Client(address)
    return client, str(client._server_ray_version)
