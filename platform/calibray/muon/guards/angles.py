"""Whether a track is steeper than its muon's energy explains, which shows a beam that is not parallel.

The field and scattering turn a muon by an angle that falls as 1 / E, while its showers grow with E. So in a
parallel beam the two are seldom both large. A milliradian is half a cell over the whole default detector: too
little to tell in one event, but enough in a few dozen.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.beam import MRAD
from calibray.muon.events import Events
from calibray.muon.networks.frame import IONISATION_GEV_PER_MM

# Steeper tracks count no more than this one, which keeps the slowest muons from setting the level.
STEEP_MRAD = 1.5
# A shower lies this many cells off centre for each unit of the log ratio of the cells on its two sides.
CELLS_PER_LOG_RATIO = 0.27
# A layer places the track well once it has a shower of about this many times a muon's ionisation.
SHOWER = 7.5


def steepness(events: Events) -> NDArray[np.float64]:
    """tanh(angle / STEEP_MRAD) times the mean over layers of log(deposit / ionisation).

    The angle is that of a straight line through each layer's hottest place, weighted towards showers.
    A second column has the same for its angle in x to a tracker's direction, and 0 without one.
    """
    detector = events.detector
    unit = IONISATION_GEV_PER_MM * detector.cell_size_mm[0]
    places, core, whole = _layers(events.offsets, events.cell, events.deposit, *detector.cells)
    weight = (core / (core + SHOWER * unit)) ** 2 + 1e-9
    z = detector.centres_mm(0)
    z = z - (weight * z).sum(1, keepdims=True) / weight.sum(1, keepdims=True)
    slopes = (weight * z * places).sum(2) / ((weight * z**2).sum(1) + 1e-9)
    x, y = slopes * np.array(detector.cell_size_mm[1:])[:, None] / MRAD
    tracked = x if events.direction_mrad is None else events.direction_mrad
    angles = np.column_stack([np.hypot(x, y), np.abs(x - tracked)])
    return np.tanh(angles / STEEP_MRAD) * np.log(np.maximum(whole / unit, 1)).mean(1, keepdims=True)


@njit(cache=True)
def _layers(
    offsets: NDArray, cell: NDArray, deposit: NDArray, nz: int, nx: int, ny: int
) -> tuple[NDArray, NDArray, NDArray]:
    """Each layer's hottest place in x and y, in cells; the energy in 3 × 3 cells there; and its total."""
    count = len(offsets) - 1
    places, core, whole = np.zeros((2, count, nz)), np.zeros((count, nz)), np.zeros((count, nz))
    sums = np.empty((2, 3))
    for event in range(count):
        end = offsets[event]
        for layer in range(nz):
            first = hottest = end
            while end < offsets[event + 1] and cell[end] < (layer + 1) * nx * ny:
                hottest = end if deposit[end] > deposit[hottest] else hottest
                whole[event, layer] += deposit[end]
                end += 1
            if whole[event, layer] == 0:
                continue
            x, y = divmod(cell[hottest] - layer * nx * ny, ny)
            sums[:] = 0
            for hit in range(max(first, hottest - ny - 1), min(end, hottest + ny + 2)):
                column, row = divmod(cell[hit] - layer * nx * ny, ny)
                if abs(column - x) <= 1 and abs(row - y) <= 1:
                    sums[0, column - x + 1] += deposit[hit]
                    sums[1, row - y + 1] += deposit[hit]
            core[event, layer] = sums[0].sum()
            floor = 0.01 * core[event, layer]
            for axis, centre in enumerate((x, y)):
                ratio = (sums[axis, 2] + floor) / (sums[axis, 0] + floor)
                places[axis, event, layer] = centre + CELLS_PER_LOG_RATIO * np.log(ratio)
    return places, core, whole
