"""Summaries of an event other than the 28 features: its spectrum of deposits, its shape and its track."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from calibray.muon.detector import Detector
from calibray.muon.entry import find_entry
from calibray.muon.events import Events

SPECTRUM_EDGES_GEV = np.geomspace(1e-6, 1e2, 25)
"""The first and the last bin also take what lies beyond."""
RINGS = 12
SECTIONS = 10
PEAK_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)

Rows = NDArray[np.float64]


@dataclass(frozen=True)
class Profiles:
    """One row an event.

    Attributes:
        spectrum: the number of cells in each bin of deposit.
        radial_cells, radial_energy: cells and GeV in rings around the entry point.
        depth_energy: GeV in equal sections along z.
        across_x, across_y: the number of cells in equal sections along x and y.
        peaks: quantiles, over the layers, of each layer's largest deposit.
        bend, scatter: in each section along z, how far the layers' largest deposits lie from the entry
            point in x and in y, as the magnitude of their mean, in mm.
    """

    spectrum: Rows
    radial_cells: Rows
    radial_energy: Rows
    depth_energy: Rows
    across_x: Rows
    across_y: Rows
    peaks: Rows
    bend: Rows
    scatter: Rows

    @staticmethod
    def join(parts: list["Profiles"]) -> "Profiles":
        return Profiles(
            *(np.concatenate([getattr(p, field.name) for p in parts]) for field in fields(Profiles))
        )

    def for_classifier(self) -> dict[str, NDArray[np.float64]]:
        """Named columns. Shapes are divided by the event's size, since trees cannot divide."""
        cells, energy = self.spectrum.sum(axis=1, keepdims=True), self.depth_energy.sum(axis=1, keepdims=True)
        groups = {"cells": cells, "deposit": energy, "cells per GeV": cells / np.maximum(energy, 1e-9)}
        groups |= {"peaks": self.peaks, "bend": self.bend, "scatter": self.scatter}
        for name in ("spectrum", "radial_cells", "across_x", "across_y", "radial_energy", "depth_energy"):
            groups[name] = shares(getattr(self, name))
        return {
            f"{name}[{index}]" if rows.shape[1] > 1 else name: column
            for name, rows in groups.items()
            for index, column in enumerate(rows.T)
        }


def shares(rows: Rows) -> Rows:
    """Each row divided by its sum; a row of zeros stays so."""
    return rows / np.maximum(rows.sum(axis=1, keepdims=True), 1e-30)


def ring_edges_mm(detector: Detector) -> NDArray[np.float64]:
    """Rings that widen outwards. The last also takes what lies beyond."""
    return np.linspace(0, 1, RINGS + 1) ** 1.5 * 0.6 * max(detector.size_mm[1:])


def profiles(events: Events) -> Profiles:
    detector, count, deposit = events.detector, len(events), events.deposit
    (nz, nx, ny), event, entry = detector.cells, events.event_of_hit(), find_entry(events)
    z, x, y = np.unravel_index(events.cell, detector.cells)
    dx, dy = detector.centres_mm(1)[x] - entry.x[event], detector.centres_mm(2)[y] - entry.y[event]

    def tally(index: NDArray[np.integer], bins: int, weights: NDArray[np.floating] | None = None) -> Rows:
        return np.bincount(event * bins + index, weights, count * bins).reshape(count, bins).astype(float)

    ring = np.searchsorted(ring_edges_mm(detector)[1:-1] ** 2, dx**2 + dy**2)
    section, layer = z * SECTIONS // nz, event * nz + z
    peak = np.zeros(count * nz, np.float32)
    np.maximum.at(peak, layer, deposit)
    is_peak = (deposit == peak[layer]).astype(float)
    peaks_in_section = np.maximum(tally(section, SECTIONS, is_peak), 1)
    return Profiles(
        spectrum=tally(np.searchsorted(SPECTRUM_EDGES_GEV[1:-1], deposit), len(SPECTRUM_EDGES_GEV) - 1),
        radial_cells=tally(ring, RINGS),
        radial_energy=tally(ring, RINGS, deposit),
        depth_energy=tally(section, SECTIONS, deposit),
        across_x=tally(x * min(nx, 16) // nx, min(nx, 16)),
        across_y=tally(y * min(ny, 16) // ny, min(ny, 16)),
        peaks=np.quantile(peak.reshape(count, nz), PEAK_QUANTILES, axis=1).T.astype(float),
        bend=np.abs(tally(section, SECTIONS, is_peak * dx)) / peaks_in_section,
        scatter=np.abs(tally(section, SECTIONS, is_peak * dy)) / peaks_in_section,
    )
