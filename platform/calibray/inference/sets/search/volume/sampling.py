"""The volume of sets, by adaptive importance sampling on a lattice of points.

It is the sum of 1 / density over the accepted points. Where a set is nearly its proposal's ellipsoid, that
is a control variate. Where too few points count, each proposal takes the mean and covariance of its own,
and more are drawn: population Monte Carlo (Cappé, Douc, Guillin, Marin and Robert, 2008).
"""

from collections.abc import Iterator

import numpy as np

from calibray.inference.sets.search.landscape import Landscape
from calibray.inference.sets.search.lattice import lattice
from calibray.inference.sets.search.limits import Limits
from calibray.inference.sets.search.volume.proposals import Proposals, draw

# Sampling stops at this relative error, which for n effective points of a lattice is about n^−(p + 1)/2p.
ERROR = 0.025
# The first round's points for each parameter; and those of each round, as multiples of them.
POINTS, ROUNDS = 45, (1, 3, 4, 8, 8, 16, 16, 32, 64, 128)
POINTS_AT_ONCE = 2**16
# Points are drawn this share beyond the limits too, so that they can show a limit to be short.
BEYOND = 0.03
# With a control variate, a point counts in part while its margin is within this share of the depth, over p.
SOFTNESS = 0.6


def measure_volumes(limits: Limits) -> np.ndarray:
    """Of each slice. Accepted points beyond the limits push those out."""
    size, is_found = len(limits.landscape.space), ~np.isnan(limits.depths).all(axis=1)
    guides, volumes = limits.guides[is_found], np.zeros(len(limits.slices))
    proposals = Proposals.about(
        guides, np.nanmean(limits.depths[is_found], axis=1), _boxes(limits)[guides.owners]
    )
    for number, multiple in enumerate(ROUNDS):
        if not len(proposals):
            break
        proposals.boxes, before = _boxes(limits)[proposals.owners], np.diff(limits.boxes)
        unfinished = []
        for part, count in _parts(proposals, multiple * POINTS * max(size, size**2 // 3) | 1):
            points, weights, errors = _sample(limits, part, count, is_first=number == 0)
            volumes[part.owners] = np.bincount(part.owners, weights.sum(axis=1))[part.owners]
            has_grown = (np.diff(limits.boxes[part.owners]) > (1 + 2 * BEYOND) * before[part.owners]).any(
                axis=(1, 2)
            )
            again = ~(errors <= ERROR) | has_grown
            is_poor = again & ~(errors <= 2 * ERROR)
            unfinished += [part[again & ~is_poor], part[is_poor].adapted(points[is_poor], weights[is_poor])]
        proposals = unfinished[0].joined(*unfinished[1:])
        proposals = proposals[np.argsort(proposals.owners, kind="stable")]
    return volumes


def _boxes(limits: Limits) -> np.ndarray:
    boxes = limits.boxes + BEYOND * np.diff(limits.boxes) * [-1, 1]
    return boxes.clip(limits.slices.boxes[..., :1], limits.slices.boxes[..., 1:])


def _parts(proposals: Proposals, total: int) -> Iterator[tuple[Proposals, int]]:
    """The proposals of a few whole slices at a time, and how many of a slice's points each of them draws."""
    shares = np.bincount(proposals.owners)[proposals.owners]
    counts = np.maximum(total >> np.log2(shares).astype(int), 32 * proposals.centres.shape[1]) | 1
    for count in np.unique(counts).tolist():
        rows = np.flatnonzero(counts == count)
        owners = proposals.owners[rows]
        cuts = np.unique(np.searchsorted(owners, owners[:: max(POINTS_AT_ONCE // count, 1)]))
        yield from ((proposals[part], count) for part in np.split(rows, cuts[1:]))


def _sample(limits: Limits, proposals: Proposals, count: int, is_first: bool) -> tuple[np.ndarray, ...]:
    """Points `(n, count, p)`, the volume that each stands for, and the relative error of the owner's sum."""
    landscape, owners, size = limits.landscape, proposals.owners, proposals.centres.shape[1]
    # Sets differ in where their points fall, so that the errors of their volumes average out.
    low, high = landscape.from_theta(landscape.space.bounds.T)
    shifts = 17.3 * (proposals.centres - low) / (high - low)
    laws = proposals.centres, proposals.whiteners, proposals.boxes
    points, densities, radii, ellipsoids = draw(owners, *laws, lattice(count, size).T.copy(), shifts)
    theta = landscape.to_theta(points)
    weights = _measure(landscape, proposals.boxes, theta) / (count * densities)
    theta = (landscape.space.nearest(theta) if landscape.listed else theta).reshape(-1, size)

    is_smooth = is_first and landscape.is_built_in and not landscape.listed and not landscape.survey.is_wild
    is_alone = is_smooth & (np.bincount(owners)[owners] == 1) & (ellipsoids > 0) & (proposals.depths > 0)
    softness = np.where(is_alone, SOFTNESS / size * proposals.depths, 0)[:, None]
    heights = landscape.height(limits.slices, np.repeat(owners, count), theta).reshape(-1, count)
    margins, near = (
        heights - landscape.survey.most,
        np.flatnonzero(heights <= landscape.survey.most + softness),
    )
    margins.ravel()[near] = heights.ravel()[near] - landscape.ceiling(theta.take(near, axis=0))
    accepted = np.flatnonzero(margins <= 0)
    limits.hold(
        np.searchsorted(limits.guides.owners, owners)[accepted // count],
        landscape.from_theta(theta.take(accepted, axis=0)),
    )
    limits.settle()

    found = weights * np.fmin(0.5 - margins / (2 * softness), 1).clip(0)
    sums = np.bincount(owners, found.sum(axis=1))[owners]
    squares = np.bincount(owners, np.square(found / sums[:, None]).sum(axis=1))[owners]
    errors = squares ** ((size + 1) / (2 * size)) * (1 if landscape.is_built_in else 2)
    if is_smooth:
        known = weights * (0.5 - (radii - 1) * (size / 2 / SOFTNESS)).clip(0, 1)
        totals = known.sum(axis=1)
        misfits = np.sqrt(np.square(found / sums[:, None] - known / totals[:, None]).sum(axis=1))
        misfits = misfits * squares ** (1 / (2 * size))
        is_helped = is_alone & (misfits < errors)
        found *= np.where(is_helped, ellipsoids / totals, 1)[:, None]
        errors = np.where(is_helped, misfits, np.where(is_alone, np.inf, errors))
    return points, found, errors


def _measure(landscape: Landscape, boxes: np.ndarray, theta: np.ndarray) -> np.ndarray | float:
    """Volume in θ for a unit volume of the search's coordinates. A listed value counts as one."""
    measure: np.ndarray | float = 1.0
    for j, parameter in enumerate(landscape.space.parameters):
        low, high = parameter.bounds
        if parameter.values:
            values = landscape.listed[j] if landscape.is_built_in else parameter.to_unit(landscape.listed[j])
            edges = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
            cells = np.searchsorted(landscape.listed[j], parameter.nearest(theta[..., j]))
            widths = np.minimum(edges[cells + 1], boxes[:, j, 1:]) - np.maximum(edges[cells], boxes[:, j, :1])
            measure = measure / np.where(widths > 0, widths, 1)
        elif not landscape.is_built_in:
            measure = measure * (
                theta[..., j] * np.log(high / low) if parameter.scale == "log" else high - low
            )
    return measure
