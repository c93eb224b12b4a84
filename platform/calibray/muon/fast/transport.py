"""Follow a muon, and every particle too energetic for the library of showers.

Lengths are in mm and energies in GeV. The formulae are those of the Particle Data Group's review
"Passage of particles through matter".
"""

import math

import numpy as np
from numba import njit

from calibray.muon.beam import START_MM
from calibray.muon.fast.deposition import Block, Particle, add_track, is_inside
from calibray.muon.fast.leakage import SHOWER_LENGTH, add_returning
from calibray.muon.fast.library import (
    BEND,
    BINS_PER_DECADE,
    BREMSSTRAHLUNG,
    ELECTRON,
    ELECTRON_MASS,
    FRACTIONS,
    HADRON,
    HIGHEST,
    IONISATION,
    KNOCK_ON,
    LOWEST_FRACTION,
    LOWEST_NODE,
    MUON,
    NODES,
    PAIR_PRODUCTION,
    PHOTON,
    POSITRON,
    Losses,
    Showers,
)
from calibray.muon.fast.showers import SPOTS_AT_ONCE, add_shower

RADIATION_LENGTH = 8.925
CONVERSION_LENGTH = 11.8
"""A photon's mean free path at a few GeV: a little over 9/7 of the radiation length."""
PION_INTERACTION_LENGTH = 240.0
PION_MASS = 0.1396
PION_IONISATION = 1.2e-3
PION_TRANSVERSE_MOMENTUM = 0.3
SCATTERING = 0.015
"""Rossi's 21.2 MeV / √2: momentum × the r.m.s. angle in one plane, after one radiation length."""
STRAGGLING = 4.4e-8
"""Bohr's variance per mm of the loss to electrons too soft to track: ξ times their highest energy."""
LONGEST_STEP = 10.0
MUON_AT_REST = 0.1


@njit(cache=True, inline="always")
def _moved(p: Particle, step: float, kick_x: float, kick_y: float, loss: float) -> Particle:
    x, y = p.x + step * (p.slope_x + kick_x / 2), p.y + step * (p.slope_y + kick_y / 2)
    return Particle(p.kind, p.energy - loss, p.z + step, x, y, p.slope_x + kick_x, p.slope_y + kick_y)


@njit(cache=True, inline="always")
def _child(parent: Particle, kind: int, energy: float) -> Particle:
    return Particle(kind, energy, parent.z, parent.x, parent.y, parent.slope_x, parent.slope_y)


@njit(cache=True, error_model="numpy")
def carry(
    p: Particle,
    charge: int,
    block: Block,
    losses: Losses,
    waiting: list[Particle],
    stream: np.random.Generator,
) -> Particle:
    """Carry a muon, electron or positron from one interaction to the next, until it leaves or is slow."""
    row, slowest = (1, MUON_AT_REST) if p.kind == MUON else (0, HIGHEST[ELECTRON])
    while is_inside(block, p.z, p.x, p.y):
        if p.energy < slowest:
            if p.kind != MUON:
                waiting.append(p)
            break
        # Drawing one of the two neighbouring energies interpolates between their tables.
        node = int(BINS_PER_DECADE * math.log10(p.energy / LOWEST_NODE) + stream.random())
        node = min(max(node, 0), NODES - 1)
        rate = losses.cumulative[row, node, -1]
        step = min(stream.standard_exponential() / rate, LONGEST_STEP) + 1e-9
        mean = losses.continuous[row, node]
        loss = stream.standard_gamma(step * mean**2 / STRAGGLING) * STRAGGLING / mean
        spread = SCATTERING / p.energy * math.sqrt(step / RADIATION_LENGTH)
        kick_x = spread * stream.standard_normal() - charge * BEND * block.field * step / p.energy
        start, p = p, _moved(p, step, kick_x, spread * stream.standard_normal(), loss)
        add_track(block, start, p, loss)
        if step < LONGEST_STEP and is_inside(block, p.z, p.x, p.y):
            choice = np.searchsorted(losses.cumulative[row, node], rate * stream.random())
            process, fraction = divmod(choice, FRACTIONS)
            loss = p.energy * LOWEST_FRACTION ** (1 - (fraction + stream.random()) / FRACTIONS)
            _emit(p, process, loss, waiting, stream)
            p = _child(p, p.kind, p.energy - loss)
    return p


@njit(cache=True, inline="always")
def _emit(
    p: Particle, process: int, loss: float, waiting: list[Particle], stream: np.random.Generator
) -> None:
    if process == IONISATION:
        waiting.append(_child(p, KNOCK_ON if loss < HIGHEST[KNOCK_ON] else ELECTRON, loss))
    elif process == BREMSSTRAHLUNG:
        waiting.append(_child(p, PHOTON, loss))
    elif process == PAIR_PRODUCTION:
        asymmetry = (2 * stream.random() - 1) * math.sqrt(max(1 - 4 * ELECTRON_MASS / loss, 0))
        waiting.append(_child(p, ELECTRON, loss * (1 - asymmetry) / 2 - ELECTRON_MASS))
        waiting.append(_child(p, POSITRON, loss * (1 + asymmetry) / 2 - ELECTRON_MASS))
    else:
        waiting.append(_child(p, HADRON, loss - PION_MASS))


@njit(cache=True)
def _convert(photon: Particle, waiting: list[Particle], stream: np.random.Generator) -> None:
    """Make a pair, whose electron takes the share u with a density of 1 − 4u(1 − u)/3."""
    photon = _moved(photon, CONVERSION_LENGTH * stream.standard_exponential(), 0.0, 0.0, 0.0)
    share = stream.random()
    while stream.random() > 1 - 4 / 3 * share * (1 - share):
        share = stream.random()
    waiting.append(_child(photon, ELECTRON, share * photon.energy))
    waiting.append(_child(photon, POSITRON, (1 - share) * photon.energy))


@njit(cache=True)
def _fragment(hadron: Particle, block: Block, waiting: list[Particle], stream: np.random.Generator) -> None:
    """Split an interacting hadron into pions, as in the Heitler-Matthews model.

    A third are neutral, and decay to photons at once. The others fly on to interactions of their own.
    """
    shares = stream.standard_exponential(int(2 * math.log(hadron.energy))) ** 2
    for share in shares / shares.sum():
        energy = share * hadron.energy
        spread = PION_TRANSVERSE_MOMENTUM / max(energy, 1.0)
        kick_x, kick_y = spread * stream.standard_normal(), spread * stream.standard_normal()
        pion = _moved(_child(hadron, HADRON, energy), 0.0, kick_x, kick_y, 0.0)
        if stream.random() < 1 / 3:
            first = stream.random() * energy
            waiting.append(_child(pion, PHOTON, first))
            waiting.append(_child(pion, PHOTON, energy - first))
        else:
            flight = min(PION_INTERACTION_LENGTH * stream.standard_exponential(), energy / PION_IONISATION)
            waiting.append(_moved(pion, flight, 0.0, 0.0, flight * PION_IONISATION))
            add_track(block, pion, waiting[-1], flight * PION_IONISATION)


@njit(cache=True, error_model="numpy", fastmath=True)
def shoot(
    energy: float,
    x: float,
    y: float,
    slope_x: float,
    slope_y: float,
    charge: int,
    block: Block,
    losses: Losses,
    showers: Showers,
    stream: np.random.Generator,
) -> None:
    """Add to the block all that one muon leaves in it."""
    bend = charge * BEND * block.field * START_MM / energy
    waiting = [_moved(Particle(MUON, energy, START_MM, x, y, slope_x, slope_y), -START_MM, bend, 0.0, 0.0)]
    targets, amounts = np.empty((2, SPOTS_AT_ONCE), np.int32), np.empty((2, SPOTS_AT_ONCE), np.float32)
    while waiting:
        p = waiting.pop()
        if p.energy <= 0 or not is_inside(block, p.z, p.x, p.y):
            continue
        if p.kind == MUON:
            carry(p, charge, block, losses, waiting, stream)
        elif p.energy < HIGHEST[p.kind]:
            shower = add_shower(block, showers, p, 0.0, stream, targets, amounts)
            if shower >= 0 and block.field and p.z > block.length - SHOWER_LENGTH:
                add_returning(block, showers, p, shower, stream, targets, amounts)
        elif p.kind == PHOTON:
            _convert(p, waiting, stream)
        elif p.kind == HADRON:
            _fragment(p, block, waiting, stream)
        else:
            carry(p, 1 if p.kind == POSITRON else -1, block, losses, waiting, stream)
