"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO
from unittest import mock

import psutil
import ray
from ray._private import ray_constants
from ray._private.utils import get_num_cpus

from calibray.cluster.addresses import joinable
from calibray.cluster.resources import PRIVATE_LABELS
from calibray.cluster.shipping import packed
from calibray.cluster.signals import signals_deferred
from calibray.cluster.watchdog import end, family, watching
from calibray.errors import CalibrayError
from calibray.storage.locations import Location, Place

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    # A busy machine can take minutes to start workers. `resources.place` has checked that they fit.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "600",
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
# Data streams through the object store and never rests there, so its size need not follow the data's.
_STORE_BYTES_PER_CPU = 256 << 20
# A user's code may print its environment.
_SECRETS = ("RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_LOGGERS = ("ray", "ray.data", "ray.train", "py.warnings")
# Ray reads its token once in a process, so every private Ray that this process starts shares one.
_TOKEN = secrets.token_hex(32)


@contextmanager
def connect(
    log: Place | None = None, address: str | None = None, module: str | None = None
) -> Iterator[None]:
    """Make Ray available inside the block. Within another such block, this changes nothing.

    Without an address, Ray is private: it listens on loopback only, demands a token that no other
    user can read, sends nothing off the machine, and leaves no process or temporary file behind.

    Args:
        log: a file that receives Ray's logs when the block ends. They never reach the terminal.
        address: a running cluster to join instead: `auto`, or its head node's `host:port`.
        module: a user's module, whose code that cluster's workers need.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        # Socket paths below this folder must fit in 107 bytes, which a user's TMPDIR may not allow.
        scratch = Path(tempfile.mkdtemp(prefix="calibray-", dir="/tmp"))
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        stack.enter_context(_logging_to(scratch, log))
        stack.enter_context(mock.patch.dict(os.environ, _ALWAYS))
        # To Ray, "local" means a new cluster with its own defaults.
        if not address or address == "local":
            stack.enter_context(_private_ray(scratch))
        else:
            stack.callback(ray.shutdown)
            _join(joinable(address), scratch, module)
        yield


def hide_from_metadata_requests(home: Path) -> None:
    """Ray asks cloud metadata addresses where it runs, unless its home folder has this file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")


def _join(address: str, scratch: Path, module: str | None) -> None:
    # A submitted job has brought its code already.
    is_submitted = "py_modules" in os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")
    code = {} if is_submitted else packed(scratch / "code", module)
    with signals_deferred(), mock.patch.dict(os.environ, RAY_ADDRESS=address):
        try:
            ray.init(address, configure_logging=False, runtime_env=code | {"env_vars": _ALWAYS})
        except RuntimeError as error:
            raise CalibrayError(f"{address}: cannot join this cluster: {error}") from None


@contextmanager
def _private_ray(scratch: Path) -> Iterator[None]:
    hide_from_metadata_requests(scratch)
    loopback = "lo0" if psutil.MACOS else "lo"
    settings = NODE_SETTINGS | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": _TOKEN,
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }
    workers = {"env_vars": {"HOME": str(Path.home())}}
    # Ray honours a container's limit, but not a scheduler's that pins this process to some cores.
    cpus = int(get_num_cpus())
    if psutil.LINUX:
        cpus = min(cpus, len(os.sched_getaffinity(0)))
    others = set(psutil.Process().children())
    started: set[psutil.Process] = set()
    # Ray fixed this constant from the environment when it was imported.
    with mock.patch.dict(os.environ, settings), mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        try:
            with signals_deferred(), mock.patch.dict(os.environ, HOME=str(scratch)):
                ray.init(
                    "local",
                    num_cpus=cpus,
                    object_store_memory=min(
                        _STORE_BYTES_PER_CPU * max(cpus, 2), psutil.virtual_memory().total // 4
                    ),
                    labels=PRIVATE_LABELS,
                    include_dashboard=False,
                    log_to_driver=False,
                    configure_logging=False,
                    runtime_env=workers,
                    _temp_dir=str(scratch),
                )
                started = set(psutil.Process().children()) - others
            with watching(started, scratch):
                yield
        finally:
            with signals_deferred():
                members = family(started)
                ray.shutdown()
                end(members)


@contextmanager
def _logging_to(scratch: Path, log: Place | None) -> Iterator[None]:
    path = scratch / "driver.log"
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("w", errors="replace"))
            stack.callback(_append_worker_logs, scratch, file)
            handler = logging.StreamHandler(file)
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
            for name in _LOGGERS:
                stack.enter_context(
                    mock.patch.multiple(logging.getLogger(name), handlers=[handler], propagate=False)
                )
            handler.setLevel(logging.INFO)
            # Starting Ray takes its logger's handlers away, which leaves its records to the last resort.
            stack.enter_context(mock.patch("logging.lastResort", handler))
            # Ray prints its nodes' complaints, such as a worker's death, whatever its logging settings.
            stack.enter_context(mock.patch("ray._private.worker.print_to_stdstream", _log_lines))
            logging.captureWarnings(True)
            stack.callback(logging.captureWarnings, False)
            yield
    finally:
        if log is not None:
            content = path.read_bytes()
            for secret in filter(None, (_TOKEN, *map(os.environ.get, _SECRETS))):
                content = content.replace(secret.encode(), b"[secret]")
            Location.of(log).write_bytes(content)


def _log_lines(batch: dict[str, Any], ignore_prefix: bool) -> None:
    logging.getLogger("ray").warning("%s: %s", batch.get("pid"), "\n".join(batch["lines"]))


def _append_worker_logs(scratch: Path, file: TextIO) -> None:
    for path in sorted((scratch / "session_latest" / "logs").glob("worker-*")):
        if text := path.read_text(errors="replace").strip():
            file.write(f"\n--- {path.name}\n{text}\n")


def send_with_tasks(module: ModuleType) -> None:
    """Let workers use a user's module without having it on their own disk."""
    ray.cloudpickle.register_pickle_by_value(module)
