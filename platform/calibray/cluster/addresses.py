"""Checking a cluster's address before joining it: Ray itself retries a wrong one for minutes."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ray._private import services
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RayError

from calibray.cluster.failures import in_background
from calibray.errors import InputError

# Ray warns of a silent server after 5 s and after 10 s, and both must fall within the wait.
ANSWER_SECONDS = 12.0


def bad_token(address: str) -> InputError:
    return InputError(
        f"{address}: the token is missing or wrong. Put the cluster's token, which `ray get-auth-token` "
        "prints on its head node, in RAY_AUTH_TOKEN or in ~/.ray/auth_token"
    )


def joinable(address: str) -> str:
    """The `host:port` of a head node that answers, takes our token, and has a node on this machine."""
    if "://" in address:
        raise InputError("--address: expected auto or HOST:PORT; a URL is for `calibray submit`")
    if address == "auto":
        try:
            address = os.environ.get("RAY_ADDRESS") or services.get_ray_address_from_environment("auto", None)
        except ConnectionError:
            raise InputError("--address auto: no Ray cluster is running on this machine") from None
    if not any(map(Path.exists, node_sockets(address))):
        raise InputError(
            f"{address}: this machine is not one of that cluster's nodes; run the command on one that is, "
            "or use `calibray submit`"
        )
    return address


def node_sockets(address: str) -> list[Path]:
    """The socket, on its own disk, of each live node of the cluster whose head is at this `host:port`."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"{address}: expected the head node's HOST:PORT, such as 10.0.0.1:6379")
    try:
        with _without_standard_error():
            return in_background(partial(_ask, host.strip("[]"), int(port), address)).result(ANSWER_SECONDS)
    except AuthenticationError:
        raise bad_token(address) from None
    except (OSError, RayError, UnicodeError) as error:
        cause = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
        raise InputError(f"{address}: no Ray head node answers there{cause}") from None


def _ask(host: str, port: int, address: str) -> list[Path]:
    socket.create_connection((host, port), ANSWER_SECONDS).close()
    nodes = GcsClient(address=address).get_all_node_info(ANSWER_SECONDS).values()
    return [Path(node.raylet_socket_name) for node in nodes if node.state == node.ALIVE]


@contextmanager
def _without_standard_error() -> Iterator[None]:
    """Until Ray has joined a cluster, its compiled code writes warnings straight to the descriptor."""
    with Path(os.devnull).open("wb") as nowhere, os.fdopen(os.dup(2), "wb") as kept:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept.fileno(), 2)
