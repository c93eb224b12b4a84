"""A narrow peak that runs aslant over two axes, as when the worst ν moves with θ.

Products of shapes can only make it of many small hills, with dips between. So it gets an axis of its own,
from the Radon transform of the residuals.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import sparse

from calibray.inference.nuisance.indices import Index
from calibray.inference.nuisance.regression import Regression
from calibray.inference.nuisance.selection import EMPTY, evidence_of, histograms
from calibray.inference.nuisance.terms import COSTS, LINE, NARROW_PEAKS, NODES, SHAPES, term

# Residuals are counted in so many cells along each axis, and summed in so many directions.
CELLS, DIRECTIONS = 65, 128
# A direction's weights on the two lines, whose sum then runs from −1 to 1. The axes themselves are left out.
_SECOND = (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS * 2 - 1
WEIGHTS = np.column_stack([1 - np.abs(_SECOND), _SECOND])[np.abs(np.abs(_SECOND) - 0.5) < 0.45]


def best_ridge(fit: Regression, pairs: Sequence[tuple[int, int]]) -> tuple[float, Index, int]:
    """Its evidence less its cost, its axis, and the number of its shape along that."""
    nodes, shapes = (
        np.rint(fit.unit.T * (CELLS - 1)).astype(int),
        SHAPES[NARROW_PEAKS, :: NODES // (2 * CELLS - 2)],
    )
    weighted = np.vstack([fit.weights, fit.weights * fit.residuals[:2]])
    tables = np.vstack([histograms(nodes[a] * CELLS + nodes[b], weighted, CELLS**2) for a, b in pairs])
    # By count or residual, pair, direction and node.
    sums = (tables @ _projections()).reshape(len(pairs), len(weighted), len(WEIGHTS), -1).swapaxes(0, 1)
    information = sums[0] @ shapes.T**2 + EMPTY * fit.weights.mean()
    scores = evidence_of((sums[1:] @ shapes.T) ** 2 / information) - COSTS[NARROW_PEAKS]
    pair, direction, shape = np.unravel_index(scores.argmax(), scores.shape)
    lines = np.array([term(), *(term((axis, LINE)) for axis in pairs[pair])])
    score = scores.max() - 2 * np.log(len(pairs) * len(WEIGHTS))
    return float(score), Index(lines, np.append(1, WEIGHTS[direction]) / 2), int(NARROW_PEAKS[shape])


@cache
def _projections() -> sparse.csr_array:
    """From cells to directions and nodes, of which there are two to a cell."""
    line, count = np.linspace(-1, 1, CELLS), 2 * CELLS - 1
    along = WEIGHTS @ [np.repeat(line, CELLS), np.tile(line, CELLS)]
    places = np.rint((along + 1) * (CELLS - 1)).astype(int) + count * np.arange(len(WEIGHTS))[:, None]
    entries = np.ones(places.size, np.float32), (np.tile(np.arange(CELLS**2), len(WEIGHTS)), places.ravel())
    return sparse.csr_array(entries, shape=(CELLS**2, count * len(WEIGHTS)))
