"""Where the muon entered, from the hits alone: real data has no truth."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.events import Events

TOWER_DEPTH_MM = 125.0
"""Within this depth even a 50 GeV muon strays less than 0.2 mm."""
CENTROID_DEPTH_MM = 400.0


@dataclass(frozen=True)
class EntryPoints:
    """One point on the front face per event, in mm."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]


def find_entry(events: Events) -> EntryPoints:
    """Find the tower that each muon entered, and the place within it. An event with no energy gets (0, 0).

    The tower has the largest sum of √E over the first layers with energy: the root favours a track's
    steady ionisation over one large deposit beside it. The place is the centroid of the energy in that
    tower and its eight neighbours, near the front, kept within the tower.
    """
    detector = events.detector
    (_, nx, ny), (dz, dx, dy) = detector.cells, detector.cell_size_mm
    depths = (max(1, round(depth / dz)) for depth in (TOWER_DEPTH_MM, CENTROID_DEPTH_MM))
    x, y = _entry_in_cells(events.offsets, events.cell, events.deposit, nx, ny, *depths)
    return EntryPoints((x - nx / 2) * dx, (y - ny / 2) * dy)


@njit(cache=True)
def _entry_in_cells(
    offsets: NDArray[np.int64],
    cell: NDArray[np.int32],
    deposit: NDArray[np.float32],
    nx: int,
    ny: int,
    tower_layers: int,
    centroid_layers: int,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    x, y = np.full(len(offsets) - 1, nx / 2), np.full(len(offsets) - 1, ny / 2)
    for event in range(len(x)):
        first, last = offsets[event], offsets[event + 1]
        while first < last and deposit[first] == 0:
            first += 1
        if first == last:
            continue
        score, energy = np.zeros(nx * ny), np.zeros(nx * ny)
        for hit in range(first, last):
            depth = cell[hit] // (nx * ny) - cell[first] // (nx * ny)
            if depth >= centroid_layers:
                break
            energy[cell[hit] % (nx * ny)] += deposit[hit]
            if depth < tower_layers:
                score[cell[hit] % (nx * ny)] += np.sqrt(np.float64(deposit[hit]))
        column, row = divmod(int(np.argmax(score)), ny)
        total = shift_x = shift_y = 0.0
        for i in range(max(column - 1, 0), min(column + 2, nx)):
            for j in range(max(row - 1, 0), min(row + 2, ny)):
                total += energy[i * ny + j]
                shift_x += energy[i * ny + j] * (i - column)
                shift_y += energy[i * ny + j] * (j - row)
        x[event] = column + 0.5 + min(max(shift_x / total, -0.49), 0.49)
        y[event] = row + 0.5 + min(max(shift_y / total, -0.49), 0.49)
    return x, y
