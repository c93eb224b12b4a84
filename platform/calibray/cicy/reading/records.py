"""Matrices in JSON and NumPy files, and the names that their fields go by."""

import json
import re
from collections.abc import Iterable, Iterator
from tokenize import TokenError
from typing import IO, Any, TextIO

import numpy as np
from numpy.typing import NDArray

from calibray.cicy.reading.oxford import Record
from calibray.errors import InputError

# Our name for each field that we read, by its other spellings in lower case.
OWN_NAMES = {
    **dict.fromkeys(("matrix", "matrices", "conf", "configuration", "configurations"), "matrix"),
    **dict.fromkeys(("id", "num"), "id"),
    **dict.fromkeys(("euler", "eta"), "euler"),
    **{name: name for name in ("h11", "h21", "h31", "h22")},
}
NOT_SPACE = re.compile(r"\S")
LIST_OF_ENTRIES = re.compile(r'\[\s*(\{|"|\[\s*\[)')


def own_name(name: str) -> str:
    """Our name for a field that we read; any other name as it is."""
    return OWN_NAMES.get(name.strip().casefold(), name)


def name_of(ours: str, names: Iterable[str]) -> str | None:
    """The name among `names` that stands for one of our fields. Our own spelling goes first."""
    matches = [name for name in names if own_name(name) == ours]
    if ours in matches:
        return ours
    if len(matches) > 1:
        raise InputError(f"{matches[0]!r} and {matches[1]!r} could both be {ours!r}")
    return matches[0] if matches else None


def json_records(text: TextIO) -> Iterator[Record]:
    """Read matrices, or objects that have one: alone, one to a line, in a list, or in an object's list."""
    try:
        for entry in _json_entries(text.read()):
            yield entry if isinstance(entry, dict) else {"matrix": entry}
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: is not JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("its JSON is nested too deeply") from None


def _json_entries(text: str) -> Iterator[Any]:
    decode = json.JSONDecoder().raw_decode
    position = _skip_space(text, 0)
    if LIST_OF_ENTRIES.match(text, position):
        # One entry at a time: as Python lists, all the four-folds together take gigabytes.
        while text[position] != "]":
            entry, position = decode(text, _skip_space(text, position + 1))
            yield entry
            if not text.startswith((",", "]"), position := _skip_space(text, position)):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        position += 1
    while (position := _skip_space(text, position)) < len(text):
        value, position = decode(text, position)
        yield from _entries_in(value)


def _skip_space(text: str, position: int) -> int:
    found = NOT_SPACE.search(text, position)
    return found.start() if found else len(text)


def _entries_in(value: Any) -> Iterable[Any]:
    if not isinstance(value, dict):
        return [value] if value != [] else []
    if name := name_of("matrix", value):
        if not _is_list_of_entries(value[name]):
            return [value]
        columns = _as_long_as(value[name], value)
        return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    lists = [field for field in value.values() if _is_list_of_entries(field)]
    if len(lists) != 1:
        raise InputError(
            f"expected an object with a 'matrix' or one list of them; found keys {list(value)[:9]}"
        )
    return lists[0]


def _is_list_of_entries(value: Any) -> bool:
    match value:
        case [dict(), *_] | [[list(), *_], *_]:
            return True
    return False


def _as_long_as(matrices: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that have a value per matrix. A label or an ID of another length is a fault."""
    columns = {}
    for name, values in fields.items():
        is_sequence = isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim > 0)
        if is_sequence and len(values) == len(matrices):
            columns[name] = values
        elif is_sequence and own_name(name) in OWN_NAMES:
            raise InputError(f"{name!r} has {len(values)} values for {len(matrices)} matrices")
    return columns


def numpy_columns(stream: IO[bytes]) -> dict[str, NDArray[Any]]:
    """Read a .npy array of matrices, or a .npz archive of one and of arrays with a value per matrix."""
    try:
        loaded = np.load(stream, allow_pickle=False)
        arrays = {"matrix": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, MemoryError, TokenError) as error:
        if "allow_pickle" in str(error):
            cause = "holds pickled objects, which are unsafe to load; save one array, padded with zeros"
            raise InputError(cause) from None
        raise InputError(f"is not a readable NumPy file: {error}") from None
    name = next(iter(arrays)) if len(arrays) == 1 else name_of("matrix", arrays)
    if name is None:
        raise InputError(f"has no array named 'matrix'; its arrays are {', '.join(arrays)}")
    matrices = np.asarray(arrays.pop(name))
    if matrices.ndim == 2:
        matrices = matrices[None]
    if matrices.ndim != 3:
        raise InputError(f"holds an array of shape {matrices.shape}, not (matrices, rows, columns)")
    return {"matrix": matrices} | _as_long_as(matrices, arrays)
