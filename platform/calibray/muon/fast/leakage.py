"""Electrons that leave the back face, circle in the field and come back, in mm and GeV.

They land on the back face, or on the sides in x near it, and widen the last layers by a sixth.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.beam import MARGIN_MM
from calibray.muon.fast.deposition import Block, Particle, is_inside
from calibray.muon.fast.library import ALONG_MM, BEND, ELECTRON, HIGHEST, POSITRON, Showers
from calibray.muon.fast.showers import add_shower

SHOWER_LENGTH = 250.0
SLAB = 2 * ALONG_MM
# The library has deposits, not particles. These constants, fitted to Geant4's last layers, turn the energy
# in a slab into electrons that cross it: a share E₁ / (E₁ + E) of them is above E, as in Rossi's
# approximation B, and their angles shrink likewise.
LOSS_PER_MM = 1.5e-3
MEDIAN_ENERGY = 5e-3
WIDE_ANGLE_BELOW = 6e-3


@njit(cache=True, error_model="numpy")
def add_returning(
    block: Block,
    showers: Showers,
    p: Particle,
    shower: int,
    stream: np.random.Generator,
    targets: NDArray[np.int32],
    amounts: NDArray[np.float32],
) -> None:
    """Add what comes back of the library shower that has replaced this particle."""
    along, energies = showers.z, showers.energy
    for spot in range(showers.offsets[shower], showers.offsets[shower + 1]):
        if not 0 <= p.z + along[spot] - block.length < SLAB:
            continue
        for _ in range(int(energies[spot] / (SLAB * LOSS_PER_MM) + stream.random())):
            energy = MEDIAN_ENERGY * (1 / (1 - stream.random()) - 1)
            if 0 < energy < min(p.energy, HIGHEST[ELECTRON]):
                kind = ELECTRON if stream.random() < 0.5 else POSITRON
                x, y = p.x + showers.x[spot], p.y + showers.y[spot]
                spread = WIDE_ANGLE_BELOW / (WIDE_ANGLE_BELOW + energy)
                angles = spread * stream.standard_normal(), spread * stream.standard_normal()
                entering, heading = _circle(block, Particle(kind, energy, block.length, x, y, *angles))
                if is_inside(block, entering.z, entering.x, entering.y):
                    add_shower(block, showers, entering, heading, stream, targets, amounts)


@njit(cache=True, error_model="numpy")
def _circle(block: Block, p: Particle) -> tuple[Particle, float]:
    """Where a helix from the back face next enters the block or leaves the world, and its angle to z there.

    The particle's slopes are taken as angles. The search strides along the turn, and halves its stride
    each time that it oversteps.
    """
    radius = p.energy / (BEND * block.field) * (-1 if p.kind == POSITRON else 1)
    turned, stride = 0.0, math.copysign(math.pi / 8, radius)
    while True:
        heading = p.slope_x + turned + stride
        z = p.z + radius * (math.sin(heading) - math.sin(p.slope_x))
        x = p.x + radius * (math.cos(p.slope_x) - math.cos(heading))
        y = p.y + radius * (turned + stride) * p.slope_y
        has_entered = is_inside(block, z, x, y)
        is_gone = (
            z > block.length + MARGIN_MM or abs(x) > block.width / 2 + MARGIN_MM or abs(turned) > 2 * math.pi
        )
        if is_gone or (has_entered and abs(radius * stride) < 0.2):
            return Particle(p.kind, p.energy, z, x, y, 0.0, 0.0), heading
        if has_entered:
            stride /= 2
        else:
            turned += stride
