"""Which kind of file holds the matrices, told from its content."""

import io
import re
from collections.abc import Callable, Iterator
from typing import IO, TextIO

from calibray.cicy.reading import oxford
from calibray.cicy.reading.records import json_records
from calibray.cicy.reading.rules import RULES_START, rule_records
from calibray.errors import InputError

TextReader = Callable[[TextIO], Iterator[oxford.Record]]

# Over twice the text of all the four-folds.
MAX_TEXT_SIZE = 1 << 30


def is_list(start: bytes) -> bool:
    """Whether these first bytes are those of an Oxford list, JSON or NumPy."""
    return is_numpy(start) or text_reader(start) is not None


def is_numpy(start: bytes) -> bool:
    """Whether these first bytes are those of a .npy or a .npz file."""
    return start.startswith((b"\x93NUMPY", b"PK\x03\x04"))


def text_reader(start: bytes) -> TextReader | None:
    """The reader for a text that starts like this, if it is an Oxford list or JSON."""
    if start.startswith(b"PAR1"):
        return None
    text = start.decode("utf-8-sig", "replace").replace("\r", "\n")
    if re.match(r'\s*(\[|\{\s*["}])', text):
        return json_records
    if RULES_START.search(text):
        return rule_records
    if oxford.THREEFOLD_START.search(text):
        return oxford.threefold_records
    if oxford.FOURFOLD_START.search(text):
        return oxford.fourfold_records
    return None


def text_records(stream: IO[bytes], size: int, reader: TextReader) -> Iterator[oxford.Record]:
    """The records of a UTF-8 text of so many bytes."""
    if size > MAX_TEXT_SIZE:
        raise InputError(f"holds over {MAX_TEXT_SIZE >> 30} GiB of text; split it, or use Parquet")
    try:
        yield from reader(io.TextIOWrapper(stream, "utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("is in another encoding than UTF-8, or is no text; save it as UTF-8") from None
    except InputError:
        raise
    except ValueError as error:  # such as an integer of thousands of digits
        raise InputError(f"cannot be read: {str(error).partition(';')[0]}") from None
