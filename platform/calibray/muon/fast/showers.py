"""Place the library's showers in the detector. Lengths are in mm and energies in GeV.

The simulator spends most of its time here, on about 1,400 spots a GeV.
"""

import math

import numpy as np
from numba import njit
from numpy import float32 as single
from numpy.typing import NDArray

from calibray.muon.fast.deposition import Block, Particle, add_track
from calibray.muon.fast.library import (
    BINS_PER_DECADE,
    ELECTRON,
    FIELD_TESLA,
    KNOCK_ON,
    LOWEST,
    POSITRON,
    Showers,
)

SPOTS_AT_ONCE = 1000
GOLDEN = single((math.sqrt(5) - 1) / 2)
ZERO, HALF, ONE = single(0), single(0.5), single(1)

# The field leaves a shower only its mirror symmetry in y. A slight turn about its axis keeps the shape
# that the field gives it, and yet moves its halo to other cells each time that it is used.
LEAST_TURN = 0.3
# Above this energy, a shower's mirror image in x passes for a shower of the opposite charge.
CONJUGATE_ABOVE = 0.05

# The constants below are fitted to Geant4's muon events.
# Stretching each shower sideways at random smooths the bumps that a finite library leaves in the halo.
MEAN_STRETCH, STRETCH_RANGE = 1.006, 0.5
# A spot stands for an electron's track, which may reach across a wall. In a cell that a track only
# grazes, Geant4 leaves the loss over one nanometre.
REACH_PER_GEV, LONGEST_REACH = single(90), single(0.1)
GRAZE, GRAZING_DEPOSIT = single(0.0024), single(1.9e-12)
# The library's showers are from a wider block, whose outer part scatters soft photons back.
SOFT_SPOT, BACKSCATTER_SHARE, BACKSCATTER_DEPTH = single(0.6e-3), single(0.25), single(5)
# The field bends electrons that leave through a side in x back in.
RETURN_DEPTH, RETURN_STRETCH = single(0.5), single(2)


@njit(cache=True, error_model="numpy", fastmath=True, inline="always")
def add_shower(
    block: Block,
    showers: Showers,
    p: Particle,
    heading: float,
    stream: np.random.Generator,
    targets: NDArray[np.int32],
    amounts: NDArray[single],
) -> int:
    """Replace a particle by a library shower from its energy bin, and give that shower's number.

    Below the library, the particle stops where it is, and the number is −1. `heading` turns the shower
    about y. `targets` and `amounts` are room to work in, with two rows of `SPOTS_AT_ONCE`.
    """
    if p.energy <= LOWEST[p.kind]:
        add_track(block, p, p, p.energy)
        return -1
    kind, mirror_x = p.kind, math.copysign(1, block.field)
    if p.energy > CONJUGATE_ABOVE and kind != KNOCK_ON and stream.random() < 0.5:
        kind, mirror_x = ELECTRON if kind == POSITRON else POSITRON if kind == ELECTRON else kind, -mirror_x
    index = int(BINS_PER_DECADE * math.log10(p.energy / LOWEST[kind]))
    first, last = showers.first[kind, index], showers.first[kind, index + 1]
    shower = first + int(stream.random() * (last - first))
    # Without a field, showers are round.
    turn = (2 * stream.random() - 1) * max(LEAST_TURN, math.pi * (1 - abs(block.field) / FIELD_TESLA))
    stretch = MEAN_STRETCH + STRETCH_RANGE * (stream.random() - 0.5)
    cosine, sine = stretch * math.cos(turn), stretch * math.sin(turn)
    mirror_y = math.copysign(1, stream.random() - 0.5)
    # Rows give z, x and y in the detector, from z, x and y in the library.
    xx, xy, forward, sideways = cosine * mirror_x, -sine * mirror_y, math.cos(heading), math.sin(heading)
    rotation = (
        (single(forward), single(-sideways * xx), single(-sideways * xy)),
        (single(sideways + p.slope_x), single(forward * xx), single(forward * xy)),
        (single(p.slope_y), single(sine * mirror_x), single(cosine * mirror_y)),
    )
    for start in range(showers.offsets[shower], showers.offsets[shower + 1], SPOTS_AT_ONCE):
        count = min(SPOTS_AT_ONCE, showers.offsets[shower + 1] - start)
        _add_spots(block, showers, start, count, p, rotation, stream.random(), targets, amounts)
    return shower


@njit(cache=True, error_model="numpy", fastmath=True)
def _add_spots(
    block: Block,
    showers: Showers,
    start: int,
    count: int,
    p: Particle,
    rotation: tuple[tuple[single, single, single], ...],
    chance: float,
    targets: NDArray[np.int32],
    amounts: NDArray[single],
) -> None:
    """Find each spot's cell and its neighbour across the nearest wall, then add their shares.

    The first loop is in single precision and has no branch, so that it compiles to vector instructions.
    It steps one random number by the golden ratio in place of drawing more.
    """
    along, across, up, energies = showers.z, showers.x, showers.y, showers.energy
    (zz, zx, zy), (xz, xx, xy), (yz, yx, yy) = rotation
    z0, x0, y0 = single(p.z), single(p.x), single(p.y)
    nz, nx, ny = single(block.nz), single(block.nx), single(block.ny)
    rows, columns = np.int32(block.ny), np.int32(block.nx)
    half_x, half_y = single(block.width / 2), single(block.height / 2)
    per_z, per_x, per_y = nz / single(block.length), nx / single(block.width), ny / single(block.height)
    return_depth = RETURN_DEPTH if block.field else ZERO
    for i in range(np.uint64(count)):
        spot = np.uint64(start) + i
        energy = energies[spot]
        z = z0 + zz * along[spot] + zx * across[spot] + zy * up[spot]
        x = x0 + xz * along[spot] + xx * across[spot] + xy * up[spot]
        y = y0 + yz * along[spot] + yx * across[spot] + yy * up[spot]
        beyond, is_soft = abs(x) - half_x, energy < SOFT_SPOT
        returns = (beyond > ZERO) & (beyond < return_depth) & ~is_soft
        x = np.copysign(half_x - RETURN_STRETCH * beyond, x) if returns else x
        luck = single(chance) + single(np.int32(i)) * GOLDEN
        luck -= np.floor(luck)
        closeness = ONE - min(-beyond, half_y - abs(y)) / BACKSCATTER_DEPTH
        is_lost = is_soft & (luck < BACKSCATTER_SHARE * closeness)
        z, x, y = z * per_z, (x + half_x) * per_x, (y + half_y) * per_y
        is_kept = (z >= ZERO) & (z < nz) & (x >= ZERO) & (x < nx) & (y >= ZERO) & (y < ny) & ~is_lost
        off_x, off_y = x - np.floor(x) - HALF, y - np.floor(y) - HALF
        gap_x, gap_y = (HALF - abs(off_x)) / per_x, (HALF - abs(off_y)) / per_y
        gap, reach = min(gap_x, gap_y), min(REACH_PER_GEV * energy, LONGEST_REACH)
        spilt = max(energy * HALF * (ONE - gap / reach), GRAZING_DEPOSIT) if gap < reach + GRAZE else ZERO
        step_x = (rows if off_x > ZERO else np.int32(-rows)) if (x > HALF) & (x < nx - HALF) else np.int32(0)
        step_y = np.int32(np.copysign(ONE, off_y)) if (y > HALF) & (y < ny - HALF) else np.int32(0)
        cell = np.int32((np.int32(z) * columns + np.int32(x)) * rows + np.int32(y))
        neighbour, spilt = np.int32(cell + (step_x if gap_x < gap_y else step_y)), min(spilt, energy)
        targets[0, i], targets[1, i] = cell if is_kept else np.int32(0), neighbour if is_kept else np.int32(0)
        amounts[0, i], amounts[1, i] = energy - spilt if is_kept else ZERO, spilt if is_kept else ZERO
    cells, spills = block.energy, np.uint64(0)
    for i in range(np.uint64(count)):
        cells[np.uint32(targets[0, i])] += amounts[0, i]
        # The few spills move to the front, since a branch here would be mispredicted.
        target, spilt = targets[1, i], amounts[1, i]
        targets[1, spills], amounts[1, spills] = target, spilt
        spills += np.uint64(spilt > ZERO)
    for i in range(spills):
        cells[np.uint32(targets[1, i])] += amounts[1, i]
