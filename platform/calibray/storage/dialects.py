"""Delimited text as spreadsheets and people save it: any separator, a title, blank rows, decimal commas."""

import codecs
import csv
import functools
import re
from collections.abc import Iterable
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from calibray.errors import InputError
from calibray.storage.cells import from_cells
from calibray.storage.comments import without_comments
from calibray.storage.headers import SAMPLE_LINES, SPACES, Dialect, Opening

# As many columns as a spreadsheet holds.
MAX_COLUMNS = 16_384
PADDING = b"\n" * 8
TOTAL = r"(?i)((grand )?totals?|average):?"


def parse_delimited(content: bytes, source: str, expected: Iterable[str] = ()) -> pa.Table:
    """The table in a delimited UTF-8 text, with numbers and booleans typed and all else left as text.

    Where several comments could be the header, it is the one that names the `expected` columns.

    >>> parse_delimited("Run 5\\n\\nid;theta\\n007;1,5\\n".encode(), "a.csv").to_pylist()
    [{'id': '007', 'theta': 1.5}]
    """
    _refuse_other_encodings(content, source)
    if not re.search(rb"\S", content.removeprefix(codecs.BOM_UTF8)):
        raise InputError(f"{source}: is empty")
    try:
        layout = Opening.of(content, expected).dialect()
        body = _body(content, layout)
    except csv.Error as error:
        raise InputError(f"{source}: cannot be read as a table: {error}") from None
    if not layout.names:
        raise InputError(f"{source}: has no header in its first {SAMPLE_LINES} lines")
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"{source}: has {len(layout.names):,} columns; the limit is {MAX_COLUMNS:,}")
    cells = _read_cells(body, layout, source)
    if all(column.null_count for column in cells.columns):
        cells = cells.filter(functools.reduce(pc.or_, map(pc.is_valid, cells.columns)))
    _refuse_totals(cells, source)
    columns = {}
    for position, (name, column) in enumerate(zip(layout.names, cells.columns, strict=True), start=1):
        if name in columns:
            raise InputError(f"{source}: line {layout.header_line}: two columns are named {name!r}")
        if name or column.null_count < len(column):
            columns[name or f"column_{position}"] = column
    return from_cells(pa.table(columns), layout.separator)


def _refuse_other_encodings(content: bytes, source: str) -> None:
    """One check for the whole file, before anything quotes from it."""
    try:
        content.decode()
        # UTF-16 without its mark decodes, but to a zero in every other byte.
        position = content.find(b"\0", 0, 2)
    except UnicodeDecodeError as error:
        position = error.start
    if position >= 0:
        line = content.count(b"\n", 0, position) + 1
        raise InputError(
            f"{source}: line {line}: is in another encoding than UTF-8, or is no text; save it as 'CSV UTF-8'"
        )


def _body(content: bytes, layout: Dialect) -> bytes:
    """What lies below the header, without comments, and with a tab for each run of spaces that separates."""
    line_ends = re.finditer(rb"\r\n?|\n|\Z", content)
    header_end = next(islice(line_ends, layout.header_line - 1, None))
    body = without_comments(content[header_end.end() :], layout.is_comment)
    if len(layout.names) == 1:
        # pandas writes a missing number so. As a blank row, it would silently shift the rows below.
        body = re.sub(rb'(?m)^""(?=\r?\n[^\r\n"]|(?:\r?\n""){1,99}\r?\n[^\r\n"])', b"nan", body)
    if layout.separator != SPACES:
        return body + PADDING
    return b"\n".join(_with_tabs(line) for line in body.replace("\xa0".encode(), b" ").splitlines()) + PADDING


def _with_tabs(line: bytes) -> bytes:
    return b"\t".join(re.findall(rb'(?:"[^"]*+")++|\S+', line) if b'"' in line else line.split())


def _read_cells(body: bytes, layout: Dialect, source: str) -> pa.Table:
    """Every cell below the header as trimmed text, or null if it is empty."""
    names = [str(position) for position in range(len(layout.names))]
    ragged = []

    def judge(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"{layout.separator}'):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator.replace(SPACES, "\t"),
                newlines_in_values=True,
                invalid_row_handler=judge,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{source}: cannot be read as a table: {error}") from None
        raise InputError(
            f"{source}: the row {ragged[0].text[:80]!r} has {ragged[0].actual_columns} cells, "
            f"but the header on line {layout.header_line} has {len(names)}"
        ) from None
    # A quotation mark that is never closed takes all later rows into its cell, and the padding too.
    if len(cells) and (cells.columns[-1][-1].as_py() or "").endswith(PADDING.decode()):
        raise InputError(f"{source}: row {len(cells)}: a quotation mark is never closed")
    return pa.table(list(map(_trimmed, cells.columns)), names)


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.utf8_trim_whitespace(column)
    return column if trimmed.equals(column) else pc.if_else(pc.equal(trimmed, ""), None, trimmed)


def _refuse_totals(cells: pa.Table, source: str) -> None:
    """A spreadsheet's last row of sums would pass for one more observation."""
    for column in cells.columns[: 3 if len(cells) > 1 else 0]:
        label = column[-1].as_py()
        if label and re.fullmatch(TOTAL, label) and pc.index(column, label).as_py() == len(cells) - 1:
            raise InputError(f"{source}: row {len(cells)} is labelled {label!r}, so is no data; delete it")
