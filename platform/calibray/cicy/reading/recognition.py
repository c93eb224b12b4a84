"""Whether a source holds configurations, from a look at its start."""

import zipfile
from tokenize import TokenError
from typing import IO

from numpy.lib import format as npy

from calibray.cicy.reading import formats
from calibray.cicy.reading.records import own_name
from calibray.errors import InputError
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location, Place
from calibray.storage.packing import WORKBOOK_SUFFIXES, head, unpacked

# No other kind of data comes in these, so even a damaged one is ours to explain.
OUR_SUFFIXES = (".txt", ".json", ".jsonl", ".csv", ".tsv", ".m", ".zip", ".gz", *WORKBOOK_SUFFIXES)


def recognises(source: Place) -> bool:
    """Whether a source is a list of configurations, valid or not, and not calorimeter events.

    An array counts if it has three axes, or two axes of integers. A stack of events has four axes,
    or two of floats.
    """
    location = Location.of(source)
    if location.suffix in OUR_SUFFIXES and not location.is_folder():
        return True
    try:
        if not location.is_folder():
            with unpacked(location, formats.is_list) as (stream, _):
                start = head(stream)
                if formats.is_numpy(start):
                    return _archive_has_matrices(stream) if start[:2] == b"PK" else _holds_matrices(stream)
                if formats.text_reader(start):
                    return True
        return "matrix" in map(own_name, Dataset.open(location).schema.names)
    except (InputError, ValueError, TokenError):
        return False


def _archive_has_matrices(stream: IO[bytes]) -> bool:
    with zipfile.ZipFile(stream) as archive:
        names = archive.namelist()
        if len(names) == 1 and _holds_matrices(archive.open(names[0])):
            return True
    return any(own_name(name.removesuffix(".npy")) == "matrix" for name in names)


def _holds_matrices(stream: IO[bytes]) -> bool:
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return len(shape) == 3 or dtype.hasobject or (len(shape) == 2 and dtype.kind in "iu")
