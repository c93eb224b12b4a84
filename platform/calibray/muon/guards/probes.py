"""Made-up events for a model to store with its answers. They need no simulator, and fit any detector."""

import numpy as np
import pyarrow as pa

from calibray.muon.columns import DIRECTION
from calibray.muon.detector import Detector
from calibray.muon.events import Deposits, Events
from calibray.muon.files import rounded

EVENTS, SHOWER_HITS = 6, 150
IONISATION_GEV_PER_MM = 1e-3


def made_up_events(detector: Detector) -> pa.Table:
    """Bent tracks, each with one shower, from feeble to huge."""
    rng, cells, events = np.random.default_rng(0), np.array(detector.cells), []
    entries = rng.uniform(-0.1, 0.1, (EVENTS, 2))
    for (x, y), bend, shower_gev in zip(
        entries, np.geomspace(0.1, 0.002, EVENTS), np.geomspace(0.5, 200, EVENTS), strict=True
    ):
        depth = (np.arange(cells[0]) + 0.5) / cells[0]
        track = np.column_stack([depth, 0.5 + x + bend * depth**2, np.full(len(depth), 0.5 + y)])
        shower = rng.normal(track[rng.integers(len(track))], 0.05, (SHOWER_HITS, 3))
        places = (np.concatenate([track, shower]) * cells).astype(int).T
        cell, hit = np.unique(np.ravel_multi_index(places, detector.cells, "clip"), return_inverse=True)
        ionisation = IONISATION_GEV_PER_MM * detector.cell_size_mm[0] * rng.uniform(1, 1.3, len(track))
        energy = np.append(ionisation, shower_gev * rng.dirichlet(np.full(SHOWER_HITS, 0.4)) + 1e-5)
        events.append(Deposits(cell.astype(np.int32), rounded(np.bincount(hit, energy).astype(np.float32))))
    table = Events.from_deposits(events, detector).to_table()
    for name, entry, size in zip("xy", entries.T, detector.size_mm[1:], strict=True):
        table = table.append_column(name, pa.array(entry * size))
    return table.append_column(DIRECTION, pa.array(np.linspace(-1, 1, EVENTS)))
