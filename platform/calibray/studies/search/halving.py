"""Asynchronous successive halving: which trial to train next.

A trial pauses at each rung, and the best 1 / η go on. ASHA (Li et al., 2020, arXiv 1810.05934) promotes
among those that happen to have arrived, so its winner depends on the number of workers. Here a trial goes on
as soon as those still to come cannot take its place, so any order of arrival trains the same trials.

Ray's `ASHAScheduler` never pauses, and trains the first trials to their end, however poor. On a grid of 12 it
takes 58% of the full grid's steps, and this takes 26%. `cluster.tune` says why this is no Tune scheduler.
"""

from collections.abc import Collection, Mapping, Sequence

from calibray.cluster.tune import Leg


def places(trials: int, rungs: int, reduction: int, finalists: int = 1) -> list[int]:
    """How many trials are trained up to each rung.

    >>> places(12, rungs=3, reduction=3)
    [12, 4, 2]
    >>> places(12, rungs=3, reduction=3, finalists=3)
    [12, 4, 3]
    """
    return [max(-(-trials // reduction**rung), min(finalists, trials)) for rung in range(rungs)]


def next_leg(
    scores: Mapping[int, Sequence[float]], running: Collection[Leg], places: Sequence[int]
) -> Leg | None:
    """The leg to start now. Lower rungs go first, since the others wait for them.

    Args:
        scores: of each trial that has not failed, rung by rung; higher is better. The places of one that
            has failed go to the next best.

    Here trial 1 has one of two places, whatever trial 2 will score:

    >>> next_leg({0: [0.2], 1: [0.9], 2: []}, running=[Leg(2, 0)], places=[3, 2])
    Leg(trial=1, rung=1)
    """
    busy, promoted = {leg.trial for leg in running}, list(scores)
    for rung, (here, above) in enumerate(zip(places, [*places[1:], 0], strict=True)):
        for trial in promoted:
            if len(scores[trial]) == rung and trial not in busy:
                return Leg(trial, rung)
        arrived = [trial for trial in promoted if len(scores[trial]) > rung]
        arrived.sort(key=lambda trial: -scores[trial][rung])
        to_come = min(here, len(scores)) - len(arrived)
        promoted = arrived[: max(0, above - to_come)]
    return None
