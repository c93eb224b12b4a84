"""A table's weights and groups. To pass over a column of weights would calibrate for the wrong population."""

import re
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calibray.errors import InputError
from calibray.inference.checks import refuse_rows
from calibray.storage.tables import required_column
from calibray.tables.columns import Reader

# Such as genWeight, mc_weights, evtwgt, pu_wt and w, but not weighted_mean.
WEIGHT = re.compile(r"weight(?!ed)|wgh?t|(?<![a-z])wts?(?![a-z])|^\W*w$", re.IGNORECASE)


class Weighting(TypedDict):
    """The keywords that `calibrate`, `precision` and `diagnose` share."""

    weights: np.ndarray | None
    groups: np.ndarray | None


def read_weighting(reader: Reader) -> Weighting:
    """Call it last: a column that nothing has read may be one of weights."""
    given = reader.given
    if given.weight is not None and given.no_weight:
        raise InputError("--weight contradicts --no-weight")
    if given.weight is None and not given.no_weight:
        for name in reader.unread():
            if WEIGHT.search(name) and not name.casefold().endswith("_covariance"):
                raise InputError(
                    f"column {name!r} may hold weights, which would be ignored: "
                    f"add --weight {name!r} to use them, or --no-weight"
                )
    return Weighting(
        weights=None if given.weight is None else reader.numbers(given.weight, "weight"),
        groups=None if given.group is None else _labels(reader.table, given.group),
    )


def _labels(table: pa.Table, name: str) -> np.ndarray:
    column = table[required_column(table, name)].combine_chunks()
    if pa.types.is_nested(column.type):
        raise InputError(f"column {name!r} holds {column.type}, but a group needs one label")
    is_missing = pc.is_null(column, nan_is_null=True).to_numpy(zero_copy_only=False)
    refuse_rows(is_missing, "the group is missing")
    return pc.dictionary_encode(getattr(column, "storage", column)).indices.to_numpy()
