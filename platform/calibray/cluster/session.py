"""A job's connection to Ray: to a private one on this machine, or to a running cluster."""

import logging
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType

import ray
from ray.exceptions import AuthenticationError, RayError

from calibray import interrupts
from calibray.cluster import internals
from calibray.cluster.nodes import PRIVATE_TOKEN, private_node
from calibray.cluster.shipping import packed, store_variables
from calibray.errors import CalibrayError, InputError
from calibray.storage.locations import Location, Place

# A user's code may print its environment.
_SECRETS = ("RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


@contextmanager
def connect(
    log: Place | None = None, address: str | None = None, module: str | None = None
) -> Iterator[None]:
    """Make Ray available inside the block. If this process has a Ray already, that one serves.

    Without an address, Ray is private: it listens on loopback only, demands a token that no other
    user can read, sends nothing off the machine, and leaves no process or temporary file behind.

    Args:
        log: a file that receives Ray's logs when the block ends. They never reach the terminal.
        address: a running cluster to join instead: `auto`, or its head node's `host:port`.
        module: a user's module, whose code that cluster's workers need.
    """
    with internals.environment(**internals.JOB_SETTINGS), ExitStack() as stack:
        if not ray.is_initialized():
            # Socket paths below this folder must fit in 107 bytes, which a user's TMPDIR may not allow.
            scratch = Path(tempfile.mkdtemp(prefix="calibray-", dir="/tmp"))
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            if log is not None:
                stack.callback(_save_logs, scratch, log)
            file = stack.enter_context((scratch / "driver.log").open("w", errors="replace"))
            handler = logging.StreamHandler(file)
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
            handler.setLevel(logging.INFO)
            stack.enter_context(internals.logging_to(handler))
            stack.enter_context(internals.sigterm_left_alone())
            # To Ray, "local" means a new cluster with its own defaults.
            if not address or address == "local":
                stack.enter_context(private_node(scratch))
            else:
                stack.callback(ray.shutdown)
                _join(_joinable(address), scratch, module)
        yield


def send_with_tasks(module: ModuleType) -> None:
    """Let workers use a user's module without having it on their own disk."""
    ray.cloudpickle.register_pickle_by_value(module)


def bad_token(address: str) -> InputError:
    return InputError(
        f"{address}: the token is missing or wrong. Put the cluster's token, which `ray get-auth-token` "
        "prints on its head node, in RAY_AUTH_TOKEN or in ~/.ray/auth_token. If the cluster runs without "
        "authentication, set RAY_AUTH_MODE=disabled here"
    )


def _join(address: str, scratch: Path, module: str | None) -> None:
    # A submitted job has brought its code and its variables already, and Ray refuses to be told twice.
    brought = internals.submitted_environment()
    code = {} if "py_modules" in brought else packed(scratch / "code", module)
    wanted = internals.JOB_SETTINGS | store_variables()
    variables = {name: value for name, value in wanted.items() if name not in brought.get("env_vars", ())}
    with interrupts.deferred():
        try:
            ray.init(address, configure_logging=False, runtime_env=code | {"env_vars": variables})
        except RuntimeError as error:
            raise CalibrayError(f"{address}: cannot join this cluster: {error}") from None


def _joinable(address: str) -> str:
    """The `host:port` of a head node that answers, takes our token, and has a node on this machine.

    Ray itself would retry a wrong address for minutes.
    """
    if "://" in address:
        raise InputError("--address: expected auto or HOST:PORT; a URL is for `calibray submit`")
    try:
        address = internals.local_head() if address == "auto" else address
    except ConnectionError:
        raise InputError("--address auto: no Ray cluster is running on this machine") from None
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{address}: expected the head node's HOST:PORT, such as 10.0.0.1:6379")

    def ask() -> list[Path]:
        socket.create_connection((host.strip("[]"), int(port)), internals.ANSWER_SECONDS).close()
        return internals.node_sockets(address)

    try:
        with _without_standard_error():
            sockets = interrupts.in_background(ask).result(internals.ANSWER_SECONDS)
    except AuthenticationError:
        raise bad_token(address) from None
    except (OSError, RayError, UnicodeError) as error:
        cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
        raise InputError(f"{address}: no Ray head node answers there{cause}") from None
    if not any(map(Path.exists, sockets)):
        raise InputError(
            f"{address}: this machine is not one of that cluster's nodes; run the command on one that is, "
            "or use `calibray submit`"
        )
    return address


@contextmanager
def _without_standard_error() -> Iterator[None]:
    """Until Ray has joined a cluster, its compiled code writes warnings straight to the descriptor."""
    with Path(os.devnull).open("wb") as nowhere, os.fdopen(os.dup(2), "wb") as kept:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)


def _save_logs(scratch: Path, log: Place) -> None:
    text = (scratch / "driver.log").read_text(errors="replace")
    for path in sorted(scratch.glob("ray/session_latest/logs/worker-*")):
        if printed := path.read_text(errors="replace").strip():
            text += f"\n--- {path.name}\n{printed}\n"
    for secret in filter(None, (PRIVATE_TOKEN, *map(os.environ.get, _SECRETS))):
        text = text.replace(secret, "[secret]")
    Location.of(log).write_text(text)
