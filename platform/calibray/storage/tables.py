"""The one reader and the one writer of users' tables, as CSV or Parquet. ROOT trees are read too."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from calibray.errors import InputError
from calibray.storage import root
from calibray.storage.cells import refuse_text, to_cells
from calibray.storage.datasets import PARQUET_SUFFIXES, Dataset, open_parquet
from calibray.storage.dialects import parse_delimited
from calibray.storage.headers import plain_name
from calibray.storage.locations import Location, Place
from calibray.storage.packing import check_growth, head, unpacked
from calibray.storage.threads import in_threads

ROWS_PER_THREAD = 20_000


def read_table(place: Place, expected: Iterable[str] = ()) -> pa.Table:
    """Read a CSV file in any common dialect, packed or not, a Parquet file or folder, or a ROOT tree.

    The `expected` columns help to tell a header from the comments around it.
    """
    place, tree = root.split_tree(place)
    location = Location.of(place)
    if location.is_folder():
        parts = [read_table(file) for file in Dataset.open(location).files]
        try:
            return pa.concat_tables(parts, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{location}: its files disagree about a column: {error}") from None
    with unpacked(location) as (stream, _):
        if head(stream).startswith(root.MAGIC) or location.suffix == ".root":
            return root.read_tree(stream, str(location), tree, expected)
        if not head(stream).startswith(b"PAR1") and location.suffix not in PARQUET_SUFFIXES:
            return parse_delimited(stream.read(), str(location), expected)
    with open_parquet(location) as parquet:
        check_growth(location, _unpacked_size(parquet.metadata))
        table = parquet.read()
        table.validate(full=True)
    return table


def _unpacked_size(footer: pq.FileMetaData) -> int:
    """At least this many bytes. A run of equal values takes next to none in the file, compressed or not."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks)


def find_column(table: pa.Table, name: str) -> str | None:
    """The table's own spelling of a column's name; None if it is absent.

    Letter case makes no difference, nor does a space for an underscore, or the `#` that `numpy.savetxt` puts
    before a header.
    """
    if name in table.column_names:
        return name
    matches = [found for found in table.column_names if plain_name(found) == plain_name(name)]
    if len(matches) > 1:
        raise InputError(f"columns {matches[0]!r} and {matches[1]!r} could both be {name!r}")
    return matches[0] if matches else None


def required_column(table: pa.Table, name: str) -> str:
    found = find_column(table, name)
    if found is None:
        raise InputError(f"has no column {name!r}; its columns are {', '.join(table.column_names)}")
    return found


def numeric_column(table: pa.Table, name: str) -> np.ndarray:
    """A column as floats, with NaN for an empty cell. Errors count rows from 1, below the header."""
    found = required_column(table, name)
    column = table[found]
    if pa.types.is_boolean(column.type) or pa.types.is_temporal(column.type):
        raise InputError(f"column {found!r} holds {column.type}, not numbers")
    if column.type in (pa.string(), pa.large_string()):
        refuse_text(column, found)
    try:
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        raise InputError(f"column {found!r} holds {column.type}, not numbers") from None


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
    """Yield a function that appends a table's rows to the file, which appears when the block ends."""
    location = Location.of(place)
    as_text = location.name.lower().endswith((".csv", ".csv.gz"))
    if not as_text and location.suffix not in PARQUET_SUFFIXES:
        raise InputError(f"{location}: the name must end in .csv or .parquet, or in .csv.gz")
    with location.staged() as path, ExitStack() as stack:
        append: Callable[[pa.Table], None] | None = None

        def write(table: pa.Table) -> None:
            nonlocal append
            if append is None:
                append = stack.enter_context((_csv if as_text else _parquet)(path, table.schema))
            append(table)

        yield write
        if append is None:
            raise InputError(f"{location}: there are no rows to write")


@contextmanager
def _csv(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Turning numbers into text is most of the work, so every core takes part."""

    def text(table: pa.Table) -> pa.Buffer:
        buffer = pa.BufferOutputStream()
        pyarrow.csv.write_csv(to_cells(table), buffer, pyarrow.csv.WriteOptions(include_header=False))
        return buffer.getvalue()

    def append(table: pa.Table) -> None:
        parts = (table.slice(start, ROWS_PER_THREAD) for start in range(0, len(table), ROWS_PER_THREAD))
        for lines in in_threads(text, parts):
            sink.write(lines)

    with pa.output_stream(path, "gzip" if path.suffix.lower() == ".gz" else None) as sink:
        header = pa.Table.from_arrays([pa.nulls(0)] * len(schema), schema.names)
        pyarrow.csv.write_csv(to_cells(header), sink)
        yield append


@contextmanager
def _parquet(path: Path, schema: pa.Schema) -> Iterator[Callable[[pa.Table], None]]:
    """Floats seldom repeat, and trying a dictionary for them takes as long as writing them."""
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(path, schema, use_dictionary=repeating) as writer:
        yield lambda table: writer.write_table(table.cast(schema))
