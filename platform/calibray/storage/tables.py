"""The one reader and the one writer of users' tables, as CSV or Parquet."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from calibray.errors import InputError
from calibray.storage.datasets import PARQUET_SUFFIXES, Dataset, open_parquet
from calibray.storage.dialects import DECIMAL_COMMA, FORMULA, GROUPED, NUMBER, parse_delimited
from calibray.storage.locations import Location, Place


def read_table(place: Place) -> pa.Table:
    """Read a CSV file in any common dialect, a Parquet file, or a folder of Parquet files."""
    location = Location.of(place)
    if location.is_folder():
        parts = [read_table(file) for file in Dataset.open(location).files]
        try:
            return pa.concat_tables(parts, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{location}: its files disagree about a column: {error}") from None
    with location.open() as stream:
        if stream.read(4) != b"PAR1" and location.suffix not in PARQUET_SUFFIXES:
            stream.seek(0)
            return parse_delimited(stream.read(), str(location))
    with open_parquet(location) as parquet:
        table = parquet.read()
        table.validate(full=True)
    if len(set(table.column_names)) < table.num_columns:
        raise InputError(f"{location}: two columns have the same name")
    return table


def find_column(table: pa.Table, name: str) -> str | None:
    """The table's own spelling of a column's name; None if it is absent.

    Letter case makes no difference, nor does the `#` that `numpy.savetxt` puts before a header.
    """
    if name in table.column_names:
        return name
    matches = [found for found in table.column_names if found.strip("# ").casefold() == name.casefold()]
    if len(matches) > 1:
        raise InputError(f"columns {matches[0]!r} and {matches[1]!r} could both be {name!r}")
    return matches[0] if matches else None


def numeric_column(table: pa.Table, name: str) -> np.ndarray:
    """A column as floats, with NaN for an empty cell. Errors count rows from 1, below the header."""
    found = find_column(table, name)
    if found is None:
        raise InputError(f"has no column {name!r}; its columns are {', '.join(table.column_names)}")
    column = table[found]
    if pa.types.is_boolean(column.type) or pa.types.is_temporal(column.type):
        raise InputError(f"column {found!r} holds {column.type}, not numbers")
    if column.type in (pa.string(), pa.large_string()):
        _refuse_text(column, found)
    try:
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        raise InputError(f"column {found!r} holds {column.type}, not numbers") from None


def _refuse_text(column: pa.ChunkedArray, name: str) -> None:
    is_number = pc.match_substring_regex(column, NUMBER)
    is_grouped = pc.match_substring_regex(column, GROUPED)
    is_word = pc.invert(pc.or_(is_number, pc.match_substring_regex(column, DECIMAL_COMMA)))
    ambiguous = "is ambiguous in this file: write numbers with one decimal mark and no thousands separator"
    faults = [(is_word, "is not a plain number"), (is_grouped, ambiguous), (pc.invert(is_number), ambiguous)]
    for wrong, cause in faults:
        if (row := pc.index(wrong, True).as_py()) >= 0:
            raise InputError(f"row {row + 1}, column {name!r}: {column[row].as_py()!r} {cause}")


def beside(table: pa.Table, results: pa.Table, without: Sequence[str] = ()) -> pa.Table:
    """The table's scalar columns, then the results. One that has a result's name becomes `input_NAME`.

    >>> beside(pa.table({"id": [7], "length": [3], "hits": [[1]]}), pa.table({"length": [0.5]})).column_names
    ['id', 'input_length', 'length']
    """
    dropped = {find_column(table, name) for name in without}
    reserved = {name.casefold() for name in results.column_names}
    columns = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if not pa.types.is_nested(field.type) and field.name not in dropped:
            name = field.name
            while name.casefold() in reserved or (name != field.name and name in table.column_names):
                name = f"input_{name}"
            columns[name] = column
    return pa.table(columns | dict(zip(results.column_names, results.columns, strict=True)))


def refuse_overwriting(source: Place, out: Place) -> None:
    """Refuse an output that would replace the input, or be read as part of it next time."""
    given, written = Location.of(source), Location.of(out)
    if written == given:
        raise InputError(f"{out}: is the input table, which would be lost; choose another name")
    if written.suffix in PARQUET_SUFFIXES and str(written).startswith(f"{given}/"):
        raise InputError(f"{out}: would become part of the input, {source}; choose another folder")


def write_table(table: pa.Table, place: Place) -> None:
    """Write a table as CSV or Parquet, by the file's extension. The file appears whole or not at all."""
    with table_writer(place) as write:
        write(table)


@contextmanager
def table_writer(place: Place) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends a table's rows to the file, which appears when the block ends.

    In a CSV file, lists are JSON text, and text that a spreadsheet would run as a formula gets a
    leading apostrophe, which `read_table` takes off again.
    """
    location = Location.of(place)
    if location.suffix not in (".csv", *PARQUET_SUFFIXES):
        raise InputError(f"{location}: the name must end in .csv or .parquet")
    as_text = location.suffix == ".csv"
    with location.staged() as path, ExitStack() as stack:
        writer = schema = None

        def write(table: pa.Table) -> None:
            nonlocal writer, schema
            table = _for_spreadsheets(table) if as_text else table
            if writer is None:
                schema = table.schema
                writer = stack.enter_context(
                    (pyarrow.csv.CSVWriter if as_text else _parquet_writer)(path, schema)
                )
            writer.write_table(table.cast(schema))

        yield write
        if writer is None:
            raise InputError(f"{location}: there are no rows to write")


def _parquet_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Floats seldom repeat, and trying a dictionary for them takes as long as writing them."""
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return pq.ParquetWriter(path, schema, use_dictionary=repeating)


def _for_spreadsheets(table: pa.Table) -> pa.Table:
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
