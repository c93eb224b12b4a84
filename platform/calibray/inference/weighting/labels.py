"""Labels: a whole number for each row, which the rows of one group share."""

import numpy as np


def by_appearance(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 in the order of their first rows."""
    _, first, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]


def first_rows(labels: np.ndarray) -> np.ndarray:
    """The first row of each group, for labels that are numbered by appearance."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(labels), prepend=-1))


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Labels that rows share if a chain of these labels links them. All are numbered by appearance."""
    for alone, other in (first, second), (second, first):
        if not len(alone) or alone[-1] == len(alone) - 1:
            return other
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first), bool), (first, len(first) + second)), shape=[2 * len(first)] * 2)
    return by_appearance(csgraph.connected_components(links, directed=False)[1][first])


def point_labels(theta: np.ndarray) -> np.ndarray:
    """Numbers the distinct values of θ in ascending order."""
    order, labels = np.lexsort(theta.T[::-1]), np.zeros(len(theta), int)
    labels[order[1:]] = np.any(theta[order[1:]] != theta[order[:-1]], axis=1).cumsum()
    return labels


def hash_rows(array: np.ndarray) -> np.ndarray:
    """Equal for equal rows, and all but surely different for others (multilinear hashing)."""
    table = array.reshape(len(array), np.prod(array.shape[1:], dtype=int))
    # Adding zero gives −0 the bits of 0.
    words = (
        np.add(table, 0, dtype=float).view(np.uint64) if table.dtype.kind == "f" else table.astype(np.uint64)
    )
    multipliers = np.random.default_rng(0).integers(2**64, size=table.shape[1], dtype=np.uint64) | 1
    return (words ^ words >> 32) @ multipliers


def has_repeats(hashes: np.ndarray) -> bool:
    return not np.diff(np.sort(hashes)).all()
