"""A table's nuisance parameters."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from calibray.errors import InputError
from calibray.inference.parameters import Parameter
from calibray.tables.columns import Reader, split_names


class NuisanceRows(TypedDict, total=False):
    """The keywords that `calibrate` and `diagnose_intervals` share."""

    nuisance: np.ndarray
    nuisance_bounds: Sequence[Parameter]


def nuisance_names(reader: Reader) -> list[str]:
    option = reader.given.nuisance
    return [] if option is None else split_names(reader.table, option)


def read_columns(reader: Reader, names: Sequence[str]) -> np.ndarray:
    """Shaped `(n, k)`."""
    columns = [reader.numbers(reader.as_given(name), "nuisance") for name in names]
    return np.array(columns).reshape(len(names), len(reader.table)).T


def read_nuisance(reader: Reader, parameters: Sequence[Parameter]) -> NuisanceRows:
    """A model's nuisance parameters, from the columns with their names or those of --nuisance."""
    own = [each.name for each in parameters]
    names = nuisance_names(reader) or own
    if len(names) != len(own):
        has = f"has {', '.join(own)}" if own else "has none: give --nuisance to calibrate too"
        raise InputError(f"--nuisance names {len(names)} column(s), but the model {has}")
    if sorted(map(str.casefold, names)) == sorted(map(str.casefold, own)):
        names = own
    return NuisanceRows(nuisance=read_columns(reader, names), nuisance_bounds=parameters) if own else {}
