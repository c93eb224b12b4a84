"""The farthest points of sets along each parameter, as far as they are known."""

from functools import cached_property

import numpy as np

from calibray.inference.sets.search.guides import Guides
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.quadratic import kernel
from calibray.inference.sets.search.walking import Walkers, walk

# Limits move out by this share of a piece's width, which is several times the tolerance of a walk.
PADDING = 1.5e-3
# A ripple of C can hide a horn between the places tried. This share of its height is added, up to the most.
RIPPLE, MOST_PADDING = 0.05, 0.02
# Among ripples C curves more than the guide, and a step of the guide's length would leave a small horn.
CAUTION = 20.0
MOST_SETTLINGS = 8


class Limits:
    """For each slice and aim, the farthest accepted point so far.

    Attributes:
        farthest: how far along the aim, `(slices, 2p)`, and −∞ while there is no point.
        points, finders: that point; and the guide that led to it if no walk has gone on from it, or else −1.
        ends, depths: for each guide and aim, where a walk has ended, and the ellipsoid's depth there or NaN.
        ripples: for each slice, the highest peak of C that was seen near a limit, as a share of the depth.
    """

    def __init__(self, landscape: Landscape, slices: Slices, guides: Guides) -> None:
        self.landscape, self.slices, self.guides = landscape, slices, guides
        size = len(landscape.space)
        self.farthest = np.full((len(slices), 2 * size), -np.inf)
        self.points, self.finders = np.zeros((*self.farthest.shape, size)), np.full(self.farthest.shape, -1)
        ridges = landscape.from_theta(landscape.survey.ridges.T).T
        self.ridges = ridges[:, ~np.isnan(ridges).all(axis=0)]
        self.ends = np.repeat(guides.centres[:, None], 2 * size, axis=1)
        self.depths = np.full((len(guides), 2 * size), np.nan)
        self.ripples = np.zeros(len(slices))

    @cached_property
    def is_near(self) -> np.ndarray:
        """Whether each guide can reach each of a parameter's `ridges`."""
        radii = np.sqrt(2 * self.guides.deepest[:, None]) * self.guides.deviations
        return np.abs(self.ridges - self.guides.centres[..., None]) <= radii[..., None]

    @property
    def boxes(self) -> np.ndarray:
        return self.farthest.reshape(self.slices.boxes.shape) * [-1, 1]

    def beyond(self, sources: np.ndarray, aims: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The guides and aims whose limit is short of its bound, and the part of the box that lies beyond."""
        owners, rows = self.guides.owners[sources], np.arange(len(aims))
        boxes = self.slices.boxes.take(owners, axis=0)
        ends = (self.farthest[owners, aims] * (2 * (aims & 1) - 1)).clip(*boxes[rows, aims >> 1].T)
        boxes[rows, aims >> 1, 1 - (aims & 1)] = ends
        rows = np.flatnonzero(ends != boxes[rows, aims >> 1, aims & 1])
        return sources[rows], aims[rows], boxes.take(rows, axis=0)

    def moved_since(
        self, before: np.ndarray, sources: np.ndarray, aims: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The guides and aims whose limit has gone beyond `before`, by more than a walk's tolerance."""
        gains = (self.farthest - before)[self.guides.owners[sources], aims]
        has_moved = gains > PADDING * self.guides.deviations[sources, aims >> 1]
        return sources[has_moved], aims[has_moved]

    def hold(self, sources: np.ndarray, points: np.ndarray, aims: np.ndarray | None = None) -> None:
        """Take in accepted points that the guides `sources` have led to, by walks if `aims` is given."""
        aims = np.full(len(sources), -1) if aims is None else aims
        _hold(self.guides.owners, sources, aims, points, self.farthest, self.points, self.finders)

    def margins_and_depths(self, sources: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each point: the margin, and the depth that its guide would have if C were constant."""
        theta, guides = self.landscape.to_theta(points), self.guides
        ceilings = self.landscape.ceiling(theta)
        margins = self.landscape.height(self.slices, guides.owners[sources], theta) - ceilings
        return margins, np.maximum(ceilings + guides.peaks[sources], guides.deepest[sources] / 100)

    def walk_from(
        self, sources: np.ndarray, aims: np.ndarray, points: np.ndarray, is_cautious: bool = False
    ) -> None:
        """Walk from these points. Each starts with its guide's curvature, or with more."""
        owners, curvatures = self.guides.owners[sources], self.guides.curvatures.take(sources, axis=0)
        margins, depths = self.margins_and_depths(sources, points)
        if is_cautious:
            # Along a parameter that the data do not constrain, C alone decides how long a step can be.
            ranges = np.ptp(self.landscape.from_theta(self.landscape.space.bounds.T), axis=0)
            curvatures = CAUTION * (curvatures + depths[:, None, None] * np.diag(ranges**-2.0))
        walkers = Walkers(owners, aims, points.copy(), margins, curvatures, depths)
        walk(self.landscape, self.slices, walkers)
        found = np.flatnonzero(walkers.margins <= 0)
        sources, aims, points = sources[found], aims[found], walkers.points.take(found, axis=0)
        self.hold(sources, points, aims)
        self.ends[sources, aims] = points
        np.fmax.at(
            self.depths.ravel(), sources * self.depths.shape[1] + aims, self.guides.rise(sources, points)
        )

    def settle(self) -> None:
        """Walk on from each farthest point that was found on the way to something else."""
        for _ in range(MOST_SETTLINGS):
            owners, aims = np.nonzero(self.finders >= 0)
            if not len(owners):
                break
            sources, self.finders[owners, aims] = self.finders[owners, aims], -1
            self.walk_from(sources, aims, self.points[owners, aims])

    def stretch_guides(self, is_chosen: np.ndarray) -> None:
        """Lengthen these guides of a user's statistic to the limits of their pieces, if they fall short."""
        guides, sources = self.guides, np.arange(len(self.guides))
        depths = self.margins_and_depths(sources, guides.centres)[1]
        for ends in self.ends.transpose(1, 0, 2).copy():
            rises = guides.rise(sources, ends)
            bends = guides.curvatures @ (ends - guides.centres)[..., None]
            shares = np.where(
                is_chosen & (rises > depths), np.minimum(1 - depths / rises, 1 - 1e-6) / (2 * rises), 0
            )
            guides.curvatures -= shares[:, None, None] * bends * bends.mT
        guides.deviations[:] = Guides.of(*list(vars(guides).values())[:-1]).deviations
        self.depths[:] = depths[:, None]

    def padded(self) -> np.ndarray:
        """The boxes, moved outwards but never onto a bound that the set does not reach. NaN if empty."""
        boxes = self.boxes
        widths = np.zeros(boxes.shape[:2])
        depths = np.fmax.reduce(self.depths, axis=1, keepdims=True)
        np.fmax.at(widths, self.guides.owners, 2 * np.sqrt(2 * depths) * self.guides.deviations)
        widths = np.minimum(np.diff(boxes), widths[..., None])
        widths = np.where(self.landscape.is_relative[:, None], np.minimum(widths, 2 * boxes), widths)
        shares = np.fmin(PADDING + RIPPLE * self.ripples, MOST_PADDING)[:, None, None]
        padding = np.minimum(shares * widths, np.abs(self.slices.boxes - boxes) / 2)
        return np.where(np.isfinite(boxes), boxes + padding * [-1, 1], np.nan)


@kernel
def _hold(
    owners: np.ndarray,
    sources: np.ndarray,
    aims: np.ndarray,
    found: np.ndarray,
    farthest: np.ndarray,
    points: np.ndarray,
    finders: np.ndarray,
) -> None:
    for k, source in enumerate(sources):
        owner = owners[source]
        for aim in range(farthest.shape[1]):
            position = found[k, aim >> 1] * (2 * (aim & 1) - 1)
            if position > farthest[owner, aim] or (position == farthest[owner, aim] and aim == aims[k]):
                farthest[owner, aim], finders[owner, aim] = position, -1 if aim == aims[k] else source
                for i in range(found.shape[1]):
                    points[owner, aim, i] = found[k, i]
