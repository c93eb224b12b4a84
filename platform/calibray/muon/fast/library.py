"""What the fast simulator knows about lead tungstate. `make_library` computes it with Geant4.

Lengths are in mm and energies in GeV.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

SHOWERS_FILE = Path(__file__).with_name("showers.parquet")
LOSSES_FILE = Path(__file__).with_name("losses.npz")

MATERIAL = "PbWO4"
FIELD_TESLA = 2.0
ELECTRON_MASS = 0.000511
BEND = 0.2998e-3
"""The curvature per mm of 1 GeV in 1 T."""

# Particles. Those before MUON have showers in the library.
KNOCK_ON, ELECTRON, POSITRON, PHOTON, HADRON, MUON = range(6)
LOWEST = (1e-3 / 10**0.125, 1e-4, 1e-4, 1e-4 / 10**0.125, 0.1)
HIGHEST = (0.1, 1.0, 1.0, 1.0, 10.0)
BINS_PER_DECADE = 16

# Processes, and the grids on which their rates are tabulated.
IONISATION, BREMSSTRAHLUNG, PAIR_PRODUCTION, PHOTONUCLEAR = range(4)
LOWEST_NODE = 1.0
NODES = 5 * BINS_PER_DECADE + 1
LOWEST_FRACTION = 1e-9
FRACTIONS = 9 * BINS_PER_DECADE

ACROSS_MM = 0.25
ALONG_MM = 2.0
"""The units of a spot's stored position."""


class Showers(NamedTuple):
    """Frozen showers, as spots of energy.

    Each starts at the origin along z. Those of particle p in energy bin b are numbered from
    `first[p, b]` up to `first[p, b + 1]`. Shower s has the spots from `offsets[s]` up to `offsets[s + 1]`.
    """

    first: NDArray[np.int64]
    offsets: NDArray[np.int64]
    z: NDArray[np.float32]
    x: NDArray[np.float32]
    y: NDArray[np.float32]
    energy: NDArray[np.float32]


class Losses(NamedTuple):
    """How electrons (0) and muons (1) lose energy, at energies spaced evenly in the logarithm.

    Attributes:
        cumulative: by particle and energy, the running sum of the rate per mm over each process's
            bins in the logarithm of the fraction lost.
        continuous: by particle and energy, the loss per mm to transfers too small to be tracked.
    """

    cumulative: NDArray[np.float64]
    continuous: NDArray[np.float64]


def energy_bins(particle: int) -> int:
    return round(BINS_PER_DECADE * np.log10(HIGHEST[particle] / LOWEST[particle]))


@cache
def showers() -> Showers:
    table = pq.ParquetFile(SHOWERS_FILE).read(use_threads=False)
    bins = max(map(energy_bins, range(MUON))) + 1
    order = table["particle"].to_numpy().astype(int) * bins + table["bin"].to_numpy()
    first = np.searchsorted(order, np.arange(MUON * bins)).reshape(MUON, bins)
    offsets = np.concatenate([[0], np.cumsum(pc.list_value_length(table["z"]).to_numpy())], dtype=np.int64)
    units = {"z": ALONG_MM, "x": ACROSS_MM, "y": ACROSS_MM, "energy": 1.0}
    spots = [pc.list_flatten(table[name]).to_numpy() * np.float32(unit) for name, unit in units.items()]
    return Showers(first, offsets, *spots)


@cache
def losses() -> Losses:
    with np.load(LOSSES_FILE) as file:
        rate, continuous = file["rate"].astype(float), file["continuous"]
    return Losses(np.cumsum(rate.reshape(2, NODES, -1), axis=2), continuous)
