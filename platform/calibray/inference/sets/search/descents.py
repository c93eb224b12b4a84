"""A point in each piece of a set, for a user's statistic, which tells nothing of where they lie."""

from functools import partial

import numpy as np

from calibray.inference.sets.plains import find_wells, points_below_plain
from calibray.inference.sets.search.evolution import evolve
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.lattice import lattice
from calibray.inference.sets.search.quadratic import DOWNHILL
from calibray.inference.sets.search.records import best_of_each, rank_in_group
from calibray.inference.sets.search.walking import Walkers, walk

# Starts at the survey's lowest margins, and starts spread evenly: at first, and where a set has many pieces.
LOWEST_STARTS, SPREAD_STARTS, MORE_STARTS = 16, 47, 509
MANY_PIECES, MOST_PIECES = 8, 96


def find_pieces(landscape: Landscape, slices: Slices) -> Walkers:
    """Follow the margin downhill from many starts, and keep a walker for each piece that they reach."""
    size, rows = len(landscape.space), np.arange(len(slices))
    owners, lowest, spacings = _lowest_points(landscape, slices)
    walkers = _descend(landscape, slices, owners, lowest)
    walkers = walkers.joined(
        _descend(landscape, slices, *_in_each_box(slices, rows, lattice(SPREAD_STARTS, size)))
    )

    # A walk stalls on a step, and can at a kink.
    ends, is_unfound = walkers.points[: len(owners)], np.bincount(walkers.owners, walkers.margins <= 0) == 0
    here, beside = (landscape.to_theta(ends + share * (0.5 - ends)) for share in (0, 1e-7))
    is_on_step = landscape.height(slices, owners, here) == landscape.height(slices, owners, beside)
    stalled = np.flatnonzero((walkers.margins[: len(owners)] > 0) & (is_on_step | is_unfound[owners]))
    owners, starts = owners[stalled], np.where(is_on_step[:, None], lowest, ends)[stalled]
    spreads = spacings[owners, None, None] / 2 * np.eye(size)
    found = evolve(landscape, slices, owners, walkers.aims[stalled], starts, spreads)
    walkers.points[stalled], walkers.margins[stalled] = found

    pieces = _distinct(landscape, slices, walkers)
    crowded = np.flatnonzero(np.bincount(pieces.owners) >= MANY_PIECES)
    more = _descend(landscape, slices, *_in_each_box(slices, crowded, lattice(MORE_STARTS, size)))
    return _distinct(landscape, slices, pieces.joined(more))


def _lowest_points(landscape: Landscape, slices: Slices) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The owners and places of the lowest margins in a scan of each slice, and the spacing of each scan."""
    size, rows = len(landscape.space), np.arange(len(slices))
    survey = landscape.from_theta(landscape.survey.samples[0][0])
    owners, points = _in_each_box(slices, rows, survey)
    theta = landscape.to_theta(points)
    heights = landscape.height(slices, owners, theta)
    chosen = best_of_each(owners, landscape.ceiling(theta) - heights, LOWEST_STARTS)
    lowest, spacings = (
        points[chosen].reshape(len(rows), -1, size),
        np.full(len(rows), len(survey) ** (-1 / size)),
    )
    for row in np.flatnonzero(points_below_plain(heights.reshape(len(rows), -1)) < len(survey) / 2):
        height = partial(_height_in_box, landscape, slices, int(row))
        wells, spacings[row] = find_wells(height, size, LOWEST_STARTS, landscape.survey.samples[0][1].min())
        lowest[row] = wells.clip(*slices.boxes[row].T)
    return owners[chosen], lowest.reshape(-1, size), spacings


def _in_each_box(slices: Slices, rows: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points for each of these slices, and their owners."""
    boxes = slices.boxes[rows, None]
    return np.repeat(rows, len(points)), points.clip(boxes[..., 0], boxes[..., 1]).reshape(
        -1, points.shape[1]
    )


def _height_in_box(landscape: Landscape, slices: Slices, row: int, points: np.ndarray) -> np.ndarray:
    owners, points = _in_each_box(slices, np.array([row]), points)
    return landscape.height(slices, owners, landscape.to_theta(points))


def _descend(landscape: Landscape, slices: Slices, owners: np.ndarray, points: np.ndarray) -> Walkers:
    margins, least = landscape.margin(slices, owners, points), np.full(len(slices), np.inf)
    np.minimum.at(least, owners, np.abs(margins))
    # The first model has the margin change by its own size over a tenth of the range.
    scales = np.abs(margins) + least[owners]
    curvatures = 100 * np.where(scales > 0, scales, 1)[:, None, None] * np.eye(points.shape[1])
    aims, depths = np.full(len(owners), DOWNHILL), np.zeros(len(owners))
    walkers = Walkers(owners, aims, points.copy(), margins, curvatures, depths)
    walk(landscape, slices, walkers)
    return walkers


def _distinct(landscape: Landscape, slices: Slices, walkers: Walkers) -> Walkers:
    """The lowest walkers in the set, without those that a straight line within it joins to a lower one."""
    left = walkers[walkers.margins <= 0]
    left = left[best_of_each(left.owners, -left.margins, len(left))]
    kept = left[np.arange(0)]
    for _ in range(MOST_PIECES):
        if not len(left):
            break
        ranks = rank_in_group(left.owners)
        leaders = left.points[np.arange(len(left)) - ranks]
        is_apart = np.zeros(len(left), bool)
        for share in (0.5, 0.21, 0.77):
            rows = np.flatnonzero(~is_apart)
            between = leaders[rows] + share * (left.points[rows] - leaders[rows])
            is_apart[rows] = landscape.margin(slices, left.owners[rows], between) > 0
        kept, left = kept.joined(left[ranks == 0]), left[is_apart & (ranks > 0)]
    # Of any further pieces, the outermost can set a limit.
    outermost = [best_of_each(left.owners, side, 1) for side in (*left.points.T, *-left.points.T)]
    kept = kept.joined(left[np.unique(np.concatenate(outermost))])
    return kept[np.argsort(kept.owners, kind="stable")]
