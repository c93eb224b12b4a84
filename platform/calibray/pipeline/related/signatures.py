"""A few numbers by which an observation is recognised, where it could also recur by chance."""

import numpy as np
from numpy.typing import NDArray

from calibray.inference.weighting.copies import MOST_COLUMNS
from calibray.inference.weighting.labels import hash_rows

SIGNATURE = "signature"


def signatures(observations: NDArray) -> NDArray:
    """A short observation itself, which shows whether it is made of counts; of a long one, a part and a hash.

    >>> signatures(np.eye(3)).shape, len(np.unique(signatures(np.eye(100)), axis=0))
    ((3, 3), 100)
    """
    flat = observations.reshape(len(observations), -1)
    if flat.shape[1] <= MOST_COLUMNS:
        return flat
    kept = np.linspace(0, flat.shape[1] - 1, MOST_COLUMNS - 1).astype(int)
    return np.column_stack([flat[:, kept], hash_rows(flat).astype(flat.dtype)])


def in_single_precision(values: NDArray) -> NDArray[np.float32]:
    """Rows of different tables then match, although one of them has been through a text file."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
