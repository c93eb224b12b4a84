"""Where the walks to a set's limits start.

A walk finds only the nearest horn of a set. C climbs at the faces of the space, and can peak anywhere, so
walks also start on each face, edge and corner that may do better, on `lines`, and on `islands`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibray.inference.sets.search.evolution import evolve
from calibray.inference.sets.search.guides import Guides
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.limits import Limits
from calibray.inference.sets.search.quadratic import DOWNHILL
from calibray.inference.sets.search.records import Records, best_of_each
from calibray.inference.sets.search.starts.islands import try_samples
from calibray.inference.sets.search.starts.lines import HOPE, try_lines

# Faces kept for each limit while parameters go to their bounds in turn, faces then walked from, and passes.
BEAM, FACE_STARTS, PASSES = 2, 3, 4
# The guide of a user's statistic can miss the lowest place on a face, so higher margins are worth a walk.
OWN_HOPE = 1.0
# Where C is wild, ripples of this share of the depth go with islands, which no line need cross.
HIGH_RIPPLE = 0.05


@dataclass
class Boxes(Records):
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
        limits.stretch_guides(np.ones(len(guides), bool))
    _repeat(try_lines, limits, sources, aims)
    before = limits.farthest.copy()
    _repeat(_try_faces, limits, sources, aims)
    if landscape.is_built_in:
        try_samples(limits, np.arange(len(guides)), landscape.survey.samples)
        if landscape.survey.is_wild and len(
            rippled := np.flatnonzero(limits.ripples[guides.owners] > HIGH_RIPPLE)
        ):
            try_samples(limits, rippled, landscape.fine_samples)
    limits.settle()
    _repeat(try_lines, limits, *limits.moved_since(before, sources, aims))
    limits.settle()
    if not landscape.is_built_in:
        _repeat(_polish, limits, sources, aims)
    return limits


def _repeat(
    attempt: Callable[..., tuple[np.ndarray, np.ndarray]],
    limits: Limits,
    sources: np.ndarray,
    aims: np.ndarray,
) -> None:
    """Each attempt returns the guides and aims for which another is worth while."""
    for _ in range(PASSES):
        if len(sources):
            sources, aims = attempt(limits, sources, aims)


def _polish(limits: Limits, sources: np.ndarray, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Search about each limit without slopes, at first as widely as the guide that is nearest to it.

    A tribe can converge too soon, so this returns the limits that have moved; and all those of a slice that
    has grown by much, whose guides were therefore too small.
    """
    guides, size = limits.guides, len(limits.landscape.space)
    before, widths = limits.farthest.copy(), np.diff(limits.boxes)
    own, directions, _ = limits.beyond(sources, aims)
    starts, depths = limits.points[guides.owners[own], directions], limits.depths[own, directions]
    chosen = best_of_each(2 * size * guides.owners[own] + directions, -guides.rise(own, starts) / depths, 1)
    own, directions = own[chosen], directions[chosen]
    bends, axes = np.linalg.eigh(guides.curvatures[own] / depths[chosen, None, None])
    spreads = axes * np.sqrt(2 / size / np.abs(bends)).clip(0, 1)[:, None]
    points, margins = evolve(
        limits.landscape, limits.slices, guides.owners[own], directions, starts[chosen], spreads
    )
    own, directions, points = own[margins <= 0], directions[margins <= 0], points[margins <= 0]
    limits.hold(own, points)
    limits.settle()
    has_grown = (np.diff(limits.boxes) > 1.02 * widths)[guides.owners].sum(axis=(1, 2)) > 0
    limits.ends[own[has_grown[own]], directions[has_grown[own]]] = points[has_grown[own]]
    limits.stretch_guides(has_grown)
    before[guides.owners[has_grown]] = -np.inf
    return limits.moved_since(before, *np.divmod(np.arange(len(guides) * 2 * size), 2 * size))


def _probe(limits: Limits, sources: np.ndarray, aims: np.ndarray, boxes: np.ndarray) -> Boxes:
    """Those of the boxes that the set may reach."""
    guides = limits.guides
    points, rises, _ = guides.farthest(sources, np.zeros(len(aims)), boxes, np.full(len(aims), DOWNHILL))
    near = np.flatnonzero(rises <= guides.deepest[sources])
    sources, points = sources[near], points.take(near, axis=0)
    return Boxes(
        sources, aims[near], boxes.take(near, axis=0), points, *limits.margins_and_depths(sources, points)
    )


def _try_faces(limits: Limits, sources: np.ndarray, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk from the faces where the margin just beyond a limit is lowest. Returns the limits to try again.

    This is a beam search, in which each parameter in turn, from the aim's own, stays free or goes to a bound.
    """
    guides, size = limits.guides, len(limits.landscape.space)
    before = limits.farthest.copy()
    sources, aims, boxes = limits.beyond(sources, aims)
    whole = Boxes(sources, aims, boxes, boxes[..., 0], *np.full((2, len(aims)), np.inf))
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
    faces = faces[faces.margins < (HOPE if limits.landscape.is_built_in else OWN_HOPE) * faces.depths]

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
    return limits.moved_since(before, sources, aims)


def _on_bounds(limits: Limits, parents: Boxes, turn: int) -> Boxes:
    sources, axes = parents.sources, ((parents.aims >> 1) + turn) % len(limits.ridges)
    rows, sides = np.nonzero(
        limits.is_near.reshape(-1, limits.ridges.shape[1]).take(sources * len(limits.ridges) + axes, axis=0)
    )
    walls, (low, high) = limits.ridges[axes[rows], sides], parents.boxes[rows, axes[rows]].T
    rows, walls = (each[(low <= walls) & (walls <= high) & (low < high)] for each in (rows, walls))
    boxes = parents.boxes.take(rows, axis=0)
    boxes[np.arange(len(rows)), axes[rows]] = walls[:, None]
    return _probe(limits, sources[rows], parents.aims[rows], boxes)
