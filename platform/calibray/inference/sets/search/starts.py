"""Where the walks to a set's limits start.

A walk finds only the nearest horn of a set. C climbs at the faces of the space, and can peak anywhere, so
walks also start on each face, edge and corner, and at each point of the survey, that may do better.
"""

from dataclasses import dataclass

import numpy as np

from calibray.inference.sets.search.guides import Guides
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.limits import Limits
from calibray.inference.sets.search.quadratic import DOWNHILL, along, kernel
from calibray.inference.sets.search.records import Records, best_of_each

# Faces kept for each limit while parameters go to their bounds in turn, faces then walked from, and passes.
BEAM, FACE_STARTS, PASSES = 2, 3, 4
# A face is worth a walk if its margin at the limit is below this share of the depth.
HOPE = 0.1
# Where C is wild: the places tried between a limit and the farthest that it could be.
RUNGS = 16
# Where C is wild it curves more than the guide, and a step of the guide's length would leave a small piece.
CAUTION = 20.0


@dataclass
class Probes(Records):
    """Boxes beyond a limit, each with its guide's lowest point, and the margin and depth there."""

    sources: np.ndarray
    aims: np.ndarray
    boxes: np.ndarray
    points: np.ndarray
    margins: np.ndarray
    depths: np.ndarray


def find_limits(landscape: Landscape, slices: Slices, guides: Guides) -> Limits:
    limits, count = Limits(landscape, slices, guides), 2 * len(landscape.space)
    boxes = slices.boxes.take(guides.owners, axis=0)
    nearest, rises = guides.nearest(boxes)
    margins = landscape.margin(slices, guides.owners, nearest)
    limits.hold(np.flatnonzero(margins <= 0), nearest[margins <= 0])
    sources, aims = np.divmod(np.arange(len(guides) * count), count)
    depths = (rises - margins)[sources]
    limits.walk_from(sources, aims, guides.farthest(sources, depths, boxes.take(sources, axis=0), aims)[0])
    if not landscape.is_built_in:
        limits.stretch_guides()
    if landscape.survey.is_wild:
        _try_rungs(limits, sources, aims)
    for _ in range(PASSES):
        sources, aims = _try_faces(limits, sources, aims)
        if not len(sources):
            break
    ellipsoids = guides.centres, guides.curvatures, guides.peaks, guides.deviations, boxes
    for number, (theta, ceilings) in enumerate(landscape.survey.samples if landscape.is_built_in else []):
        # Where C is wild, a point well short of the limit may still lie on another horn.
        goals = limits.farthest[guides.owners] - number % 2 * np.repeat(guides.deviations, 2, axis=1)
        chosen = _hopeful_points(*ellipsoids, goals, theta.T.copy(), ceilings)
        sources, aims = np.nonzero(chosen >= 0)
        limits.walk_from(sources, aims, theta[chosen[sources, aims]], CAUTION if number else 1.0)
    limits.settle()
    return limits


def _beyond(limits: Limits, sources: np.ndarray, aims: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The part of each guide's box that is at least so far along the aim."""
    boxes, rows = limits.slices.boxes.take(limits.guides.owners[sources], axis=0), np.arange(len(aims))
    ends = (positions * (2 * (aims & 1) - 1)).clip(*boxes[rows, aims >> 1].T)
    boxes[rows, aims >> 1, 1 - (aims & 1)] = ends
    return boxes


def _probe(limits: Limits, sources: np.ndarray, aims: np.ndarray, boxes: np.ndarray) -> Probes:
    """Those of the boxes that the set may reach."""
    guides = limits.guides
    points, rises, _ = guides.farthest(sources, np.zeros(len(aims)), boxes, np.full(len(aims), DOWNHILL))
    near = np.flatnonzero(rises <= guides.deepest[sources])
    sources, points = sources[near], points.take(near, axis=0)
    return Probes(
        sources, aims[near], boxes.take(near, axis=0), points, *limits.margins_and_depths(sources, points)
    )


def _try_rungs(limits: Limits, sources: np.ndarray, aims: np.ndarray) -> None:
    """Walk from each dip of the margin along the ridge that leads outwards from a limit."""
    guides, owners = limits.guides, limits.guides.owners[sources]
    tops = along(
        guides.farthest(sources, guides.deepest[sources], limits.slices.boxes[owners], aims)[0], aims
    )
    feet = np.maximum(limits.farthest[owners, aims], along(guides.centres[sources], aims))
    rungs = np.linspace(feet, tops, RUNGS, axis=1)[feet < tops].ravel()
    sources, aims = np.repeat(sources[feet < tops], RUNGS), np.repeat(aims[feet < tops], RUNGS)
    probes = _probe(limits, sources, aims, _beyond(limits, sources, aims, rungs))
    is_last = (np.diff(probes.aims, append=-1) != 0) | (np.diff(probes.sources, append=-1) != 0)
    ratios = probes.margins / probes.depths
    is_dip = (
        (ratios < np.roll(ratios, 1)) & ~np.roll(is_last, 1) & (is_last | (ratios <= np.roll(ratios, -1)))
    )
    probes = probes[is_dip & (ratios < 1)]
    limits.walk_from(probes.sources, probes.aims, probes.points, CAUTION)


def _try_faces(limits: Limits, sources: np.ndarray, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk from the faces where the margin just beyond a limit is lowest. Returns the limits to try again.

    This is a beam search, in which each parameter in turn, from the aim's own, stays free or goes to a bound.
    """
    guides, size = limits.guides, len(limits.landscape.space)
    before = limits.farthest.copy()
    boxes = _beyond(limits, sources, aims, before[guides.owners[sources], aims])
    is_open = along(boxes[..., 0], aims) != along(boxes[..., 1], aims)
    whole = Probes(sources, aims, boxes, boxes[..., 0], *np.full((2, len(aims)), np.inf))[is_open]
    faces = whole[np.arange(0)]
    for turn in range(size):
        faces = faces.joined(_on_bounds(limits, whole, turn), _on_bounds(limits, faces, turn))
        if turn > 2:
            # C may rise faster than in proportion to the number of parameters on bounds. So a face competes
            # only with those that hold as many, and that hold the aim's own or leave it free as it does.
            is_held = faces.boxes[..., 0] == faces.boxes[..., 1]
            kinds = 2 * is_held.sum(axis=1) + is_held[np.arange(len(faces)), faces.aims >> 1]
            faces = faces[
                best_of_each(
                    (2 * size * faces.sources + faces.aims) * (2 * size + 2) + kinds, -faces.margins, BEAM
                )
            ]
    faces = faces[faces.margins < HOPE * faces.depths]

    # The face on which a walk has ended needs no other.
    owners = guides.owners[faces.sources]
    ends, walls = limits.points[owners, faces.aims], limits.slices.boxes[owners]
    is_same = ((ends[..., None] == walls) == (faces.points[..., None] == walls)).all(axis=2)
    is_same &= np.abs(ends - faces.points) < guides.deviations[faces.sources] / 2
    faces = faces[~is_same.all(axis=1) | (faces.margins < -HOPE / 10 * faces.depths)]
    groups = 2 * size * faces.sources + faces.aims
    best = faces[best_of_each(groups, -faces.margins, FACE_STARTS)]
    limits.walk_from(best.sources, best.aims, best.points)
    sources, aims = np.divmod(np.flatnonzero(np.bincount(groups) > FACE_STARTS), 2 * size)
    has_moved = (limits.farthest > before)[guides.owners[sources], aims]
    return sources[has_moved], aims[has_moved]


def _on_bounds(limits: Limits, parents: Probes, turn: int) -> Probes:
    sources, axes = parents.sources, ((parents.aims >> 1) + turn) % len(limits.ridges)
    rows, sides = np.nonzero(
        limits.is_near.reshape(-1, limits.ridges.shape[1]).take(sources * len(limits.ridges) + axes, axis=0)
    )
    walls, (low, high) = limits.ridges[axes[rows], sides], parents.boxes[rows, axes[rows]].T
    rows, walls = (each[(low <= walls) & (walls <= high) & (low < high)] for each in (rows, walls))
    boxes = parents.boxes.take(rows, axis=0)
    boxes[np.arange(len(rows)), axes[rows]] = walls[:, None]
    return _probe(limits, sources[rows], parents.aims[rows], boxes)


@kernel
def _hopeful_points(
    centres: np.ndarray,
    curvatures: np.ndarray,
    peaks: np.ndarray,
    deviations: np.ndarray,
    boxes: np.ndarray,
    goals: np.ndarray,
    theta: np.ndarray,
    ceilings: np.ndarray,
) -> np.ndarray:
    """For each guide and aim, which of the points `(p, count)` promises to pass the goal by most, or −1.

    A point promises its own position, plus half of the radius that it has to spare, up to half a
    deviation, or less twice the radius that it lacks.
    """
    (size, count), chosen = theta.shape, np.full(goals.shape, -1)
    rises = np.empty(count)
    for n in range(len(centres)):
        rises[:] = 0
        for i in range(size):
            for j in range(i + 1):
                weight, first, second = curvatures[n, i, j] / (1 + (i == j)), centres[n, i], centres[n, j]
                for k in range(count):
                    rises[k] += weight * (theta[i, k] - first) * (theta[j, k] - second)
        for k in range(count):
            if rises[k] >= 2 * (ceilings[k] + peaks[n]):
                continue
            is_inside = True
            for i in range(size):
                is_inside &= boxes[n, i, 0] <= theta[i, k] <= boxes[n, i, 1]
            spare = np.sqrt(2 * (ceilings[k] + peaks[n])) - np.sqrt(2 * max(rises[k], 0.0))
            for aim in range(2 * size if is_inside else 0):
                axis, sign = aim >> 1, 2 * (aim & 1) - 1
                promise = sign * theta[axis, k] + deviations[n, axis] * min(spare / 2, 2 * spare, 0.5)
                if min(promise, sign * boxes[n, axis, aim & 1]) > goals[n, aim]:
                    chosen[n, aim], goals[n, aim] = k, promise
    return chosen
