"""Laws from which points of a set are drawn, to measure its volume.

One parameter after another is drawn within the box, given those before it (Genz, 1992). Its standardised
value z has the distribution function ∝ z / (1 + z⁴)^¼, which has a flat top and long tails.
"""

from dataclasses import dataclass

import numpy as np

from calibray.inference.sets.search.guides import Guides
from calibray.inference.sets.search.quadratic import kernel
from calibray.inference.sets.search.records import Records

# The unit of z, in standard deviations of the set.
WIDTH = 1.9


@dataclass
class Proposals(Records):
    """z = whitener (x − centre), with lower-triangular whiteners. The owners are in ascending order.

    Attributes:
        depths: how far the margin falls from the edge of the set to the centre.
    """

    owners: np.ndarray
    centres: np.ndarray
    whiteners: np.ndarray
    boxes: np.ndarray
    depths: np.ndarray

    @staticmethod
    def about(guides: Guides, depths: np.ndarray, boxes: np.ndarray) -> "Proposals":
        """For ellipsoids of these depths, each about its lowest point in the box."""
        size = guides.centres.shape[1]
        centres, rises = guides.nearest(boxes)
        depths = np.maximum(depths - rises, 1e-9 * rises)
        # An ellipsoid has the covariance 2 depth / (p + 2) H⁻¹. Against a bound, the slope narrows it.
        scales, widths = (size + 2) / 2 / depths[:, None], np.diff(boxes)[..., 0]
        slopes = np.einsum("nij,nj->ni", guides.curvatures, centres - guides.centres)
        precisions = (
            guides.curvatures * scales[..., None] + np.eye(size) * np.square(scales * slopes)[:, None]
        )
        is_free = (widths > 0) & (scales < np.inf)
        otherwise = np.eye(size) / np.where(widths > 0, widths, 1)[:, None] ** 2
        precisions = np.where(is_free[:, None] & is_free[..., None], precisions, otherwise)
        flipped = np.linalg.cholesky((precisions * (1 + 1e-13 * np.eye(size)))[:, ::-1, ::-1])
        return Proposals(guides.owners, centres, flipped[:, ::-1, ::-1].mT.copy() / WIDTH, boxes, depths)

    def adapted(self, points: np.ndarray, weights: np.ndarray) -> "Proposals":
        """Each one, moved to the moments of its weighted points as far as their number allows."""
        size = points.shape[2]
        shares = np.nan_to_num(weights / weights.sum(axis=1, keepdims=True))[:, None]
        effective = np.nan_to_num(1 / np.square(shares).sum(axis=2, keepdims=True), posinf=0)
        trust = effective / (effective + 2 * size)
        white = self.whiteners @ ((points - self.centres[:, None]).mT * (np.diff(self.boxes) > 0))
        shift = trust * (shares * white).sum(axis=2, keepdims=True)
        white -= shift
        # A proposal with no accepted points is too wide.
        previous = np.where(effective > 0, 1 - trust, 1 / 4) * np.eye(size)
        covariances = previous + trust * WIDTH**2 * (shares * white) @ white.mT
        centres = self.centres + np.linalg.solve(self.whiteners, shift)[..., 0]
        whiteners = np.linalg.solve(np.linalg.cholesky(covariances), self.whiteners)
        return Proposals(self.owners, centres, whiteners, self.boxes, self.depths)


@kernel
def draw(
    owners: np.ndarray,
    centres: np.ndarray,
    whiteners: np.ndarray,
    boxes: np.ndarray,
    uniform: np.ndarray,
    shifts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Points from each proposal, for the numbers `uniform`, shaped `(p, count)`, plus its shift.

    Returns the points `(n, count, p)`; their density under all of the owner's proposals together; their
    squared radius in the ellipsoid that has the proposal's moments; and that ellipsoid's volume within the
    box, for which the last parameter is integrated exactly.
    """
    size, count = uniform.shape
    points, volumes = np.empty((len(owners), count, size)), np.zeros(len(owners))
    densities, radii = np.zeros((len(owners), count)), np.zeros((len(owners), count))
    columns, density, location = np.empty((size, count)), np.empty(count), np.empty(count)
    first, unit = 0, WIDTH**2 / (size + 2)
    for n in range(len(owners)):
        first = first if owners[first] == owners[n] else n
        # Proposal n draws the points, and then each of the others gives its density there.
        other = n
        while other < len(owners) and owners[other] == owners[n]:
            density[:] = 1
            for i in range(size):
                low, high, scale = boxes[other, i, 0], boxes[other, i, 1], whiteners[other, i, i]
                if low == high:
                    columns[i, :] = low
                    continue
                location[:] = centres[other, i]
                for j in range(i):
                    lean, centre = whiteners[other, i, j] / scale, centres[other, j]
                    for k in range(count):
                        location[k] -= lean * (columns[j, k] - centre)
                if other == n:
                    volume, shift = 0.0, shifts[n, i]
                    for k in range(count if i == size - 1 else 0):
                        half = np.sqrt(max(1 - radii[n, k], 0.0) / unit) / scale
                        volume += (
                            max(min(location[k] + half, high) - max(location[k] - half, low), 0.0)
                            / density[k]
                        )
                    volumes[n] = volume / count
                    for k in range(count):
                        middle = min(max(location[k], low), high)
                        start, stop = (
                            _cumulative((low - middle) * scale),
                            _cumulative((high - middle) * scale),
                        )
                        u = start + (uniform[i, k] + shift - np.floor(uniform[i, k] + shift)) * (stop - start)
                        rest = max(1 - u**4, 1e-16)
                        root = np.sqrt(np.sqrt(rest))
                        columns[i, k] = min(max(middle + u / (root * scale), low), high)
                        density[k] *= scale * rest * root / (stop - start)
                    for k in range(count):
                        radii[n, k] += unit * ((columns[i, k] - location[k]) * scale) ** 2
                else:
                    for k in range(count):
                        middle = min(max(location[k], low), high)
                        start, stop = (
                            _cumulative((low - middle) * scale),
                            _cumulative((high - middle) * scale),
                        )
                        rest = 1 / (1 + ((columns[i, k] - middle) * scale) ** 4)
                        density[k] *= scale * rest * np.sqrt(np.sqrt(rest)) / (stop - start)
            for k in range(count):
                densities[n, k] += density[k]
            other = first if other == n else other + 1
            other += other == n
        for k in range(count):
            for i in range(size):
                points[n, k, i] = columns[i, k]
    return points, densities, radii, volumes


@kernel
def _cumulative(z: float) -> float:
    return z / np.sqrt(np.sqrt(1 + z**4))
