"""Sets for one parameter, read back from the `pieces` that `intervals` and `predict` write."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calibray.errors import InputError
from calibray.inference.checks import refuse_rows
from calibray.inference.sets.results import Intervals
from calibray.inference.space import Space
from calibray.storage.arrays import list_column
from calibray.storage.tables import required_column


def read_pieces(table: pa.Table) -> np.ndarray:
    """The ends of each row's pieces, shaped `(n, most pieces, 2)` and padded with NaN. Null is empty.

    >>> read_pieces(pa.table({"pieces": ["[[0, 1], [3, 4]]", "[]"]})).tolist()
    [[[0.0, 1.0], [3.0, 4.0]], [[nan, nan], [nan, nan]]]
    """
    name = required_column(table, "pieces")
    try:
        sets = list_column(table, name).cast(pa.list_(pa.list_(pa.float64(), 2)))
    except pa.ArrowException:
        raise InputError(f"column {name!r} must hold lists of [low, high]") from None
    counts = pc.list_value_length(sets).fill_null(0).to_numpy()
    is_piece = np.arange(max(counts.max(), 1)) < counts[:, None]
    pieces = np.full((*is_piece.shape, 2), np.nan)
    if sets.flatten().null_count:
        raise InputError(f"column {name!r} must hold lists of [low, high]")
    pieces[is_piece] = sets.flatten().flatten().to_numpy(zero_copy_only=False).reshape(-1, 2)
    refuse_rows(is_piece & ~(pieces[..., 0] <= pieces[..., 1]), "a piece must be [low, high]")
    refuse_rows(pieces[:, 1:, 0] <= pieces[:, :-1, 1], "the pieces must ascend, and not overlap")
    return pieces


def as_intervals(space: Space, pieces: np.ndarray) -> Intervals:
    """The sets of `read_pieces`, as far as they lie within the bounds."""
    low, high = space.bounds[0]
    is_inside = (pieces[..., 0] <= high) & (pieces[..., 1] >= low)
    return Intervals.of(pieces[is_inside].clip(low, high), is_inside.nonzero()[0], len(pieces), space)
