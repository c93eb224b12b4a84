"""Whether rows of several counts, such as digitised images, vary in too many ways to be equal by chance."""

import numpy as np

from calibray.inference.weighting.labels import hash_rows

# Equal rows are copies once they are this many times as common as their columns suggest.
BEYOND_CHANCE = 5


def are_too_varied(point: np.ndarray, data: np.ndarray, times: np.ndarray) -> bool:
    """For distinct rows, each of which occurs so many `times` at the θ numbered `point`.

    Columns part the rows at each θ, one after another, until the last that is needed parts m pairs. If its
    values tie with the chance q, it leaves about m q / (1 − q) pairs equal. If it follows the other columns,
    it leaves about as many as it puts one step apart.
    """
    tied, labels, everything = np.arange(len(point)), point, _pairs(point, times)
    for column in data.reshape(len(data), -1).T:
        parted = _parted(labels, column[tied])
        if (is_tied := np.bincount(parted)[parted] > 1).any():
            tied, labels = tied[is_tied], parted[is_tied]
            continue
        # What one column can tell apart alone is as discrete as that column.
        if (last := _pairs(labels, times[tied])) == everything:
            return False
        chance = _pairs(_parted(point, column), times) / everything
        adjacent = _adjacent(labels, np.unique(column, return_inverse=True)[1][tied], times[tied])
        return np.sum(times * (times - 1.0)) > BEYOND_CHANCE * max(last * chance / (1 - chance), adjacent)
    return False


def _parted(labels: np.ndarray, column: np.ndarray) -> np.ndarray:
    return np.unique(hash_rows(np.column_stack([labels, column])), return_inverse=True)[1]


def _pairs(labels: np.ndarray, times: np.ndarray) -> float:
    """Ordered pairs of different rows that share a label."""
    return np.sum(np.bincount(labels, times) ** 2) - np.sum(times**2.0)


def _adjacent(labels: np.ndarray, ranks: np.ndarray, times: np.ndarray) -> float:
    """Pairs of rows that share a label, and whose ranks follow each other."""
    order = np.lexsort((ranks, labels))
    is_pair = (np.diff(labels[order]) == 0) & (np.diff(ranks[order]) == 1)
    return np.sum(times[order[1:]] * times[order[:-1]], where=is_pair)
