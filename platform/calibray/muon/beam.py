"""The muons that enter the detector, each with a random stream of its own."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from calibray.muon.conditions import Conditions

Spectrum = Literal["uniform", "log"]

START_MM = -50.0
"""Muons start this far along z, before the front face."""
MARGIN_MM = 100.0
"""The vacuum and its field reach this far beyond each face. What goes further is lost."""
MRAD = 1e-3


@dataclass(frozen=True)
class Muon:
    """One incoming muon: its energy in GeV, and the stream that simulates it.

    Attributes:
        x, y: where its first direction meets the front face, in mm.
        angle_x_mrad, angle_y_mrad: that direction, as 1000 dx/dz and 1000 dy/dz.
        conditions: those that it meets, with a value for each nuisance parameter.
    """

    energy: float
    x: float
    y: float
    charge: int
    angle_x_mrad: float
    angle_y_mrad: float
    conditions: Conditions
    stream: np.random.Generator

    @property
    def slopes(self) -> tuple[float, float]:
        return MRAD * self.angle_x_mrad, MRAD * self.angle_y_mrad

    @property
    def start(self) -> tuple[float, float]:
        """Its x and y at `START_MM`."""
        return self.x + START_MM * self.slopes[0], self.y + START_MM * self.slopes[1]


@dataclass(frozen=True)
class Beam:
    """An endless, reproducible sequence of muons of either charge, uniform over a square.

    Every attribute enters the random streams, so beams that differ in anything share no muon. But with a
    `paired_spread_mrad`, the muons are those of the beam with that spread of angles, turned to their own.

    >>> beam = Beam("fast", 0, "uniform", (50.0, 8000.0), 20.0)
    >>> beam.muon(7).energy == beam.muon(7).energy != beam.muon(8).energy
    True
    """

    engine: str
    seed: int
    spectrum: Spectrum
    energy_gev: tuple[float, float]
    half_width_mm: float
    conditions: Conditions = field(default_factory=Conditions)
    paired_spread_mrad: float | None = None

    def muon(self, index: int, point: Sequence[float] = ()) -> Muon:
        """A `point` gives its energy and then its nuisance parameters, which are otherwise drawn."""
        low, high = map(float, self.energy_gev)
        name = f"{self.engine} {self.seed} {self.spectrum} {low} {high} {float(self.half_width_mm)} {index}"
        name = " ".join([name, *self._stated, *(repr(float(value)) for value in point)])
        stream = np.random.Generator(np.random.PCG64(int.from_bytes(hashlib.sha256(name.encode()).digest())))
        fraction, across, up, sign = stream.random(4)
        energy = (
            low + fraction * (high - low) if self.spectrum == "uniform" else low * (high / low) ** fraction
        )
        nuisance, conditions = self.conditions.nuisance, self._nominal
        energy, *values = point if len(point) else (energy, *(stream.uniform(*b) for b in nuisance.values()))
        if nuisance:
            conditions = conditions.model_copy(update=dict(zip(nuisance, map(float, values), strict=True)))
        angles = np.array([conditions.tilt_mrad, 0])
        if conditions.angle_spread_mrad if self.paired_spread_mrad is None else self.paired_spread_mrad:
            angles += conditions.angle_spread_mrad * stream.standard_normal(2)
        elif conditions.angle_spread_mrad:
            # A parallel beam draws no angles, and its showers need the numbers that come next.
            angles += conditions.angle_spread_mrad * stream.spawn(1)[0].standard_normal(2)
        # Files hold the truth in single precision; the simulators get the very same values.
        truth = np.array([energy, *(self.half_width_mm * (2 * u - 1) for u in (across, up)), *angles])
        energy, x, y, angle_x, angle_y = truth.astype(np.float32).tolist()
        return Muon(energy, x, y, 1 if sign < 0.5 else -1, angle_x, angle_y, conditions, stream)

    @cached_property
    def _stated(self) -> list[str]:
        paired = {} if self.paired_spread_mrad is None else {"angle_spread_mrad": self.paired_spread_mrad}
        stated = Conditions.model_validate(self.conditions.stated | paired).stated
        return [json.dumps(stated)] if stated else []

    @cached_property
    def _nominal(self) -> Conditions:
        return self.conditions.at({})
