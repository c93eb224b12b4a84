"""Make the fast simulator's two data files with Geant4, in about a minute.

python -m calibray.muon.fast.make_library
"""

import math
import os
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from calibray.muon.detector import Detector
from calibray.muon.fast import library
from calibray.muon.fast.library import BINS_PER_DECADE, HADRON, KNOCK_ON, MUON
from calibray.muon.files import rounded
from calibray.muon.geant4 import datasets

# Wide enough to reach the far side of the paper's detector, and narrow enough that neutrons escape as they do there.
BLOCK = Detector(cells=(1, 1, 1), size_mm=(2000, 160, 160), field_tesla=library.FIELD_TESLA)
ORIGIN_MM = 400.0
NAMES = (["e-"], ["e-"], ["e+"], ["gamma"], ["pi+", "pi-"])
RANGE_CUT_MM = 0.7
ELECTRON_MASS, MUON_MASS, PROTON_MASS = 0.000511, 0.105658, 0.938272


def photonuclear(energy: float, loss: NDArray[np.float64], nucleons: float) -> NDArray[np.float64]:
    """dσ/d ln ε in mm² for a muon to pass ε GeV to a nucleus.

    The formula is Borog and Petrukhin's (Proc. 14th Int. Cosmic Ray Conf. 6, 1949), as Geant4 uses it.
    """
    scale2, scale = 0.4, math.sqrt(0.4)
    v = np.minimum(loss / energy, 1 - 1e-9)
    shadowed = 0.22 * nucleons + 0.78 * nucleons**0.89
    photon = (49.2 + 11.1 * np.log(loss) + 151.8 / np.sqrt(loss)) * 1e-28
    above = energy**2 * (1 - v) / MUON_MASS**2 * (1 + MUON_MASS**2 * v**2 / (scale2 * (1 - v)))
    below = 1 + loss / scale * (1 + scale / (2 * PROTON_MASS) + loss / scale)
    flux = v - 1 + (1 - v + v**2 / 2 * (1 + 2 * MUON_MASS**2 / scale2)) * np.log(above / below)
    allowed = (loss > 0.2) & (loss < energy - PROTON_MASS / 2)
    return np.where(allowed, np.maximum(flux, 0) * shadowed * photon / (137.036 * math.pi), 0)


def tabulate_losses(g4: Any, material: Any) -> None:
    """Difference Geant4's cross-sections above a threshold, which include screening and the LPM effect."""
    calculator, name = g4.G4EmCalculator(), material.GetName()
    electron, photon = (
        calculator.ComputeEnergyCutFromRangeCut(RANGE_CUT_MM, p, name) for p in ("e-", "gamma")
    )
    processes = {
        "e-": {"eIoni": electron, "eBrem": photon},
        "mu-": {"muIoni": electron, "muBrems": photon, "muPairProd": electron},
    }
    edges = np.geomspace(library.LOWEST_FRACTION, 1, library.FRACTIONS + 1)
    rate = np.zeros((2, library.NODES, 4, library.FRACTIONS), np.float32)
    continuous = np.zeros((2, library.NODES))
    for node in range(library.NODES):
        energy = library.LOWEST_NODE * 10 ** (node / BINS_PER_DECADE)
        for row, (particle, cuts) in enumerate(processes.items()):
            for index, (process, cut) in enumerate(cuts.items()):
                where = (energy * g4.GeV, particle, process, name)
                thresholds = np.maximum(edges * energy * g4.GeV, cut)
                above = [calculator.ComputeCrossSectionPerVolume(*where, t) for t in thresholds]
                rate[row, node, index] = np.maximum(-np.diff(above), 0)
                continuous[row, node] += calculator.ComputeDEDX(*where, cut) / g4.GeV
        losses, width = energy * np.sqrt(edges[1:] * edges[:-1]), math.log(10) / BINS_PER_DECADE
        for index in range(material.GetNumberOfElements()):
            nucleons = material.GetElement(index).GetA() / (g4.g / g4.mole)
            atoms = material.GetDensity() / (g4.g * nucleons) * g4.Avogadro * MASS_FRACTIONS[round(nucleons)]
            rate[1, node, library.PHOTONUCLEAR] += atoms * width * photonuclear(energy, losses, nucleons)
    np.savez_compressed(library.LOSSES_FILE, rate=rate.astype(np.float32), continuous=continuous)


MASS_FRACTIONS = {16: 0.140637, 184: 0.404011, 207: 0.455352}


def shower_count(particle: int, energy: float) -> int:
    """Small showers are cheap to store and used most often, so they get the most variety."""
    if particle == HADRON:
        return 6 if energy < 1 else 2
    return int(np.clip(10 * energy**-0.45, 12, 160))


def record_showers(world: Any, steps: list[tuple[float, ...]]) -> list[dict[str, Any]]:
    random, rows = np.random.default_rng(0), []
    for particle in range(MUON):
        for index in range(library.energy_bins(particle)):
            low = library.LOWEST[particle] * 10 ** (index / BINS_PER_DECADE)
            count = shower_count(particle, low)
            for number in range(count):
                energy = low * 10 ** ((number + 0.5) / count / BINS_PER_DECADE)
                # A knock-on electron leaves at the angle that two-body kinematics gives it.
                cosine = math.sqrt(energy / (energy + 2 * ELECTRON_MASS)) if particle == KNOCK_ON else 1.0
                sine, azimuth = math.sqrt(1 - cosine**2), random.uniform(0, 2 * math.pi)
                direction = (cosine, sine * math.cos(azimuth), sine * math.sin(azimuth))
                name, seeds = NAMES[particle][number % len(NAMES[particle])], random.integers(1, 2**31, 4)
                steps.clear()
                world.shoot(name, energy, (ORIGIN_MM, 0, 0), seeds.tolist(), direction)
                rows.append({"particle": particle, "bin": index, "steps": np.array(steps).reshape(-1, 8)})
    return rows
