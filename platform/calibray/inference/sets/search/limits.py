"""The farthest points of sets along each parameter, as far as they are known."""

from functools import cached_property

import numpy as np

from calibray.inference.sets.search.guides import Guides
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.quadratic import kernel
from calibray.inference.sets.search.walking import Walkers, walk

# Limits move out by this share of a piece's width, which is several times the tolerance of a walk.
PADDING = 1.5e-3
MOST_SETTLINGS = 8


class Limits:
    """For each slice and aim, the farthest accepted point so far.

    Attributes:
        farthest: how far along the aim, `(slices, 2p)`, and −∞ while there is no point.
        points, finders: that point; and the guide that led to it if no walk has gone on from it, or else −1.
        ends, depths: for each guide and aim, where a walk has ended, and the ellipsoid's depth there or NaN.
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

    @cached_property
    def is_near(self) -> np.ndarray:
        """Whether each guide can reach each of a parameter's `ridges`."""
        radii = np.sqrt(2 * self.guides.deepest[:, None]) * self.guides.deviations
        return np.abs(self.ridges - self.guides.centres[..., None]) <= radii[..., None]

    @property
    def boxes(self) -> np.ndarray:
        return self.farthest.reshape(self.slices.boxes.shape) * [-1, 1]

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
        self, sources: np.ndarray, aims: np.ndarray, points: np.ndarray, caution: float = 1.0
    ) -> None:
        """Walk from these points. Each starts with its guide's curvature, times `caution`."""
        owners, curvatures = self.guides.owners[sources], self.guides.curvatures.take(sources, axis=0)
        margins, depths = self.margins_and_depths(sources, points)
        walkers = Walkers(owners, aims, points.copy(), margins, caution * curvatures, depths)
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

    def stretch_guides(self) -> None:
        """Lengthen each guide of a user's statistic to the limits in its piece that it falls short of."""
        guides, sources = self.guides, np.arange(len(self.guides))
        depths = self.margins_and_depths(sources, guides.centres)[1]
        for ends in self.ends.transpose(1, 0, 2).copy():
            rises = guides.rise(sources, ends)
            bends = guides.curvatures @ (ends - guides.centres)[..., None]
            shares = np.where(rises > depths, np.minimum(1 - depths / rises, 1 - 1e-6) / (2 * rises), 0)
            guides.curvatures -= shares[:, None, None] * bends * bends.mT
        guides.deviations[:] = Guides.of(*list(vars(guides).values())[:-1]).deviations
        self.depths = np.where(np.isnan(self.depths), np.nan, depths[:, None])

    def padded(self) -> np.ndarray:
        """The boxes, moved outwards but never onto a bound that the set does not reach. NaN if empty."""
        boxes = self.boxes
        widths = np.zeros(boxes.shape[:2])
        depths = np.fmax.reduce(self.depths, axis=1, keepdims=True)
        np.fmax.at(widths, self.guides.owners, 2 * np.sqrt(2 * depths) * self.guides.deviations)
        widths = np.minimum(np.diff(boxes), widths[..., None])
        widths = np.where(self.landscape.is_relative[:, None], np.minimum(widths, 2 * boxes), widths)
        padding = np.minimum(PADDING * widths, np.abs(self.slices.boxes - boxes) / 2)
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
