"""Delimited text as spreadsheets and people save it: any separator, a title, blank rows, decimal commas."""

import csv
import functools
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from calibray.errors import InputError

# A comma comes last because it is also a decimal mark.
SEPARATORS = "\t;|,"
SAMPLE_LINES = 60

# Whole numbers with a leading zero, or too long for 64 bits, are identifiers and stay text.
INTEGER = r"^(0|-?[1-9]\d{0,17})$"
NUMBER = r"(?i)^[-+]?(((0|[1-9]\d{0,17}|\d*\.\d+|\d+\.)(e[-+]?\d+)?)|nan|inf|infinity)$"
DECIMAL_COMMA = r"(?i)^[-+]?\d+,\d+(e[-+]?\d+)?$"
# 1,234 and 1.234 each mean two things, depending on who saved the file.
GROUPED = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
FORMULA = r"('*[=+\-@\t\r])"


@dataclass(frozen=True)
class Layout:
    """How a text is split into cells, and on which line (from 1) its header ends."""

    separator: str
    header_line: int
    names: list[str]


def parse_delimited(content: bytes, source: str) -> pa.Table:
    """The table in a delimited UTF-8 text, with numbers and booleans typed and all else left as text.

    >>> parse_delimited("Run 5\\n\\nid;theta\\n007;1,5\\n".encode(), "a.csv").to_pylist()
    [{'id': '007', 'theta': 1.5}]
    """
    stream = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
    try:
        layout = _find_layout([stream.readline() for _ in range(SAMPLE_LINES)], source)
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{source}: is neither Parquet nor UTF-8 text; save it as 'CSV UTF-8'") from None
    if not layout.names:
        raise InputError(f"{source}: has no header in its first {SAMPLE_LINES} lines")
    cells = _read_cells(content, layout, source)
    blank = [pc.is_null(column) for column in cells.columns]
    cells = cells.filter(pc.invert(functools.reduce(pc.and_, blank)))
    columns = {}
    for position, (name, column) in enumerate(zip(layout.names, cells.columns, strict=True), start=1):
        name = re.sub(f"^'{FORMULA}", r"\1", name)
        if name in columns:
            raise InputError(f"{source}: line {layout.header_line}: two columns are named {name!r}")
        if name or column.null_count < len(column):
            columns[name or f"column_{position}"] = column
    commas = _has_decimal_commas(list(columns.values()), layout.separator)
    return pa.Table.from_arrays([_typed(column, commas) for column in columns.values()], list(columns))


def _find_layout(lines: list[str], source: str) -> Layout:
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
    return min(layouts, key=lambda layout: (len(layout.names) < 2, layout.header_line))


def _find_header(lines: list[str], separator: str) -> Layout:
    """The header is the first of the fullest rows that hold no number and are as wide as the table."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    rows = {line: row for line, row in numbered if any(row)}
    if not rows:
        return Layout(separator, 1, [])
    width = Counter(len(row) for row in reversed(rows.values())).most_common(1)[0][0]
    wordy = [line for line, row in rows.items() if not any(map(_is_number, row))]
    candidates = [line for line in wordy if len(rows[line]) == width] or wordy or list(rows)[:1]
    line = max(candidates, key=lambda line: sum(map(bool, rows[line])))
    return Layout(separator, line, rows[line])


def _is_number(cell: str) -> bool:
    return cell.lstrip("+-")[:1].isdigit() and not cell.strip("+-.,eE0123456789")


def _read_cells(content: bytes, layout: Layout, source: str) -> pa.Table:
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
            pa.BufferReader(content + b"\n\n"),
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=layout.header_line, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"{source}: cannot be read as a table: {error}") from None
        raise InputError(
            f"{source}: the row {ragged[0].text[:80]!r} has {ragged[0].actual_columns} cells, "
            f"but the header on line {layout.header_line} has {len(names)}"
        ) from None
    trimmed = [pc.utf8_trim_whitespace(column) for column in cells.columns]
    return pa.table([pc.if_else(pc.equal(column, ""), None, column) for column in trimmed], names)


def _has_decimal_commas(columns: list[pa.ChunkedArray], separator: str) -> bool:
    """Whether some cell can only be a number with a decimal comma, or semicolons suggest that it is one."""
    for column in columns:
        if not pc.any(pc.match_substring(column, ",")).as_py():
            continue
        commas = column.filter(pc.match_substring_regex(column, DECIMAL_COMMA))
        if len(commas) and (separator == ";" or not _all_match(commas, GROUPED)):
            return True
    return False


def _typed(column: pa.ChunkedArray, decimal_commas: bool) -> pa.ChunkedArray:
    if column.null_count == len(column):
        return column
    if _all_match(column, INTEGER):
        return column.cast(pa.int64())
    if _all_match(column, "(?i)^(true|false)$"):
        return column.cast(pa.bool_())
    numbers = pc.replace_substring(column, "\N{MINUS SIGN}", "-")
    if decimal_commas:
        dotted = column.filter(pc.match_substring(column, "."))
        if len(dotted) and _all_match(dotted, GROUPED):
            return column
        numbers = pc.replace_substring(numbers, ",", ".")
    if _all_match(numbers, NUMBER) and not _all_match(numbers, r"^[-+]?\d{16,}$"):
        return numbers.cast(pa.float64())
    return pc.replace_substring_regex(column, f"^'{FORMULA}", r"\1")


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    # Most columns of another kind give themselves away at once.
    parts = (column[:100], column)
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)
