"""Scans along lines that lead away from a limit, for the horns that ripples of C make."""

import numpy as np

from calibray.inference.sets.search.limits import Limits

# A place is worth a walk if its margin is below this share of the depth.
HOPE = 0.1
# The places on a line. Where C is wild, the guide at its deepest is large, and so the lines are long.
PLACES, WILD_PLACES = 6, 24


def try_lines(limits: Limits, sources: np.ndarray, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk from each dip of the margin on the lines. Returns the limits that have moved.

    A line ends where its guide, at its deepest, reaches farthest along one parameter without falling behind
    the limit. The other parameters stay on the bounds that they are on.
    """
    guides, landscape, before = limits.guides, limits.landscape, limits.farthest.copy()
    sources, aims, boxes = limits.beyond(sources, aims)
    owners = guides.owners[sources]
    feet = limits.points[owners, aims]
    is_apart = (guides.rise(sources, feet) > guides.deepest[sources]) | np.isinf(before[owners, aims])
    feet[is_apart] = guides[sources[is_apart]].nearest(boxes[is_apart])[0]
    depths = limits.margins_and_depths(sources, feet)[1]
    is_held = (feet[..., None] == limits.slices.boxes[owners]).any(axis=2, keepdims=True)
    faces, starts = np.where(is_held, feet[..., None], boxes), []
    # The places crowd near the limit, where a smaller ripple is enough to pass it.
    shares = np.linspace(0, 1, 1 + (WILD_PLACES if landscape.survey.is_wild else PLACES))[1:, None] ** 1.3
    for direction in range(before.shape[1]):
        axis = direction >> 1
        rows = np.flatnonzero(feet[:, axis] != boxes[:, axis, direction & 1])
        within, own, foot = faces.take(rows, axis=0), sources[rows], feet.take(rows, axis=0)
        within[:, axis] = boxes[rows, axis]
        tops = guides.farthest(own, guides.deepest[own], within, np.full(len(rows), direction))[0]
        points = foot + shares[..., None] * (tops - foot)
        points[-1] = tops
        theta = landscape.to_theta(points).reshape(-1, feet.shape[1])
        heights = landscape.height(limits.slices, np.tile(owners[rows], len(shares)), theta)
        ceilings = landscape.ceiling(theta).reshape(len(shares), -1) / depths[rows]
        margins = heights.reshape(len(shares), -1) / depths[rows] - ceilings
        np.maximum.at(limits.ripples, owners[rows], _prominence(ceilings))
        is_dip = np.diff(margins, axis=0, prepend=0) < 0
        is_dip[:-1] &= ~is_dip[1:]
        places, lines = np.nonzero(is_dip & (margins < HOPE))
        starts.append((own[lines], aims[rows[lines]], points[places, lines]))
    own, directions, points = map(np.concatenate, zip(*starts, strict=True))
    limits.walk_from(own, directions, points, is_cautious=True)
    return limits.moved_since(before, sources, aims)


def _prominence(profiles: np.ndarray) -> np.ndarray:
    """How far each column rises above the higher of its two ends.

    >>> _prominence(np.array([[1, 1], [5, 2], [2, 3]])).tolist()
    [3, 0]
    """
    return profiles.max(axis=0) - np.maximum(profiles[0], profiles[-1])
