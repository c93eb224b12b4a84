"""Starting Ray: a job's private node, or one node of a cluster that is started by hand or by a scheduler."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import joblib
import psutil
import ray

from calibray import interrupts
from calibray.cluster import internals
from calibray.cluster.resources import LABEL, PRIVATE
from calibray.cluster.watchdog import end, family, watching
from calibray.errors import InputError

STOP_SECONDS = 10.0
# Ray reads its token once in a process, so every private Ray that this process starts shares one.
PRIVATE_TOKEN = secrets.token_hex(32)
# Data streams through the object store and never rests there, so its size need not follow the data's.
_STORE_BYTES_PER_CPU = 256 << 20
_SETTINGS = internals.NODE_SETTINGS | {
    # glibc would hand a training step's memory back, and fault it in again at the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


@contextmanager
def private_node(scratch: Path) -> Iterator[None]:
    """Run a Ray for this process alone, with its files in `scratch`."""
    internals.hide_from_metadata_requests(scratch)
    loopback = "lo0" if psutil.MACOS else "lo"
    settings = _SETTINGS | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_TOKEN": PRIVATE_TOKEN,
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }
    workers = {"env_vars": {"HOME": str(Path.home())}}
    # Ray's own count ignores a scheduler that pins this process to some cores.
    cpus = joblib.cpu_count()
    store_bytes = min(_STORE_BYTES_PER_CPU * max(cpus, 2), psutil.virtual_memory().total // 4)
    others = set(psutil.Process().children())
    started: set[psutil.Process] = set()
    with internals.environment(**settings), internals.loopback_only():
        try:
            with interrupts.deferred(), internals.environment(HOME=str(scratch), RAY_TMPDIR=str(scratch)):
                ray.init(
                    "local",
                    num_cpus=cpus,
                    object_store_memory=store_bytes,
                    labels={LABEL: PRIVATE},
                    include_dashboard=False,
                    log_to_driver=False,
                    configure_logging=False,
                    runtime_env=workers,
                )
                started = set(psutil.Process().children()) - others
            with watching(started, scratch):
                yield
        finally:
            with interrupts.deferred():
                members = family(started)
                ray.shutdown()
                end(members)


def run_node(options: Sequence[str]) -> int:
    """Run `ray start` with these options until it fails or this process is ended, and return its status.

    Unlike a plain `ray start`, the node always demands a token, sends no usage report, asks no cloud
    metadata address, and ends with this process, so nothing needs `ray stop`, which ends other people's too.
    """
    if not any(option.partition("=")[0] in ("--head", "--address") for option in options):
        raise InputError("a node needs --head, or its head node's --address HOST:PORT")
    token_file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    if not (os.environ.get("RAY_AUTH_TOKEN") or token_file.is_file()):
        raise InputError("no token: set RAY_AUTH_TOKEN, on every node, to one long random secret")
    with tempfile.TemporaryDirectory(prefix="calibray-") as home:
        internals.hide_from_metadata_requests(Path(home))
        # Workers still find the user's credentials and caches.
        for entry in Path.home().glob("*"):
            with suppress(FileExistsError):
                (Path(home) / entry.name).symlink_to(entry)
        environment = os.environ | _SETTINGS
        environment |= {
            "HOME": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "PYTHONUNBUFFERED": "1",
            # A submitted job runs the `python` that it finds.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        }
        command = [sys.executable, "-m", internals.RAY_COMMAND, "start", "--block", "--disable-usage-stats"]
        # Ray Client's server, which no job uses, cannot be turned off, and two heads cannot share its port.
        with socket.socket() as free:
            free.bind(("", 0))
            command.append(f"--ray-client-server-port={free.getsockname()[1]}")
        node = psutil.Popen([*command, *options], env=environment, stdin=subprocess.DEVNULL)
        with watching([node], Path(home)):
            try:
                return node.wait() or 0
            finally:
                members = family([node])
                with suppress(psutil.Error):
                    node.terminate()
                    node.wait(STOP_SECONDS)
                end(members)
