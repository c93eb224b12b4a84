"""One writer at a time for a folder."""

import errno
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
_TICKET = ".ticket"

_log = logging.getLogger(__name__)


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Hold a folder, or refuse if a live process holds it. A killed holder needs no cleaning up after."""
    with (_system_lock(folder) or _lease(folder, ".claims")) if folder.is_local else _lease(folder):
        yield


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


def _system_lock(folder: Location) -> AbstractContextManager[object] | None:
    """The lock, taken; or None on a file system that has none, as some Lustre and NFS mounts do."""
    try:
        return filelock.FileLock(
            Path(folder.path) / ".lock", blocking=False, fallback_to_soft=False
        ).acquire()
    except filelock.Timeout:
        raise _in_use(folder) from None
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"{folder}: cannot write here ({error.strerror})") from None
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            return None
        raise


@contextmanager
def _lease(folder: Location, claims: str = ".lock") -> Iterator[None]:
    """A hold that needs no lock, but only a store that lists what was written before the listing began.

    Each process writes a claim and then lists the claims, so of any two, at least one sees the other. It
    goes on only once its own is alone. Claims are rewritten as a sign of life, and their age is read from
    the store's clock, so the machines' clocks need not agree.

    Beside each claim lies a ticket, which is written only once. Whoever finds a claim too old deletes both,
    so a holder that wakes and writes its claim again still learns that it has lost the folder.
    """
    claim = folder / claims / f"{time.time_ns()}-{uuid.uuid4().hex}"
    try:
        _ticket(claim).write_bytes(b"")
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
            _withdraw(claim)


def _ticket(claim: Location) -> Location:
    return claim.parent / f"{claim.name}{_TICKET}"


def _withdraw(claim: Location) -> None:
    _ticket(claim).delete()
    claim.delete()


def _renew(claim: Location, released: threading.Event, lost: threading.Event) -> None:
    while not released.wait(RENEW_SECONDS):
        with suppress(OSError, InputError):
            claim.write_bytes(b"")
            if not _ticket(claim).is_file():
                # This process was silent for a whole lease, and must not write beside its successor.
                lost.set()
                interrupt_command()
                return


def _outlast_rivals(folder: Location, claim: Location) -> None:
    first, start, has_told = _renewal_times(claim), time.monotonic(), False
    while len(times := _renewal_times(claim)) > 1 or claim.name not in times:
        if claim.name not in times:
            raise _in_use(folder)
        now, waited = times.pop(claim.name), time.monotonic() - start
        for name, renewed in times.items():
            if now - renewed > LEASE_SECONDS:
                with suppress(FileNotFoundError):
                    _withdraw(claim.parent / name)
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
    claims = (info for info in listed if info.is_file and not info.path.endswith(_TICKET))
    return {info.base_name: info.mtime.timestamp() for info in claims}
