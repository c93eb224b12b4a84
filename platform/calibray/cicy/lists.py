"""The two lists as labelled data sets."""

from collections.abc import Iterator
from itertools import chain

import pyarrow.parquet as pq
from filelock import FileLock
from platformdirs import user_cache_path
from pydantic import JsonValue

from calibray.cicy.enumeration.closure import connected_by_rows, direct_products
from calibray.cicy.hodge import HODGE_NAMES, labels
from calibray.cicy.kernels import Batch, chunks
from calibray.cicy.padding import matrix_column
from calibray.errors import InputError
from calibray.storage.commits import committing, is_committed, read_manifest
from calibray.storage.locations import Location, Place
from calibray.storage.threads import in_threads

# Raise this when the rows, their order or the canonical form change, so that caches are rebuilt.
LIST_VERSION = 1
ROWS_PER_FILE = 65_536


def write_list(dimension: int, out: Place) -> Location:
    """Enumerate and label the three- or four-folds into a folder of Parquet files, unless it has them.

    Matrices are in canonical form. The connected ones come first, by their number of rows, and the
    direct products last, without Hodge numbers.
    """
    if dimension not in HODGE_NAMES:
        raise InputError(f"the dimension must be 3 or 4, not {dimension}")
    folder = Location.of(out)
    recipe: JsonValue = {"list": "cicy", "dimension": dimension, "version": LIST_VERSION}
    if is_committed(folder, recipe):
        read_manifest(folder, "data")
        return folder
    with committing(folder, "data", recipe):

        def write(numbered: tuple[int, Batch]) -> None:
            number, batch = numbered
            table = labels(batch, all_listed=True).drop_columns("reason")
            with (folder / f"part-{number:03}.parquet").staged() as path:
                pq.write_table(table.add_column(0, "matrix", matrix_column(batch)), path, compression="zstd")

        list(in_threads(write, enumerate(_parts(dimension))))
    return folder


def cached_list(dimension: int) -> Location:
    """The list's folder in the user's cache. The first caller builds it, while any others wait."""
    folder = user_cache_path("calibray", ensure_exists=True) / f"cicy{dimension}-v{LIST_VERSION}"
    with FileLock(folder.with_suffix(".lock")):
        return write_list(dimension, folder)


def _parts(dimension: int) -> Iterator[Batch]:
    for batch in chain(connected_by_rows(dimension), [direct_products(dimension)]):
        yield from chunks(batch, ROWS_PER_FILE)
