"""A search that needs no slopes, for a user's statistic with steps, kinks or infinite values.

It is differential evolution. Each member x of a tribe tries x + F (leader − x) + F (a − b), where the leader
is one of the best members, a is any member, and b is a former one (Zhang and Sanderson, "JADE", 2009).
"""

import numpy as np

from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.quadratic import DOWNHILL

GENERATIONS_EACH_PARAMETER = 30
# A tribe has found its limit when its members differ by this share of their first spread.
TOLERANCE = 1e-3


def evolve(
    landscape: Landscape,
    slices: Slices,
    owners: np.ndarray,
    aims: np.ndarray,
    starts: np.ndarray,
    spreads: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The best point of each tribe, and its margin. The first members have the covariance spread spreadᵀ.

    Outside the set the lower margin is better, and inside it the point that is farther along the aim.
    """
    size, boxes = starts.shape[1], slices.boxes[owners, None]
    # Every tribe has the same random numbers, so that no result depends on the other rows.
    rng, count = np.random.default_rng(0), 4 * size + 8
    scatter = np.vstack([np.zeros(size), rng.normal(size=(count - 1, size))])
    members = (starts[:, None] + scatter @ spreads.mT).clip(boxes[..., 0], boxes[..., 1])
    margins = landscape.margin(slices, np.repeat(owners, count), members.reshape(-1, size)).reshape(-1, count)
    directions = np.kron(np.eye(size), [[-1], [1]])[aims, :, None] * (aims != DOWNHILL)[:, None, None]
    tolerances, former = TOLERANCE * np.ptp(members @ directions, axis=(1, 2)), members.copy()
    active = np.arange(len(owners))
    for _ in range(GENERATIONS_EACH_PARAMETER * size):
        positions = (members[active] @ directions[active])[..., 0]
        order = np.lexsort((-positions, margins[active].clip(0)))
        members[active] = members[active[:, None], order]
        margins[active] = margins[active[:, None], order]
        better_half = np.take_along_axis(positions, order[:, : count // 2], axis=1)
        active = active[
            (margins[active, count // 2] > 0) | (np.ptp(better_half, axis=1) > tolerances[active])
        ]
        if not len(active):
            break
        own, (leaders, first, second) = (
            members[active],
            rng.integers([count // 4, count, count], size=(count, 3)).T,
        )
        moves = own[:, leaders] - own + own[:, first] - former[active[:, None], second]
        trials = (own + rng.uniform(0.4, 1, (count, 1)) * moves).clip(
            boxes[active, ..., 0], boxes[active, ..., 1]
        )
        rows, columns = np.nonzero(
            (margins[active] > 0) | (((trials - own) @ directions[active])[..., 0] > 0)
        )
        trials, rows = trials[rows, columns], active[rows]
        found = landscape.margin(slices, owners[rows], trials)
        wins = found <= margins[rows, columns].clip(0)
        places = rows[wins], columns[wins]
        former[places], members[places], margins[places] = members[places], trials[wins], found[wins]
    return members[:, 0], margins[:, 0]
