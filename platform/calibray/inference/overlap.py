"""Notices when samples that must be independent, T, T′ and T″, share rows."""

import numpy as np

from calibray.errors import InputError
from calibray.inference.checks import check_paired
from calibray.inference.space import Space
from calibray.inference.weighting.copies import copy_labels
from calibray.inference.weighting.labels import first_rows

KEPT = 2048
# Data that are this discrete could share a twentieth of their rows with an independent sample.
DISCRETE = 0.03


def sketch_rows(theta: np.ndarray, data: np.ndarray, space: Space | None = None) -> np.ndarray:
    """The smallest hashes of some rows; none where rows repeat by chance, as counts on a grid do."""
    hashes = _hashes(theta, data)[first_rows(copy_labels(theta, data, space, DISCRETE))]
    smallest = np.sort(np.partition(hashes, min(KEPT, len(hashes) - 1))[:KEPT])
    distinct = np.unique(smallest)
    return distinct if len(distinct) > 0.99 * len(smallest) else distinct[:0]


def check_independent(sketch: np.ndarray, theta: np.ndarray, data: np.ndarray, use: str) -> None:
    """Refuse rows of which more than a twentieth were sketched, and so have had another `use`."""
    if not len(sketch) or not len(theta):
        return
    check_paired(theta, data)
    hashes = _hashes(theta, data)
    comparable = np.flatnonzero(hashes <= sketch[-1])
    shared = comparable[np.isin(hashes[comparable], sketch)]
    if len(shared) >= max(5, len(comparable) / 20):
        raise InputError(
            f"about {len(shared) / len(comparable):.0%} of the rows, such as row {shared[0] + 1}, "
            f"were already used to {use} the model: this step needs an independent sample"
        )


def _hashes(theta: np.ndarray, data: np.ndarray) -> np.ndarray:
    columns = data.reshape(len(data), -1).T
    hashes = np.zeros(len(theta), np.uint64)
    for column in [*theta.T, *columns[:: -(-len(columns) // 16)]]:
        # Single precision lets rows match after a trip through a text file. The mixing is SplitMix64's.
        with np.errstate(over="ignore"):
            hashes += column.astype(np.float32).view(np.uint32)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            hashes *= np.uint64(multiplier)
            hashes ^= hashes >> np.uint64(31)
    return hashes
