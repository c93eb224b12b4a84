"""Where the pieces of a set lie, and what shape they have: an ellipsoid for each."""

from dataclasses import dataclass

import numpy as np

from calibray.inference.sets.search.descents import find_pieces
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.quadratic import DOWNHILL, reach, rise
from calibray.inference.sets.search.records import Records
from calibray.inference.sets.search.walking import Walkers
from calibray.inference.statistics.likelihood import LikelihoodRatio
from calibray.inference.statistics.protocol import Components


@dataclass
class Guides(Records):
    """Near each guide the margin is about (x − centre)ᵀ curvature (x − centre) / 2 − depth.

    Attributes:
        owners: the slice, in ascending order.
        peaks: the depth less the ceiling.
        deepest: the most that the depth can be, wherever the ceiling is highest.
        deviations: each parameter's, for a covariance that is the curvature's inverse.
    """

    owners: np.ndarray
    centres: np.ndarray
    curvatures: np.ndarray
    peaks: np.ndarray
    deepest: np.ndarray
    deviations: np.ndarray

    @staticmethod
    def of(
        owners: np.ndarray,
        centres: np.ndarray,
        curvatures: np.ndarray,
        peaks: np.ndarray,
        deepest: np.ndarray,
    ) -> "Guides":
        deviations = np.sqrt(np.abs(np.diagonal(np.linalg.inv(curvatures), axis1=1, axis2=2)))
        return Guides(*map(np.ascontiguousarray, (owners, centres, curvatures, peaks, deepest, deviations)))

    def rise(self, sources: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The quadratic term of the guides `sources`, each at its point."""
        return rise(sources, self.centres, self.curvatures, points)

    def farthest(
        self, sources: np.ndarray, depths: np.ndarray, boxes: np.ndarray, aims: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """What `reach` finds for the guides `sources`, at these depths."""
        return reach(
            sources, self.centres, np.zeros(self.centres.shape), self.curvatures, -depths, boxes, aims
        )

    def nearest(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each guide, the point of its box with the least rise, and that rise."""
        points, rises, _ = self.farthest(
            np.arange(len(self)), np.zeros(len(self)), boxes, np.full(len(self), DOWNHILL)
        )
        return points, rises


def components_of(landscape: Landscape, data: np.ndarray) -> tuple[Components, np.ndarray]:
    """A built-in statistic's Gaussians, and the greatest depth of each: k of them add up to k times one."""
    components: Components = landscape.statistic.components(data, len(landscape.space))  # type: ignore[attr-defined]
    deepest = landscape.survey.most + components.peaks + np.log(components.peaks.shape[1])
    if isinstance(landscape.statistic, LikelihoodRatio):
        deepest += landscape.statistic.prior.variation
    # A listed value that ties with C stays within reach, however the arithmetic rounds.
    return components, deepest * (1 + 1e-9)


def find_guides(landscape: Landscape, slices: Slices) -> Guides:
    if not landscape.is_built_in:
        return _shaped(landscape, slices, find_pieces(landscape, slices))
    (means, whiteners, peaks), deepest = components_of(landscape, slices.data)
    owners = np.repeat(np.arange(len(slices)), peaks.shape[1])
    curvatures = (whiteners.mT @ whiteners).reshape(-1, *whiteners.shape[2:])
    guides = Guides.of(owners, means.reshape(len(owners), -1), curvatures, peaks.ravel(), deepest.ravel())
    guides = guides[guides.nearest(slices.boxes[owners])[1] <= guides.deepest]
    crossings = []
    for gap in range(1, peaks.shape[1]):
        pairs = np.flatnonzero(guides.owners[gap:] == guides.owners[:-gap])
        crossings.append(_crossings(landscape, slices, guides[pairs], guides[pairs + gap]))
    guides = guides.joined(*crossings)
    return guides[np.argsort(guides.owners, kind="stable")]


def _crossings(landscape: Landscape, slices: Slices, first: Guides, second: Guides) -> Guides:
    """Where two Gaussians cross, their sum can make a piece that neither makes alone."""
    curvatures = first.curvatures + second.curvatures
    pulls = second.curvatures @ (second.centres - first.centres)[..., None]
    centres = first.centres + np.linalg.solve(curvatures, pulls)[..., 0]
    logs = np.array([each.peaks - each.rise(np.arange(len(each)), centres) for each in (first, second)])
    peaks = np.logaddexp(*logs)
    guides = Guides.of(first.owners, centres, curvatures / 2, peaks, first.deepest - first.peaks + peaks)
    points = guides.nearest(slices.boxes[guides.owners])[0]
    is_needed = logs.max(axis=0) + landscape.ceiling(points) < 0.1
    return guides[is_needed & (landscape.margin(slices, guides.owners, points) < 0.2)]


def _shaped(landscape: Landscape, slices: Slices, walkers: Walkers) -> Guides:
    """Ellipsoids with the axes that the descents have learnt, and the lengths that the set has along them."""
    size, boxes = len(landscape.space), slices.boxes[walkers.owners]
    is_free = boxes[..., 0] < boxes[..., 1]
    masked = np.where(is_free[:, None] & is_free[..., None], np.nan_to_num(walkers.curvatures), -np.eye(size))
    axes = np.linalg.eigh(masked)[1].mT
    rays, owners = np.concatenate([axes, -axes], axis=1), np.repeat(walkers.owners, 2 * size)
    inside, outside = np.full(rays.shape[:2], 1e-10), np.ones(rays.shape[:2])
    is_blocked = np.zeros(rays.shape[:2], bool)
    for _ in range(9):
        middle = np.sqrt(inside * outside)
        points = walkers.points[:, None] + middle[..., None] * rays
        points = points.clip(boxes[:, None, :, 0], boxes[:, None, :, 1])
        is_in = landscape.margin(slices, owners, points.reshape(-1, size)).reshape(middle.shape) <= 0
        inside, outside = np.where(is_in, middle, inside), np.where(is_in, outside, middle)
        is_blocked = np.linalg.norm(points - walkers.points[:, None], axis=2) < middle / 10
    lengths = np.where(is_blocked, 0, outside).reshape(-1, 2, size).max(axis=1)
    lengths = np.where(lengths > 0, lengths, 1)
    ceilings = landscape.ceiling(landscape.to_theta(walkers.points))
    depths = np.maximum(-walkers.margins, 1e-6 * np.abs(ceilings))
    depths = np.where(depths > 0, depths, 1)
    curvatures = 2 * depths[:, None, None] * (axes.mT / lengths[:, None] ** 2) @ axes
    deepest = 4 * (depths + np.maximum(landscape.survey.most - ceilings, 0))
    return Guides.of(walkers.owners, walkers.points, curvatures, depths - ceilings, deepest)
