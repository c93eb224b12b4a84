"""Delimited text as spreadsheets and people save it: any separator, a title, blank rows, decimal commas."""

import codecs
import csv
import functools
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from calibray.errors import InputError
from calibray.storage.cells import from_cells

# A comma comes last because it is also a decimal mark.
SEPARATORS = "\t;|,"
SAMPLE_LINES = 60
# As many columns as a spreadsheet holds.
MAX_COLUMNS = 16_384
MAX_LINE = 500_000
PADDING = b"\n" * 8
TOTAL = r"(?i)((grand )?totals?|average):?"


@dataclass(frozen=True)
class Dialect:
    """How a text is split into cells, and on which line (from 1) its header ends."""

    separator: str
    header_line: int
    names: list[str]
    is_ragged: bool = False


def parse_delimited(content: bytes, source: str) -> pa.Table:
    """The table in a delimited UTF-8 text, with numbers and booleans typed and all else left as text.

    >>> parse_delimited("Run 5\\n\\nid;theta\\n007;1,5\\n".encode(), "a.csv").to_pylist()
    [{'id': '007', 'theta': 1.5}]
    """
    try:
        content.decode()  # One check for the whole file, before anything quotes from it.
        layout = _find_layout(lines := _first_lines(content), source)
        if len(layout.names) == 1 and _is_in_columns(lines):
            content = _with_tabs(content)
            layout = _find_header(_first_lines(content), "\t")
    except UnicodeDecodeError:
        raise InputError(f"{source}: is neither Parquet nor UTF-8 text; save it as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise InputError(f"{source}: cannot be read as a table: {error}") from None
    if not layout.names:
        raise InputError(f"{source}: has no header in its first {SAMPLE_LINES} lines")
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"{source}: has {len(layout.names):,} columns; the limit is {MAX_COLUMNS:,}")
    cells = _read_cells(content, layout, source)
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


def _first_lines(content: bytes) -> list[str]:
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig"), SAMPLE_LINES))
    if max(map(len, lines), default=0) > MAX_LINE:
        raise csv.Error(f"a line has over {MAX_LINE:,} characters")
    return lines


def _is_in_columns(lines: list[str]) -> bool:
    """Whether spaces separate numbers, as in what `numpy.savetxt` and Fortran write."""
    words = next(line for line in reversed(lines) if line.strip()).split()
    has_number = any(_is_number(word) and not word.endswith(",") for word in words)
    return len(words) > 1 and has_number and not any('"' in line for line in lines)


def _with_tabs(content: bytes) -> bytes:
    """The same lines with tabs for runs of spaces. Of the comments on top, the last may be the header."""
    lines = content.removeprefix(codecs.BOM_UTF8).splitlines()
    comments = list(takewhile(lambda line: line.strip()[:1] in (b"", b"#"), lines))
    first = b"".join(lines[len(comments) : len(comments) + 1]).decode()
    lines[: len(comments)] = [b""] * len(comments)
    if any(map(_is_number, first.split())) and any(comments):
        number = max(number for number, line in enumerate(comments) if line)
        lines[number] = comments[number].lstrip(b"# ")
    return b"\n".join(b"\t".join(line.split()) for line in lines)


def _find_layout(lines: list[str], source: str) -> Dialect:
    """Of the separators that the sniffer finds consistent, take the one whose header comes first."""
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise InputError(f"{source}: is empty")
    # The later lines are past any title. Quotation marks are left to the parser: they mislead the sniffer.
    sample = "".join(filled[len(filled) // 2 :]).replace('"', "").replace("'", "")
    layouts = []
    for separator in SEPARATORS:
        with suppress(csv.Error):
            layouts.append(_find_header(lines, csv.Sniffer().sniff(sample, separator).delimiter))
    if not layouts:
        # Separators within quoted cells, or ragged rows, vary the count from line to line.
        layouts = [_find_header(lines, separator) for separator in SEPARATORS]
    return min(layouts, key=lambda layout: (len(layout.names) < 2, layout.is_ragged, layout.header_line))


def _find_header(lines: list[str], separator: str) -> Dialect:
    """The header is the first of the fullest rows that hold no number and are as wide as the table."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    rows = {line: row for line, row in numbered if any(row)}
    if not rows:
        return Dialect(separator, 1, [])
    width = Counter(len(row) for row in reversed(rows.values())).most_common(1)[0][0]
    wordy = [line for line, row in rows.items() if not any(map(_is_number, row))]
    candidates = [line for line in wordy if len(rows[line]) == width] or wordy or list(rows)[:1]
    if any(line + 1 in rows and line + 1 not in wordy for line in candidates):
        # One stands right above numbers, so any that a blank line parts from more words is a title.
        titles = [line for line, below in pairwise(rows) if below > line + 1 and below in wordy]
        candidates = [line for line in candidates if line not in titles]
    # pandas leaves the first cell of a header empty, above its index.
    line = max(candidates, key=lambda line: sum(map(bool, rows[line][1:])))
    return Dialect(separator, line, rows[line], is_ragged=len(rows[line]) != width)


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-")[:1].isdigit() and not cell.strip("+-.,eE0123456789")


def _read_cells(content: bytes, layout: Dialect, source: str) -> pa.Table:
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
            pa.BufferReader(content + PADDING),
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=layout.header_line, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=judge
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
