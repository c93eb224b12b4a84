"""Which rows may be related, and so belong on one side of every split."""

import numpy as np
from numpy.typing import ArrayLike

from calibray.inference import checks
from calibray.inference.grids import is_regular
from calibray.inference.space import Space
from calibray.inference.weighting.copies import SMALL_SET, copy_labels, is_listed
from calibray.inference.weighting.labels import (
    by_appearance,
    first_rows,
    has_repeats,
    hash_rows,
    joined,
    point_labels,
)

# Rows that share θ are suspect only if this many values of θ have several.
MANY_SETS = 100


def group_labels(
    theta: ArrayLike, data: ArrayLike, groups: ArrayLike | None = None, space: Space | None = None
) -> np.ndarray:
    """A number for each row, which related rows share, counted from 0 by first appearance.

    It joins the given groups, exact copies, and the small sets of rows that share θ if there are many.
    Heaps of toys at one θ stay single rows, and so do counts that recur by chance.

    Args:
        data: numbers with a row for each θ, or an integer hash of each row.
        space: if it is given and has only listed values, sharing θ relates no rows.

    >>> group_labels([0.3, 0.8, 0.3, 0.5, 0.1], [1.5, 2.5, 1.5, 0.5, 0.2], groups=["a", "b", "c", "c", "d"])
    array([0, 1, 0, 0, 2])
    """
    points, rows = checks.as_rows(theta, "theta"), np.asarray(data)
    checks.check_paired(points, rows)
    copies = copy_labels(points, rows, space)
    sets = small_sets(points[first_rows(copies)], space)[copies]
    return joined(sets, checks.as_groups(groups, len(points)))


def small_sets(theta: np.ndarray, space: Space | None) -> np.ndarray:
    """Labels that join the rows at one θ, where many values of θ have a few rows each."""
    single = np.arange(len(theta))
    if is_listed(space) or not has_repeats(hash_rows(theta)):
        return single
    point = point_labels(theta)
    sizes = np.bincount(point)
    # Off a grid, a set of any size is small beside a hundred like it.
    is_grid = all(len(values) < MANY_SETS or is_regular(values) for values in map(np.unique, theta.T))
    largest = SMALL_SET if is_grid else max(SMALL_SET, 2 * np.sort(sizes)[-MANY_SETS])
    is_set = (sizes > 1) & (sizes <= largest)
    return by_appearance(np.where(is_set[point], -1 - point, single)) if is_set.sum() >= MANY_SETS else single
