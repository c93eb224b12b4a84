"""Which kind of file holds the matrices, told from its content, and the way into a zipped one."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, TextIO

import pyarrow as pa

from calibray.cicy.reading import oxford
from calibray.cicy.reading.records import json_records
from calibray.errors import InputError
from calibray.storage.locations import Location

TextReader = Callable[[TextIO], Iterator[oxford.Record]]

HEAD_SIZE = 1 << 14
# Over twice the text of all the four-folds, and far below what a small archive can unpack to.
MAX_TEXT_SIZE = 1 << 30
# RuntimeError is how zipfile reports a password or an unknown method.
UNPACKING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    UnicodeError,
    pa.ArrowInvalid,
)


@contextmanager
def opened(location: Location) -> Iterator[IO[bytes]]:
    """A file's bytes, or those of the one list inside a zip or gzip file."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(location.open())
        magic = head(stream)
        try:
            if magic.startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            elif magic.startswith(b"PK") and location.suffix != ".npz":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_only_list(archive)))
            yield stream
        except UNPACKING_ERRORS as error:
            if not magic.startswith((b"\x1f\x8b", b"PK")):
                raise
            raise InputError(f"cannot be unpacked: {error}") from None


def _only_list(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    lists = []
    for member in archive.infolist():
        with archive.open(member) as stream:
            start = stream.read(HEAD_SIZE)
        if is_numpy(start) or text_reader(start):
            lists.append(member)
    if len(lists) != 1:
        names = ", ".join(archive.namelist()[:9]) or "nothing"
        raise InputError(f"must hold one Oxford, JSON or NumPy list, but has {len(lists)} among: {names}")
    return lists[0]


def head(stream: IO[bytes]) -> bytes:
    """The first bytes of a stream, which is left at its start."""
    start = stream.read(HEAD_SIZE)
    stream.seek(0)
    return start


def is_numpy(start: bytes) -> bool:
    """Whether these first bytes, from `opened`, are those of a .npy or a .npz file."""
    return start.startswith((b"\x93NUMPY", b"PK\x03\x04"))


def text_reader(start: bytes) -> TextReader | None:
    """The reader for a text that starts like this, if it is an Oxford list or JSON."""
    if start.startswith(b"PAR1"):
        return None
    text = start.decode("utf-8-sig", "replace").replace("\r", "\n")
    if re.match(r'\s*(\[|\{\s*["}])', text):
        return json_records
    if oxford.THREEFOLD_START.search(text):
        return oxford.threefold_records
    if oxford.FOURFOLD_START.search(text):
        return oxford.fourfold_records
    return None


def text_records(stream: IO[bytes], reader: TextReader) -> Iterator[oxford.Record]:
    """The records of a UTF-8 text."""
    try:
        yield from reader(io.TextIOWrapper(io.BufferedReader(_Limited(stream)), "utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except InputError:
        raise
    except ValueError as error:  # such as an integer of thousands of digits
        raise InputError(f"cannot be read: {str(error).partition(';')[0]}") from None


class _Limited(io.RawIOBase):
    """A stream that refuses to go past `MAX_TEXT_SIZE`, whatever size an archive claims for it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self.stream.read(len(buffer))
        if self.stream.tell() > MAX_TEXT_SIZE:
            raise InputError(f"holds over {MAX_TEXT_SIZE >> 30} GiB of text; split it, or use Parquet")
        buffer[: len(content)] = content
        return len(content)
