"""The numbers by which an event is compared with those of T′.

Showers give most sums a long tail. They hardly touch an event's faint cells, or its track in the layer where
that is weakest, while a wrong unit, noise or a second muon changes those in every event.
"""

from functools import partial

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.guards.quantities import Quantity
from calibray.muon.events import Events
from calibray.muon.guards.angles import steepness

_quantity = partial(Quantity, is_magnitude=True, is_summary=True)

QUANTITIES = (
    _quantity(name="the total deposit", unit="GeV"),
    _quantity(name="the number of cells that are hit"),
    _quantity(name="the deposit of a faint cell", unit="GeV", sides="high"),
    # A muon may stop, or leave through a side. At the front it has not yet, but it may have showered.
    _quantity(name="the track's least deposit in a layer", unit="GeV", sides="high"),
    _quantity(name="the least deposit in a front layer", unit="GeV", sides="low"),
    _quantity(name="the track's angle, for a muon that radiates so much,", in_bulk=True),
    _quantity(name="the angle between the track and direction_mrad", in_bulk=True),
    # Nuisance parameters push the fences so far out that a doubled threshold would pass them.
    _quantity(name="the deposit of a faint cell", unit="GeV", in_bulk=True),
)
# A layer's track is in the cells that have this share of its hottest cell's deposit.
HOT = 1 / 3
FRONT = 0.1
# A cell is faint if this share of the event's cells have less.
FAINT = 0.1


def measure(events: Events) -> NDArray[np.float64]:
    """A row of the `QUANTITIES` for each event."""
    layers, across, up = events.detector.cells
    whole, track = _by_layer(events.offsets, events.cell, events.deposit, layers, across * up)
    found = np.zeros((len(events), 3))
    for index, out in enumerate(found):
        deposit = events[index].deposit
        if len(deposit := deposit[deposit > 0]):
            faint = int(FAINT * len(deposit))
            out[:] = deposit.sum(dtype=np.float64), len(deposit), np.partition(deposit, faint)[faint]
    front = whole[:, : int(np.ceil(FRONT * layers))]
    return np.column_stack([found, track.min(axis=1), front.min(axis=1), steepness(events), found[:, 2]])


@njit(cache=True)
def _by_layer(offsets: NDArray, cell: NDArray, deposit: NDArray, layers: int, layer_cells: int) -> NDArray:
    """The deposit in each layer of each event: in all its cells, and in the hot ones."""
    sums = np.zeros((2, len(offsets) - 1, layers))
    for event in range(len(offsets) - 1):
        hit = offsets[event]
        for layer in range(layers):
            first, hottest = hit, 0.0
            while hit < offsets[event + 1] and cell[hit] < (layer + 1) * layer_cells:
                hit, hottest = hit + 1, max(hottest, deposit[hit])
            for energy in deposit[first:hit]:
                sums[0, event, layer] += energy
                sums[1, event, layer] += energy if energy >= HOT * hottest else 0
    return sums
