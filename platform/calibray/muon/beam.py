"""The muons that enter the detector, each with a random stream of its own."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

Spectrum = Literal["uniform", "log"]

START_MM = -50.0
"""Muons start this far along z, before the front face, and fly parallel to z."""
MARGIN_MM = 100.0
"""The vacuum and its field reach this far beyond each face. What goes further is lost."""


@dataclass(frozen=True)
class Muon:
    """One incoming muon: energy in GeV, entry point in mm, and the stream that simulates it."""

    energy: float
    x: float
    y: float
    charge: int
    stream: np.random.Generator


@dataclass(frozen=True)
class Beam:
    """An endless, reproducible sequence of muons of either charge, uniform over a square.

    Every attribute enters the random streams, so beams that differ in anything share no muon.

    >>> beam = Beam("fast", 0, "uniform", (50.0, 8000.0), 20.0)
    >>> beam.muon(7).energy == beam.muon(7).energy != beam.muon(8).energy
    True
    """

    engine: str
    seed: int
    spectrum: Spectrum
    energy_gev: tuple[float, float]
    half_width_mm: float

    def muon(self, index: int) -> Muon:
        low, high = map(float, self.energy_gev)
        name = f"{self.engine} {self.seed} {self.spectrum} {low} {high} {float(self.half_width_mm)} {index}"
        stream = np.random.Generator(np.random.PCG64(int.from_bytes(hashlib.sha256(name.encode()).digest())))
        fraction, across, up, sign = stream.random(4)
        energy = (
            low + fraction * (high - low) if self.spectrum == "uniform" else low * (high / low) ** fraction
        )
        # Files hold the truth in single precision; the simulators get the very same values.
        truth = np.array([energy, *(self.half_width_mm * (2 * u - 1) for u in (across, up))], np.float32)
        energy, x, y = truth.tolist()
        return Muon(energy, x, y, 1 if sign < 0.5 else -1, stream)
