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

# Such as genWeight, mc_weights, evtwgt, pu_wt, evt_w and w, but not weighted_mean or W_mass.
WEIGHT = re.compile(
    r"weight(?!ed)|wgh?t|(?<![a-z])wts?(?![a-z])|^\W*w$|_sw$|^(evt|event|gen|mc)_?w$|^w_?(evt|event|gen|mc)$",
    re.IGNORECASE,
)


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
            if is_named_like_weight(name):
                raise InputError(
                    f"column {name!r} may hold weights, which would be ignored: "
                    f"add --weight {name!r} to use them, or --no-weight"
                )
    return Weighting(
        weights=None if given.weight is None else reader.numbers(given.weight, "weight"),
        groups=None if given.group is None else _labels(reader.table, given.group),
    )


def is_named_like_weight(column: str) -> bool:
    return bool(WEIGHT.search(column)) and not column.casefold().endswith("_covariance")


def label_column(table: pa.Table, name: str) -> tuple[pa.Array, np.ndarray]:
    """A column of labels, and whether each is missing."""
    column = table[required_column(table, name)].combine_chunks()
    if pa.types.is_nested(column.type):
        raise InputError(f"column {name!r} holds {column.type}, but a group needs one label")
    is_missing = pc.is_null(column, nan_is_null=True).to_numpy(zero_copy_only=False)
    return getattr(column, "storage", column), is_missing


def _labels(table: pa.Table, name: str) -> np.ndarray:
    column, is_missing = label_column(table, name)
    refuse_rows(is_missing, "the group is missing")
    return pc.dictionary_encode(column).indices.to_numpy()
