"""One writer at a time for a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from calibray.errors import InputError
from calibray.storage.locations import Location


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Hold a local folder, or refuse at once. The system frees the lock when its holder dies.

    Object stores have no such lock, and are not guarded.
    """
    if not folder.is_local:
        yield
        return
    lock = filelock.FileLock(Path(folder.path) / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another run is using this folder") from None
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"{folder}: cannot write here ({error.strerror})") from None
    try:
        yield
    finally:
        lock.release()
