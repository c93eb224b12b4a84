"""Ends a private Ray's processes, however its owner ends.

When its owner is killed, Ray's own reaper leaves the node's agents running, and a busy worker does not
notice a shutdown. The watchdog is a small process that waits for its owner's pipe to close.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def watching(roots: Iterable[psutil.Process], scratch: Path) -> Iterator[None]:
    """If this process dies within the block, end these and their descendants, and delete `scratch`."""
    command = [sys.executable, "-m", __name__, str(scratch), *(str(each.pid) for each in family(roots))]
    # A session of its own keeps the watchdog out of reach of Ctrl-C.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def family(roots: Iterable[psutil.Process]) -> set[psutil.Process]:
    members = set(roots)
    for root in list(members):
        with suppress(psutil.NoSuchProcess):
            members.update(root.children(recursive=True))
    return members


def end(processes: Iterable[psutil.Process]) -> None:
    """psutil knows each process by its start time too, so a number that was reused is left alone."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _wait_and_clean(scratch: str, *numbers: str) -> None:
    watched = []
    for number in numbers:
        with suppress(psutil.NoSuchProcess):
            watched.append(psutil.Process(int(number)))
    sys.stdin.buffer.read()
    end(family(watched))
    # A worker that was starting when its parent died is nobody's descendant, but names this Ray's folder.
    everyone = psutil.process_iter(["cmdline"], ad_value=None)
    end(each for each in everyone if f"--temp-dir={scratch}/ray" in (each.info["cmdline"] or ()))
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _wait_and_clean(*sys.argv[1:])
