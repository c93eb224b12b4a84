"""Long critical values between the values of a grid of θ that is coarser than the resolution.

No row speaks for the θ there, and a predictor that was trained on the same grid snaps to it. So the middle of
each cell accepts the data of the rows at its ends.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.networks import Networks
from calibray.inference.critical_values.ensemble.sample import Sample

ROWS_PER_CELL = 2000
# The rise begins where the middle moves the median of the response by the first of these, over √p, and is
# whole at the second. A step of about one and a half resolutions moves it by the first.
SHIFTS = np.array([0.3, 0.5])
PLATEAU = (0.2, 0.8)


def raised_between_nodes(
    networks: Networks, sample: Sample, probits: np.ndarray, rng: np.random.Generator
) -> Networks:
    """The same networks, with higher quantiles across the middle of each cell of a coarse grid."""
    axes = list(networks.axes)
    blocks = np.split(networks.terms, np.cumsum(list(map(len, axes)))[:-1])
    for axis, (nodes, block) in enumerate(zip(networks.axes, blocks, strict=True)):
        theta = sample.theta[:, axis]
        if sample.space.parameters[axis].values or not np.isin(theta, nodes).all():
            continue
        rises = np.zeros_like(block[1:])
        for cell, ends in enumerate(pairwise(nodes)):
            rows = rng.permutation(np.flatnonzero(np.isin(theta, ends)))[:ROWS_PER_CELL]
            rises[cell, :, -len(probits) :] = _rise(sample, rows, axis, np.mean(ends), probits)
        inner = [nodes[:-1] + along * np.diff(nodes) for along in PLATEAU]
        raised = [block[:-1] + along * np.diff(block, axis=0) + rises for along in PLATEAU]
        axes[axis], order = np.unique(np.concatenate([nodes, *inner]), return_index=True)
        blocks[axis] = np.concatenate([block, *raised])[order]
    return replace(networks, axes=tuple(axes), terms=np.concatenate(blocks))


def _rise(sample: Sample, rows: np.ndarray, axis: int, middle: float, probits: np.ndarray) -> np.ndarray:
    tested = sample.theta[rows]
    tested[:, axis] = middle
    moved, own = sample.stabiliser.apply(sample.statistic_at(rows, tested)), sample.response[rows]
    shifts = np.subtract(*np.quantile([moved, own], special.ndtr(np.append(0, probits)), axis=1).T)
    return np.interp(shifts[0], SHIFTS / np.sqrt(len(sample.space)), (0, 1)) * np.maximum(
        shifts[1:], shifts[0]
    )
