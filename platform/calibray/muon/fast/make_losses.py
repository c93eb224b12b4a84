"""Tabulate how muons and electrons lose energy in lead tungstate. `make_library` runs this."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibray.muon.fast import library
from calibray.muon.fast.library import BINS_PER_DECADE, FRACTIONS, NODES

RANGE_CUT_MM = 0.7
MUON_MASS, PROTON_MASS = 0.105658, 0.938272
MASS_NUMBERS = (207.2, 183.84, 16.0, 16.0, 16.0, 16.0)
MOLECULES_PER_MM3 = 8.28e-3 / sum(MASS_NUMBERS) * 6.02214e23


def photonuclear(energy: float, loss: NDArray[np.float64], nucleons: float) -> NDArray[np.float64]:
    """dσ/d ln ε in mm² for a muon to pass ε GeV to a nucleus.

    The formula is Borog and Petrukhin's, with the shadowing and the 0.2 GeV threshold that Geant4 uses.
    """
    scale2, scale = 0.4, math.sqrt(0.4)
    v = loss / energy
    shadowed = 0.22 * nucleons + 0.78 * nucleons**0.89
    real_photon = (49.2 + 11.1 * np.log(loss) + 151.8 / np.sqrt(loss)) * 1e-28
    above = energy**2 * (1 - v) / MUON_MASS**2 * (1 + MUON_MASS**2 * v**2 / (scale2 * (1 - v)))
    below = 1 + loss / scale * (1 + scale / (2 * PROTON_MASS) + loss / scale)
    flux = v - 1 + (1 - v + v**2 / 2 * (1 + 2 * MUON_MASS**2 / scale2)) * np.log(above / below)
    allowed = (loss > 0.2) & (loss < energy - PROTON_MASS / 2)
    return np.where(allowed, np.maximum(flux, 0) * shadowed * real_photon / (137.036 * math.pi), 0)


def write_losses(g4: Any) -> None:
    """Difference Geant4's cross-sections above a threshold, which include screening and the LPM effect."""
    calculator, material = g4.G4EmCalculator(), f"G4_{library.MATERIAL}"
    electron = calculator.ComputeEnergyCutFromRangeCut(RANGE_CUT_MM, "e-", material)
    photon = calculator.ComputeEnergyCutFromRangeCut(RANGE_CUT_MM, "gamma", material)
    processes = {
        "e-": {"eIoni": electron, "eBrem": photon},
        "mu-": {"muIoni": electron, "muBrems": photon, "muPairProd": electron},
    }
    edges = np.geomspace(library.LOWEST_FRACTION, 1, FRACTIONS + 1)
    rate, continuous = np.zeros((2, NODES, 4, FRACTIONS), np.float32), np.zeros((2, NODES))
    for node in range(NODES):
        energy = library.LOWEST_NODE * 10 ** (node / BINS_PER_DECADE)
        for row, (particle, cuts) in enumerate(processes.items()):
            for index, (process, cut) in enumerate(cuts.items()):
                where = (energy * g4.GeV, particle, process, material)
                thresholds = np.maximum(edges * energy * g4.GeV, cut)
                above = [calculator.ComputeCrossSectionPerVolume(*where, low) for low in thresholds]
                rate[row, node, index] = np.maximum(-np.diff(above), 0)
                continuous[row, node] += calculator.ComputeDEDX(*where, cut) / g4.GeV
        middles, width = energy * np.sqrt(edges[1:] * edges[:-1]), math.log(10) / BINS_PER_DECADE
        per_molecule = sum(photonuclear(energy, middles, nucleons) for nucleons in MASS_NUMBERS)
        rate[1, node, library.PHOTONUCLEAR] = MOLECULES_PER_MM3 * per_molecule * width
    np.savez_compressed(library.LOSSES_FILE, rate=rate, continuous=continuous)
