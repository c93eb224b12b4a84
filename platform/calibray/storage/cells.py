"""Between typed columns and the text in a table's cells."""

import json
import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from calibray.errors import InputError
from calibray.storage.threads import in_threads

NUMBER = r"(?i)^[-+]?((\d+|\d*\.\d+|\d+\.)(e[-+]?\d+)?|nan|inf|infinity)$"
# Whole numbers with a leading zero, or with more digits than the type holds, are identifiers and stay text.
INTEGER = r"^(0|-?[1-9]\d{0,17})$"
FLOAT = r"(?i)^[-+]?((0|[1-9]\d{0,14}|\d*\.\d+|\d+\.)(e[-+]?\d+)?|nan|inf|infinity)$"
DECIMAL_COMMA = r"(?i)^[-+]?\d+,\d+(e[-+]?\d+)?$"
# 1,234 and 1.234 each mean two things, depending on who saved the file.
GROUPED = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
FORMULA = r"('*[=+\-@\t\r])"


def from_cells(cells: pa.Table, separator: str) -> pa.Table:
    """A table of text with its numbers and booleans typed, and without the guards of `to_cells`."""
    commas = _has_decimal_commas(cells.columns, separator)
    names = [re.sub(f"^'{FORMULA}", r"\1", name) for name in cells.column_names]
    return pa.Table.from_arrays([*in_threads(partial(_typed, decimal_commas=commas), cells.columns)], names)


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
    if not decimal_commas and _all_match(column, FLOAT):
        return column.cast(pa.float64())
    if _all_match(column, "(?i)^(true|false)$"):
        return column.cast(pa.bool_())
    numbers = pc.replace_substring(column, "\N{MINUS SIGN}", "-")
    if decimal_commas:
        dotted = column.filter(pc.match_substring(column, "."))
        if len(dotted) and _all_match(dotted, GROUPED):
            return column
        numbers = pc.replace_substring(numbers, ",", ".")
    if _all_match(numbers, FLOAT):
        return numbers.cast(pa.float64())
    return pc.replace_substring_regex(column, f"^'{FORMULA}", r"\1")


def _all_match(column: pa.ChunkedArray, pattern: str) -> bool:
    # Most columns of another kind give themselves away at once.
    parts = (column[:100], column)
    return all(pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in parts)


def refuse_text(column: pa.ChunkedArray, name: str) -> None:
    """Name the cell that keeps a column of text from being one of numbers, if there is one."""
    is_number = pc.match_substring_regex(column, NUMBER)
    is_grouped = pc.match_substring_regex(column, GROUPED)
    is_word = pc.invert(pc.or_(is_number, pc.match_substring_regex(column, DECIMAL_COMMA)))
    ambiguous = "is ambiguous in this file: write numbers with one decimal mark and no thousands separator"
    faults = [(is_word, "is not a plain number"), (is_grouped, ambiguous), (pc.invert(is_number), ambiguous)]
    for wrong, cause in faults:
        if (row := pc.index(wrong, True).as_py()) >= 0:
            raise InputError(f"row {row + 1}, column {name!r}: {column[row].as_py()!r} {cause}")


def to_cells(table: pa.Table) -> pa.Table:
    """What a CSV file can hold. Lists are JSON, and a formula gets a leading apostrophe, so it stays text."""
    names = [re.sub(f"^{FORMULA}", r"'\1", name) for name in table.column_names]
    return pa.Table.from_arrays([_as_cells(column.combine_chunks()) for column in table.columns], names)


def _as_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column.type, pa.UuidType):
        return pa.array([cell and str(cell) for cell in column.to_pylist()], pa.string())
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.storage
    if pa.types.is_nested(column.type):
        return _as_json(column)
    if column.type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(
        column.type
    ):
        return pa.array([cell and cell.hex() for cell in column.to_pylist()], pa.string())
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.replace_substring_regex(column.cast(pa.large_string()), f"^{FORMULA}", r"'\1")
    return column


def _as_json(column: pa.Array) -> pa.Array:
    """Arrow joins lists of numbers, which is fast; anything else goes through `json`."""
    if pa.types.is_fixed_size_list(column.type):
        column = column.cast(pa.list_(column.type.value_type))
    if pa.types.is_list(column.type) and not column.values.null_count:
        joined = pc.binary_join(pa.ListArray.from_arrays(column.offsets, _as_json(column.values)), ", ")
        return pc.if_else(pc.is_valid(column), pc.binary_join_element_wise("[", joined, "]", ""), None)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.string())
    cells = [None if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist()]
    return pa.array(cells, pa.string())
