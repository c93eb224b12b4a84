"""The way into a gzip or zip file, whose unpacked size is checked before any of it is held in memory."""

import gzip
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa

from calibray.errors import InputError
from calibray.storage.locations import Location

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
HEAD_SIZE = 1 << 14
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
# Tables pack about threefold and padded matrices 120-fold, but one repeated byte packs 1,000-fold.
MOST_GROWTH = 300
HARMLESS_SIZE = 1 << 25
# RuntimeError is how zipfile reports a password or an unknown method.
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError, pa.ArrowInvalid)


@contextmanager
def unpacked(
    location: Location, is_wanted: Callable[[bytes], object] = bool
) -> Iterator[tuple[IO[bytes], int]]:
    """A file's bytes and their number, or those of the file inside it. A `.npz` is left for NumPy to open.

    Args:
        is_wanted: tells the one to read from its first bytes, where a zip file holds several.
    """
    with ExitStack() as stack:
        stream: Any = stack.enter_context(location.open())
        start, size = head(stream), stream.size()
        if location.suffix in WORKBOOK_SUFFIXES and b"\0" in start:
            raise _workbook(location)
        try:
            if start.startswith(GZIP):
                stream, size = stack.enter_context(gzip.open(stream)), 0
                # The size that a gzip file states is only that of its last part, modulo 4 GiB.
                for block in iter(partial(stream.read, 1 << 22), b""):
                    check_growth(location, size := size + len(block))
                stream.seek(0)
            elif start.startswith(ZIP):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                check_growth(location, sum(member.file_size for member in archive.infolist()))
                stream.seek(0)
                if location.suffix != ".npz":
                    member = _only_member(archive, is_wanted, location)
                    stream, size = stack.enter_context(archive.open(member)), member.file_size
            yield stream, size
        except DAMAGE as error:
            if not start.startswith((GZIP, ZIP)):
                raise
            raise InputError(f"{location}: cannot be unpacked: {error}") from None


def check_growth(location: Location, size: int) -> None:
    """Refuse a small file that would unpack to fill the memory."""
    if size > HARMLESS_SIZE and size > MOST_GROWTH * location.size:
        raise InputError(
            f"{location}: unpacks to over {MOST_GROWTH} times its size, which is the limit; "
            "if you trust it, save it without compression"
        )


def head(stream: IO[bytes]) -> bytes:
    """The first bytes of a stream, which is left at its start."""
    start = stream.read(HEAD_SIZE)
    stream.seek(0)
    return start


def _only_member(
    archive: zipfile.ZipFile, is_wanted: Callable[[bytes], object], location: Location
) -> zipfile.ZipInfo:
    names = archive.namelist()
    if {"xl/workbook.xml", "content.xml"} & set(names):
        raise _workbook(location)
    # macOS adds a hidden file for each one that it packs.
    members = [each for each in archive.infolist() if each.file_size and "/." not in f"/{each.filename}"]
    if len(members) > 1:
        members = [each for each in members if is_wanted(archive.open(each).read(HEAD_SIZE))]
    if len(members) != 1:
        among = ", ".join(names[:9]) or "nothing"
        raise InputError(f"{location}: must hold one file to read, but has {len(members)} among: {among}")
    return members[0]


def _workbook(location: Location) -> InputError:
    return InputError(f"{location}: is a spreadsheet's workbook; save the sheet as 'CSV UTF-8'")
