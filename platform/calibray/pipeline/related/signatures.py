"""A few numbers by which an observation is recognised, where it could also recur by chance."""

import numpy as np
from numpy.typing import NDArray

from calibray.inference.weighting.copies import MOST_COLUMNS
from calibray.inference.weighting.labels import hash_rows
from calibray.storage.event_lists import EventLists, outline

SIGNATURE = "signature"


def signatures(observations: NDArray | EventLists) -> NDArray:
    """A short observation itself, which shows whether it is made of counts; of a long one, a part and a hash.

    >>> signatures(np.eye(3)).shape, len(np.unique(signatures(np.eye(100)), axis=0))
    ((3, 3), 100)
    """
    flat = outline(observations)
    if flat.shape[1] <= MOST_COLUMNS:
        return flat
    kept = np.linspace(0, flat.shape[1] - 1, MOST_COLUMNS - 1).astype(int)
    return np.column_stack([flat[:, kept], hash_rows(flat).astype(flat.dtype)])


def in_single_precision(values: NDArray | EventLists) -> NDArray[np.float32]:
    """Rows of different tables then match, although one of them has been through a text file."""
    with np.errstate(over="ignore"):
        if isinstance(values, EventLists):
            values = EventLists(values.values.astype(np.float32), values.counts, values.context).outline()
        return values.astype(np.float32)
