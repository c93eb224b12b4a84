"""The two text formats of the lists published at Oxford.

Three-folds, ``cicylist.txt``, are blocks of fields followed by the rows of the matrix:

    Num    : 7890
    NumPs  : 1
    NumPol : 1
    Eta    : -200
    H11    : 1
    H21    : 101
    C2     : {50}
    Redun  : {0, 0, 0, 0, 0}
    {5}

Four-folds, ``cicy4list.txt``, are one Mathematica list of records, which may wrap across lines:

    {id, rows, columns, matrix, euler, isProduct, h11, h21, h31, h22, flag}

Both readers yield a record per entry, with its `id`, its `matrix` and its other published fields.
"""

import json
import re
import reprlib
from collections.abc import Iterator
from typing import Any, TextIO

from calibray.cicy.reading.nesting import SQUARE_BRACKETS
from calibray.errors import InputError

Record = dict[str, Any]

# Far above any line of a block, and any record, within the limits on a matrix.
LONGEST_RECORD = 1 << 16
BLOCK_SIZE = 1 << 22

THREEFOLD_START = re.compile(r"^[^\S\n]*Num\s*:", re.IGNORECASE | re.MULTILINE)
FOURFOLD_START = re.compile(r"\{\s*+(\d{1,18})\s*+,\s*+(\d{1,18})\s*+,\s*+(\d{1,18})\s*+,\s*+(?=\{)")
FOURFOLD = re.compile(FOURFOLD_START.pattern + r"(\{(?:[^{}]*+\{[^{}]*+\})*+\s*+\})\s*+,([^{}]*+)\}[\s,]*+")
INTEGER = re.compile(r"\s*[-+]?\d{1,18}\s*", re.ASCII)

BLOCK_FIELDS = ("Num", "NumPs", "NumPol", "Eta", "H11", "H21", "C2", "Redun")


def threefold_records(text: TextIO) -> Iterator[Record]:
    """Read ``cicylist.txt``. Blank lines, comments and a title above the first entry are skipped."""
    block: list[str] = []
    first_line = 0
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_RECORD), ""), 1):
        line = line.strip()
        if THREEFOLD_START.match(line):
            if block:
                yield _threefold(block, first_line)
            block, first_line = [], number
        elif not first_line and line.startswith("{"):
            raise InputError(f"line {number}: a matrix row comes before the first 'Num' line")
        if first_line and line and not line.startswith("#"):
            block.append(line)
    if block:
        yield _threefold(block, first_line)


def _threefold(block: list[str], first_line: int) -> Record:
    place = f"entry {block[0].partition(':')[2].strip()[:20] or '?'} (from line {first_line})"
    try:
        fields = _block_fields(block)
        matrix = [parse_list(row, f"row {r} of the matrix") for r, row in enumerate(block[len(fields) :], 1)]
        check_shape(
            matrix, parse_integer(fields["NumPs"], "NumPs"), parse_integer(fields["NumPol"], "NumPol")
        )
        numbers = {"id": "Num", "h11": "H11", "h21": "H21", "euler": "Eta"}
        record: Record = {name: parse_integer(fields[field], field) for name, field in numbers.items()}
        record |= {field.lower(): parse_list(fields[field], field) for field in ("C2", "Redun")}
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return record | {"matrix": matrix}


def _block_fields(block: list[str]) -> dict[str, str]:
    fields = {}
    for position, name in enumerate(BLOCK_FIELDS):
        if position == len(block) or (position == len(block) - 1 and ":" not in block[position]):
            raise InputError(f"is cut short: it breaks off before its {name} field is complete")
        found, _, fields[name] = block[position].partition(":")
        if found.strip().casefold() != name.casefold():
            raise InputError(f"expected the field {name}, but found {reprlib.repr(block[position])}")
    return fields


def fourfold_records(text: TextIO) -> Iterator[Record]:
    """Read ``cicy4list.txt``, or some of its records without the outer braces."""
    buffer = _next_block(text)
    first = FOURFOLD_START.search(buffer)
    position = first.start() if first else 0
    opening = re.fullmatch(r"[^{}]*+(\{?)\s*", buffer[:position])
    if not opening:
        raise InputError("the first entry is not of the form {id, rows, columns, matrix, …}")
    last_id = None
    while True:
        if len(buffer) - position < LONGEST_RECORD and (more := _next_block(text)):
            buffer, position = (buffer[position:] + more).lstrip(", \t\n"), 0
        elif match := FOURFOLD.match(buffer, position):
            yield _fourfold(match)
            position, last_id = match.end(), match[1]
        else:
            break
    rest = buffer[position:].strip()
    if start := FOURFOLD_START.match(rest):
        raise InputError(f"entry {start[1]}: is cut short, or its braces do not balance")
    if rest.removesuffix(";") != ("}" if opening[1] else ""):
        fault = f"is followed by {reprlib.repr(rest)}, not by a whole entry" if rest else "ends the file"
        raise InputError(f"entry {last_id} {fault}: the list is cut short or damaged")


def _next_block(text: TextIO) -> str:
    """Whole lines, joined where Mathematica has broken a word with a backslash."""
    return (text.read(BLOCK_SIZE) + text.readline(LONGEST_RECORD)).replace("\\\n", "")


def _fourfold(match: re.Match[str]) -> Record:
    try:
        matrix, fields = parse_list(match[4], "the matrix"), match[5].split(",")
        if len(fields) != 7:
            raise InputError(f"has {4 + len(fields)} fields, not 11")
        check_shape(matrix, int(match[2]), int(match[3]))
        euler, is_product, *hodge, flag = fields
        unlabelled = bool(_boolean(is_product, "isProduct"))
        record: Record = {"id": int(match[1]), "matrix": matrix}
        for name, field in zip(("h11", "h21", "h31", "h22"), hodge, strict=True):
            record[name] = None if unlabelled else parse_integer(field, name)
        record["euler"] = (
            None if unlabelled and not INTEGER.fullmatch(euler) else parse_integer(euler, "euler")
        )
        record["flag"] = _boolean(flag, "flag", optional=unlabelled)
    except InputError as error:
        raise InputError(f"entry {match[1]}: {error}") from None
    return record


def check_shape(matrix: list[Any], rows: int, columns: int) -> None:
    if len(matrix) != rows:
        cut = "is cut short: it " if len(matrix) < rows else ""
        raise InputError(f"{cut}states {rows} rows, but its matrix has {len(matrix)}")
    for r, row in enumerate(matrix, 1):
        if isinstance(row, list) and len(row) != columns:
            raise InputError(f"states {columns} columns, but row {r} of its matrix has {len(row)}")


def parse_list(text: str, name: str) -> list[Any]:
    try:
        value = json.loads(text.translate(SQUARE_BRACKETS))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, list):
        raise InputError(f"{name} is cut short, or is not a list of integers: {reprlib.repr(text.strip())}")
    return value


def parse_integer(text: str, name: str) -> int:
    if not INTEGER.fullmatch(text):
        raise InputError(f"{name} is not an integer: {reprlib.repr(text.strip())}")
    return int(text)


def _boolean(text: str, name: str, *, optional: bool = False) -> bool | None:
    value = {"true": True, "false": False}.get(text.strip().lower())
    if value is None and not optional:
        raise InputError(f"{name} is neither True nor False: {reprlib.repr(text.strip())}")
    return value
