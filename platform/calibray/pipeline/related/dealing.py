"""Dealing out a user's rows: copies become one row with their summed weight, and families stay whole."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.inference.weighting.effective import FEWEST_GROUPS
from calibray.inference.weighting.labels import by_appearance, first_rows
from calibray.pipeline.related.survey import RowLabels
from calibray.pipeline.splits import FEWEST_ROWS, LEFT_OUT, Deal, Role
from calibray.training.weighting import FAMILY, GROUP, WEIGHT

Sizes = Callable[[int], Mapping[Role, int]]
"""How many of so many rows each role is to get."""


def deal_families(found: RowLabels, sizes: Sizes, seed: int, source: str) -> Deal:
    """Rows that are all unrelated are dealt as `Deal.at_random` deals them."""
    rows = len(found.copies)
    summed = np.bincount(found.copies, found.weights)
    if not summed.max() > 0:
        raise InputError(f"{source}: no row has a positive weight")
    kept, weights = first_rows(found.copies)[summed != 0], np.zeros(rows)
    weights[kept] = summed[summed != 0] / summed[summed > 0].mean()
    try:
        wanted = sizes(len(kept))
    except InputError as error:
        raise InputError(f"{error}; its other {rows - len(kept):,} rows are copies, or weigh 0") from None
    families = by_appearance(found.families[kept])
    roles, columns = np.full(rows, LEFT_OUT, np.uint8), dict[str, NDArray]()
    if families[-1] == len(kept) - 1:
        roles[kept] = Deal.at_random(wanted, seed).roles
    else:
        roles[kept], columns[FAMILY] = _roles_of_families(families, wanted, seed), found.families
    if np.ptp(weights[kept]):
        columns[WEIGHT] = weights
    if found.groups is not None:
        columns[GROUP] = found.groups
    for role in wanted:
        _check_share(role, found.families[roles == role], weights[roles == role], source)
    return Deal(roles, columns)


def _roles_of_families(families: NDArray, sizes: Mapping[Role, int], seed: int) -> NDArray[np.uint8]:
    """Families line up at random, and each goes to the role in whose stretch of rows its middle lies."""
    order = np.random.default_rng([seed, len(families)]).permutation(families.max() + 1)
    members = np.bincount(families)[order]
    stretch = np.cumsum(list(sizes.values())).searchsorted(members.cumsum() - members / 2)
    return np.array(list(sizes), np.uint8)[stretch][np.argsort(order)][families]


def _check_share(role: Role, families: NDArray, weights: NDArray, source: str) -> None:
    count, fewest = len(np.unique(families[weights > 0])), min(FEWEST_ROWS[role], FEWEST_GROUPS)
    if count < fewest:
        raise InputError(
            f"{source}: too few groups: {role} gets {count} with a positive weight, but needs at least "
            f"{fewest}, and does better with thousands"
        )
    if weights.sum() <= 0:
        raise InputError(f"{source}: negative weights cancel the others in the {role} rows")
