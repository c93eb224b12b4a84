"""The cells of any segmentation, and the energy that tracks leave in them, in mm and GeV."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.detector import Detector


# Numba's cache on a user's disk names this class, and fails to load if it is renamed.
class Block(NamedTuple):
    """The detector as the compiled code sees it. `energy` holds every cell."""

    energy: NDArray[np.float32]
    nz: int
    nx: int
    ny: int
    length: float
    width: float
    height: float
    field: float

    @staticmethod
    def of(detector: Detector) -> "Block":
        energy = np.zeros(detector.cell_count, np.float32)
        return Block(energy, *detector.cells, *detector.size_mm, detector.field_tesla)


class Particle(NamedTuple):
    """A particle that flies nearly along z, with slopes dx/dz and dy/dz."""

    kind: int
    energy: float
    z: float
    x: float
    y: float
    slope_x: float
    slope_y: float


@njit(cache=True, inline="always")
def is_inside(block: Block, z: float, x: float, y: float) -> bool:
    return 0 <= z < block.length and 2 * abs(x) < block.width and 2 * abs(y) < block.height


@njit(cache=True, inline="always")
def _in_cells(block: Block, z: float, x: float, y: float) -> tuple[float, float, float]:
    return (
        z / block.length * block.nz,
        (x / block.width + 0.5) * block.nx,
        (y / block.height + 0.5) * block.ny,
    )


@njit(cache=True, inline="always")
def _add(block: Block, z: float, x: float, y: float, energy: float) -> None:
    if 0 <= z < block.nz and 0 <= x < block.nx and 0 <= y < block.ny:
        block.energy[np.uint64((int(z) * block.nx + int(x)) * block.ny + int(y))] += energy


@njit(cache=True, inline="always")
def _next_wall(start: float, change: float, done: float) -> float:
    """The first fraction of a step beyond `done` at which a coordinate, in cells, is whole."""
    if change == 0:
        return math.inf
    wall = math.floor(start + change * (done + 1e-9)) + (change > 0)
    return max((wall - start) / change, done + 1e-9)


@njit(cache=True, error_model="numpy", inline="always")
def add_track(block: Block, start: Particle, end: Particle, energy: float) -> None:
    """Share energy among the cells on a straight line, in proportion to its length in each."""
    z, x, y = _in_cells(block, start.z, start.x, start.y)
    end_z, end_x, end_y = _in_cells(block, end.z, end.x, end.y)
    if (int(z), int(x), int(y)) == (int(end_z), int(end_x), int(end_y)):
        _add(block, z, x, y, energy)
        return
    dz, dx, dy, done = end_z - z, end_x - x, end_y - y, 0.0
    while done < 1:
        wall = min(_next_wall(z, dz, done), _next_wall(x, dx, done), _next_wall(y, dy, done), 1.0)
        middle = (done + wall) / 2
        _add(block, z + middle * dz, x + middle * dx, y + middle * dy, energy * (wall - done))
        done = wall


@njit(cache=True)
def read_out(block: Block, cell: NDArray[np.int32], deposit: NDArray[np.float32]) -> int:
    """Move the non-empty cells to the front of the two arrays, and count them. The block is left empty."""
    count = 0
    for index in range(len(block.energy)):
        cell[count], deposit[count] = index, block.energy[index]
        count += block.energy[index] > 0
    block.energy[:] = 0
    return count
