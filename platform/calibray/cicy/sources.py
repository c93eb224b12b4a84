"""The one reader of files of configurations, whatever their format."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.cicy.kernels import Batch
from calibray.cicy.reading import formats
from calibray.cicy.reading.nesting import MatrixError
from calibray.cicy.reading.oxford import Record
from calibray.cicy.reading.records import OWN_NAMES, json_records, name_of, numpy_columns
from calibray.cicy.reading.validation import valid_batch
from calibray.errors import InputError, naming
from calibray.storage.locations import Location, Place
from calibray.storage.packing import head, unpacked
from calibray.storage.tables import numeric_column, read_table

MAX_FIELDS = 200


@dataclass(frozen=True)
class Configurations:
    """The valid matrices of a file, in its order, with the other fields of each.

    Attributes:
        fields: columns by the names that they have in the file.
        unit: what the file's format calls the place of one matrix, for messages.
    """

    batch: Batch
    fields: dict[str, pa.ChunkedArray]
    unit: str

    def fault(self, index: int, cause: str) -> InputError:
        """An error that names one matrix."""
        return _fault(self.unit, self.fields, index, cause)

    def label(self, name: str) -> NDArray[np.float64]:
        """A Hodge number as the file gives it, with NaN where it gives none."""
        if (given := name_of(name, self.fields)) is None:
            return np.full(len(self.batch), np.nan)
        values = numeric_column(pa.table({given: self.fields[given]}), given)
        valid = np.isnan(values) | ((values == np.round(values)) & (values >= 0) & (values < 2**31))
        if not valid.all():
            index = int(valid.argmin())
            raise self.fault(index, f"{given} is not a non-negative integer: {values[index]:g}")
        return values


def read_configurations(source: Place) -> Configurations:
    """Read an Oxford list, JSON or NumPy, zipped or not, or a CSV or Parquet table with a `matrix`."""
    location = Location.of(source)
    with naming(location):
        if not location.is_folder():
            with unpacked(location, formats.is_list) as (stream, size):
                start = head(stream)
                if formats.is_numpy(start):
                    arrays = numpy_columns(stream)
                    matrices = arrays.pop("matrix")
                    return _validated(matrices, {name: a.tolist() for name, a in arrays.items()}, "entry")
                if reader := json_records if location.suffix == ".json" else formats.text_reader(start):
                    fields: dict[str, list[Any]] = {}
                    return _validated(
                        _matrices(formats.text_records(stream, size, reader), fields), fields, "entry"
                    )
        table = read_table(location, OWN_NAMES)
        if (name := name_of("matrix", table.column_names)) is None:
            found = ", ".join(table.column_names)[:200]
            raise InputError(f"is not an Oxford list, JSON or NumPy, and has no column 'matrix' in: {found}")
        others = {other: table[other] for other in table.column_names if other != name}
        return _validated(table[name], others, "row")


def _matrices(records: Iterator[Record], fields: dict[str, list[Any]]) -> Iterator[Any]:
    """Yield each record's matrix, and file its other values under their names in `fields`."""
    for index, record in enumerate(records):
        name = "matrix" if "matrix" in record else name_of("matrix", record)
        matrix = record.pop(name) if name else None
        for other in record:
            if other not in fields:
                fields[other] = [None] * index
        if len(fields) > MAX_FIELDS:
            raise InputError(f"entry {index + 1}: the entries have over {MAX_FIELDS} different fields")
        for other, values in fields.items():
            values.append(record.get(other))
        yield matrix


def _validated(matrices: Any, fields: dict[str, Any], unit: str) -> Configurations:
    try:
        batch = valid_batch(matrices)
    except MatrixError as error:
        raise _fault(unit, fields, error.index, error.cause) from None
    try:
        columns = {name.encode().decode(): _column(values) for name, values in fields.items()}
    except UnicodeEncodeError as error:
        raise InputError(f"the text {error.object[:40]!r} is not valid Unicode") from None
    return Configurations(batch, columns, unit)


def _column(values: Any) -> pa.ChunkedArray:
    if isinstance(values, pa.ChunkedArray):
        return values
    with suppress(pa.ArrowException, OverflowError):
        if "struct" not in str((column := pa.array(values)).type):
            return pa.chunked_array([column])
    # Objects, mixed types and integers past 64 bits are kept as text.
    cells = [v if v is None or isinstance(v, str) else json.dumps(v, default=str) for v in values]
    return pa.chunked_array([pa.array(cells, pa.string())])


def _fault(unit: str, fields: dict[str, Any], index: int, cause: str) -> InputError:
    place = f"{unit} {index + 1}"
    if name := name_of("id", fields):
        known_as = str(fields[name][index])
        if known_as not in ("None", str(index + 1)):
            place += f" ({name} {known_as[:40]})"
    return InputError(f"{place}: {cause}")
