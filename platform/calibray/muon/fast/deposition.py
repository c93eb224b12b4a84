"""Add energy to the cells of any segmentation. Lengths are in mm and energies in GeV."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.detector import Detector
from calibray.muon.fast.library import BINS_PER_DECADE, FIELD_TESLA, LOWEST, Showers

# The field leaves a shower only its mirror symmetry in y. A slight turn about its axis keeps the shape
# that the field gives it, and yet moves its halo to other cells each time that it is used.
LEAST_TURN = 0.3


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


@njit(cache=True, error_model="numpy", fastmath=True, inline="always")
def add_shower(block: Block, showers: Showers, particle: Particle, stream: np.random.Generator) -> None:
    """Replace a particle by a library shower from its energy bin. Below the library, it stops where it is."""
    z0, x0, y0 = _in_cells(block, particle.z, particle.x, particle.y)
    if particle.energy <= LOWEST[particle.kind]:
        _add(block, z0, x0, y0, particle.energy)
        return
    index = int(BINS_PER_DECADE * math.log10(particle.energy / LOWEST[particle.kind]))
    first, last = showers.first[particle.kind, index], showers.first[particle.kind, index + 1]
    shower = first + int(stream.random() * (last - first))
    # Without a field, showers are round.
    turn = (2 * stream.random() - 1) * max(LEAST_TURN, math.pi * (1 - abs(block.field) / FIELD_TESLA))
    cosine, sine = math.cos(turn), math.sin(turn)
    mirror_x, mirror_y = math.copysign(1, block.field), math.copysign(1, stream.random() - 0.5)
    per_z, per_x, per_y = block.nz / block.length, block.nx / block.width, block.ny / block.height
    xx, xy, xz = cosine * mirror_x * per_x, -sine * mirror_y * per_x, particle.slope_x * per_x
    yx, yy, yz = sine * mirror_x * per_y, cosine * mirror_y * per_y, particle.slope_y * per_y
    for spot in range(np.uint64(showers.offsets[shower]), np.uint64(showers.offsets[shower + 1])):
        z, x, y = showers.z[spot], showers.x[spot], showers.y[spot]
        _add(
            block,
            z0 + per_z * z,
            x0 + xx * x + xy * y + xz * z,
            y0 + yx * x + yy * y + yz * z,
            showers.energy[spot],
        )


@njit(cache=True)
def read_out(block: Block, cell: NDArray[np.int32], deposit: NDArray[np.float32]) -> int:
    """Move the non-empty cells to the front of the two arrays, and count them. The block is left empty."""
    count = 0
    for index in range(len(block.energy)):
        cell[count], deposit[count] = index, block.energy[index]
        count += block.energy[index] > 0
    block.energy[:] = 0
    return count
