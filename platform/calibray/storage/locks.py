"""One writer at a time for a folder."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock
from pyarrow import fs

from calibray.errors import CalibrayError, InputError
from calibray.interrupts import interrupt_command
from calibray.storage.locations import Location

RENEW_SECONDS = 3.0
LEASE_SECONDS = 20.0

_log = logging.getLogger(__name__)


def locked(folder: Location) -> AbstractContextManager[None]:
    """Hold a folder, or refuse if a live process holds it. A killed holder needs no cleaning up after."""
    return _system_lock(folder) if folder.is_local else _lease(folder)


def discard(folder: Location, whole: bool) -> None:
    """Empty a folder that this process holds, and with `whole` remove it, harming no later holder."""
    # The lock lies within the folder, so both must go in one step. An object store has no empty folders.
    if whole and folder.is_local:
        with folder.scratch() as scratch:
            Path(folder.path).rename(scratch / folder.name)
    else:
        for name in {name.split("/")[0] for name in folder.files()}:
            (folder / name).delete()


def _in_use(folder: Location) -> InputError:
    return InputError(f"{folder}: another run is using this folder")


@contextmanager
def _system_lock(folder: Location) -> Iterator[None]:
    lock = filelock.FileLock(Path(folder.path) / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _in_use(folder) from None
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"{folder}: cannot write here ({error.strerror})") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    """An object store has no lock, but lists what was written before the listing began.

    Each process writes a claim and then lists the claims, so of any two, at least one sees the other. It
    goes on only once its own is alone. Claims are rewritten as a sign of life, and their age is read from
    the store's clock, so the machines' clocks need not agree.
    """
    claim = folder / ".lock" / f"{time.time_ns()}-{uuid.uuid4().hex}"
    try:
        claim.write_bytes(b"")
    except OSError as error:
        raise InputError(f"{folder}: cannot write here ({error})") from None
    released, lost = threading.Event(), threading.Event()
    renewal = threading.Thread(target=_renew, args=(claim, released, lost), daemon=True)
    renewal.start()
    try:
        _outlast_rivals(folder, claim)
        yield
    except KeyboardInterrupt:
        if lost.is_set():
            raise CalibrayError(
                f"{folder}: another run took this folder while this one was cut off"
            ) from None
        raise
    finally:
        released.set()
        renewal.join()
        # A claim that cannot be deleted runs out.
        with suppress(OSError, InputError):
            claim.delete()


def _renew(claim: Location, released: threading.Event, lost: threading.Event) -> None:
    while not released.wait(RENEW_SECONDS):
        with suppress(OSError, InputError):
            if not claim.is_file():
                # This process was silent for a whole lease, and must not write beside its successor.
                lost.set()
                interrupt_command()
                return
            claim.write_bytes(b"")


def _outlast_rivals(folder: Location, claim: Location) -> None:
    first, start, has_told = _renewal_times(claim), time.monotonic(), False
    while len(times := _renewal_times(claim)) > 1 or claim.name not in times:
        if claim.name not in times:
            raise _in_use(folder)
        now, waited = times.pop(claim.name), time.monotonic() - start
        for name, renewed in times.items():
            if now - renewed > LEASE_SECONDS:
                with suppress(FileNotFoundError):
                    (claim.parent / name).delete()
            # Of two that start together, the later gives way; the earlier allows it a while to do so.
            elif renewed != first.get(name, 0.0) and (name < claim.name or waited > LEASE_SECONDS):
                raise _in_use(folder)
        if waited > 2 * RENEW_SECONDS and not has_told:
            _log.info(
                "waiting up to %.0f s for an earlier run's hold on %s to run out", LEASE_SECONDS, folder
            )
            has_told = True
        time.sleep(RENEW_SECONDS / 6)


def _renewal_times(claim: Location) -> dict[str, float]:
    listed = claim.filesystem.get_file_info(fs.FileSelector(claim.parent.path, allow_not_found=True))
    return {info.base_name: info.mtime.timestamp() for info in listed if info.is_file}
