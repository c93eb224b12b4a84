"""One node of a cluster that is started by hand or by a scheduler."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from calibray.cluster.session import NODE_SETTINGS, hide_from_metadata_requests
from calibray.cluster.watchdog import end, family, watching
from calibray.errors import InputError

STOP_SECONDS = 10.0


def run_node(options: Sequence[str]) -> int:
    """Run `ray start` with these options until it fails or this process is ended, and return its status.

    Unlike a plain `ray start`, the node always demands a token, sends no usage report, asks no cloud
    metadata address, and ends with this process, so nothing needs `ray stop`, which ends other people's too.
    """
    if not any(option.partition("=")[0] in ("--head", "--address") for option in options):
        raise InputError("a node needs --head, or its head node's --address HOST:PORT")
    if not AuthenticationTokenLoader.instance().has_token(ignore_auth_mode=True):
        raise InputError("no token: set RAY_AUTH_TOKEN, on every node, to one long random secret")
    with tempfile.TemporaryDirectory(prefix="calibray-") as home:
        hide_from_metadata_requests(Path(home))
        # Workers still find the user's credentials and caches.
        for entry in Path.home().glob("*"):
            with suppress(FileExistsError):
                (Path(home) / entry.name).symlink_to(entry)
        environment = os.environ | NODE_SETTINGS
        environment |= {
            "HOME": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
            "PYTHONUNBUFFERED": "1",
            # A submitted job runs the `python` that it finds.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        }
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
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
