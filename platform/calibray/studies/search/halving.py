"""Asynchronous successive halving (ASHA): which trial to train next.

A trial pauses at each rung, and is promoted once it is among the best 1 / η of those that have reached that
rung (Li et al., 2020, arXiv 1810.05934). Ray's `ASHAScheduler` decides as a trial arrives and never pauses,
so it trains the first trials to their end, however poor. On a grid of 12 it takes 58% of the full grid's
steps, and this takes 26%. `cluster.tune` says why this is no Tune scheduler.
"""

import math
from collections.abc import Collection, Mapping, Sequence

from calibray.cluster.tune import Leg


def next_leg(
    scores: Mapping[int, Sequence[float]], running: Collection[Leg], rungs: int, reduction: int, seats: int
) -> Leg | None:
    """The leg to start now. Lower rungs go first, so that each choice is made among as many as possible.

    Args:
        scores: of each trial that has not failed, rung by rung; higher is better.
        seats: how many legs can run at once. A seat is given to a promotion from a rung that still awaits
            trials only if it would else stay empty.

    >>> next_leg({0: [0.2], 1: [0.9], 2: [0.5]}, running=[], rungs=3, reduction=3, seats=1)
    Leg(trial=1, rung=1)
    """
    busy = {leg.trial for leg in running}
    deserving, is_closed = list(scores), True
    for rung in range(rungs):
        due = [trial for trial in deserving if len(scores[trial]) == rung and trial not in busy]
        if due and (is_closed or len(running) < seats):
            return Leg(due[0], rung)
        is_closed = is_closed and all(leg.rung != rung for leg in running)
        arrived = [trial for trial in scores if len(scores[trial]) > rung]
        arrived.sort(key=lambda trial: -scores[trial][rung])
        deserving = arrived[: (math.ceil if is_closed else math.floor)(len(arrived) / reduction)]
    return None
