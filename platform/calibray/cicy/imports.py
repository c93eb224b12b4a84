"""A published or private list of configurations, turned into a data set or a table of Hodge numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from calibray.cicy.geometry.graph import are_direct_products, dimensions
from calibray.cicy.hodge import HODGE_NAMES, labels
from calibray.cicy.padding import matrix_column
from calibray.cicy.reading.records import name_of
from calibray.cicy.sources import Configurations, read_configurations
from calibray.errors import naming
from calibray.storage.commits import committing
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside, refuse_overwriting, table_writer

ROWS_PER_GROUP = 65_536


def import_list(source: Place, out: Place) -> Location:
    """Write a list of one dimension as a data set, with its IDs, its labels and its order kept.

    Labels are copied and never computed. Those of direct products become null.
    """
    with committing(out, "data") as folder:
        found = read_configurations(source)
        with naming(Location.of(source)):
            table = _data_set(found)
        with (folder / "part-000.parquet").staged() as path:
            pq.write_table(table, path, ROWS_PER_GROUP, compression="zstd")
    return Location.of(out)


def write_hodge_numbers(source: Place, out: Place) -> pa.Table:
    """Write, and return, a file's matrices with their Hodge numbers and their other scalar fields.

    A field that has the name of a computed column is kept with `input_` before its name.
    """
    refuse_overwriting(source, out)
    with table_writer(out) as write:
        found = read_configurations(source)
        computed = labels(found.batch).add_column(0, "matrix", matrix_column(found.batch))
        table = beside(pa.table(found.fields), computed)
        for start in range(0, len(table), ROWS_PER_GROUP):
            write(table.slice(start, ROWS_PER_GROUP))
    return table


def _data_set(found: Configurations) -> pa.Table:
    d = dimensions(found.batch)
    if len(other := np.flatnonzero(d != d[0])):
        cause = (
            f"has dimension {d[other[0]]}, but the first matrix has {d[0]}; import one dimension at a time"
        )
        raise found.fault(other[0], cause)
    ours = {name_of(name, found.fields): name for name in ("id", *HODGE_NAMES[4], "euler")}
    fields = {ours.get(name, name): column for name, column in found.fields.items()}
    ids = {"id": fields.pop("id")} if "id" in fields else {}
    # The published three-folds say "no label" with zeros, and h11 is never really 0.
    unlabelled = are_direct_products(found.batch) | (found.label("h11") == 0)
    hodge = {}
    for name in HODGE_NAMES[4]:
        if fields.pop(name, None) is not None:
            values = found.label(name)
            unknown = unlabelled | np.isnan(values)
            if name in HODGE_NAMES[d[0]]:
                hodge[name] = pa.array(np.nan_to_num(values).astype(np.int64), mask=unknown)
            elif not unknown.all():
                raise found.fault(int(unknown.argmin()), f"has {name}, but is a three-fold")
    return pa.table(ids | {"matrix": matrix_column(found.batch)} | hodge | fields)
