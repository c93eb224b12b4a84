"""How the networks' fit changes when one parameter at a time moves by a few nodes."""

import numpy as np
from numba import njit

from calibray.inference.critical_values.ensemble.networks import Networks


def steps(networks: Networks, theta: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The change in the mean of the quantiles, by direction (down, then up), parameter and point.

    Each parameter moves by its `reach`, in nodes, and stops at its bounds.
    """
    axes, table = networks.axes, networks.terms.reshape(len(networks.terms), -1)
    starts, points = np.cumsum([0, *map(len, axes)]), np.ascontiguousarray(theta, float)
    return _steps(np.concatenate(axes), starts, table, points, networks.is_hidden, networks.readout, reach)


def headroom(changes: np.ndarray) -> np.ndarray:
    """From `steps`, how much higher the fit is nearby. The root sum of squares serves any direction."""
    return np.sqrt(np.sum(np.maximum(changes[0], changes[1]).clip(0) ** 2, axis=0))


@njit(cache=True, fastmath=True, error_model="numpy")
def _steps(
    nodes: np.ndarray,
    starts: np.ndarray,
    terms: np.ndarray,
    theta: np.ndarray,
    is_hidden: np.ndarray,
    readout: np.ndarray,
    reach: np.ndarray,
) -> np.ndarray:
    zero, one, (count, size) = np.float32(0), np.float32(1), theta.shape
    changes, cells, shares = np.zeros((2, size, count), np.float32), np.empty(size, np.int64), np.empty(size)
    parts, total = np.empty((size, terms.shape[1]), np.float32), np.empty(terms.shape[1], np.float32)
    for row in range(count):
        total[:] = 0
        for j in range(size):
            cell, span = starts[j], starts[j + 1] - starts[j] - 1
            while span > 1:
                cell += span // 2 * (nodes[cell + span // 2] <= theta[row, j])
                span -= span // 2
            along = np.float32((theta[row, j] - nodes[cell]) / (nodes[cell + 1] - nodes[cell]))
            cells[j], shares[j], left, right, part = cell, along, terms[cell], terms[cell + 1], parts[j]
            for i in range(len(total)):
                part[i] = left[i] + along * (right[i] - left[i])
                total[i] += part[i]
        here = zero
        # The first move is of no length, and gives the fit itself.
        for move in range(-1, 2 * size):
            j, side = max(move, 0) // 2, move % 2
            cell, first, last = (
                cells[j] + (move >= 0) * (2 * side - 1) * reach[j],
                starts[j],
                starts[j + 1] - 1,
            )
            left, right = terms[min(max(cell, first), last)], terms[min(max(cell + 1, first), last)]
            along, part, fit = np.float32(shares[j]), parts[j], zero
            for i in range(len(total)):
                unit = total[i] - part[i] + left[i] + along * (right[i] - left[i])
                gate = min(max(unit * np.float32(1 / 6) + np.float32(0.5), zero), one)
                fit += readout[i] * unit * (gate if is_hidden[i] else one)
            if move < 0:
                here = fit
            else:
                changes[side, j, row] = fit - here
    return changes
