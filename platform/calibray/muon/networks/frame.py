"""An event in the frame of its track: a few numbers for each layer, from the hits alone.

The track is the smoothest path through each layer's hottest cells. Around it, a layer's cells fall into square
rings. Ring energies carry the spectrum of the deposits, and their imbalances place the track within its cell,
which is what shows the bend. The frame is mirrored so that the track drifts towards +x and +y, so an event and
its mirror images give the same numbers.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.events import Events

# A cell at distance d from the track, the larger of its distances in x and in y, is in ring RING_OF[min(d, 9)].
RING_OF = np.array([0, 1, 2, 3, 3, 4, 4, 4, 4, 5])
RINGS = 6

# Where each quantity stands among a layer's numbers. Pairs are x then y.
ENERGY = 0  # each ring's
NEIGHBOUR = 6  # the energy in the cells at −x, +x, −y and +y
HOTTEST = 10  # the most energy in a cell beyond the first ring
COUNT = 11  # the non-empty cells within two rings, and beyond
IMBALANCE = 13  # pairs for the first ring, the second, and the rest
CENTROID = 19  # of the track's cell and the first ring, in cells from the track's
DRIFT = 21  # of the track's cell from the first layer's, in cells
NUMBERS = 23

# Energies are in units of what a minimum-ionising muon leaves in a layer of lead tungstate, and enter
# as log(E + FAINT).
IONISATION_GEV_PER_MM = 1e-3
FAINT = 0.003
# What a step to the next cell costs the track, against the logarithm of the energies along it.
STEP_COST = 1.0


def track_frame(events: Events) -> NDArray[np.float16]:
    """`(events, layers, NUMBERS)`, for any segmentation."""
    unit = IONISATION_GEV_PER_MM * events.detector.cell_size_mm[0]
    frames = _frames(events.offsets, events.cell, events.deposit, *events.detector.cells, unit)
    return frames.astype(np.float16)


@njit(cache=True)
def _frames(
    offsets: NDArray, cell: NDArray, deposit: NDArray, nz: int, nx: int, ny: int, unit: float
) -> NDArray:
    frames = np.zeros((len(offsets) - 1, nz, NUMBERS), np.float32)
    for event, frame in enumerate(frames):
        cells = cell[offsets[event] : offsets[event + 1]].astype(np.uint32)
        energy = deposit[offsets[event] : offsets[event + 1]] * np.float32(1 / unit)
        row = cells // np.uint32(ny)
        z = row // np.uint32(nx)
        x, y = row - z * np.uint32(nx), cells - row * np.uint32(ny)
        track_x, track_y = _track(z, x, energy, nz, nx), _track(z, y, energy, nz, ny)
        frame[:, DRIFT], frame[:, DRIFT + 1] = track_x - track_x[0], track_y - track_y[0]
        for hit in range(len(cells)):
            layer = z[hit]
            _add_hit(
                frame,
                layer,
                np.int64(x[hit]) - track_x[layer],
                np.int64(y[hit]) - track_y[layer],
                energy[hit],
            )
        for layer_numbers in frame:
            _normalise(layer_numbers)
        _mirror(frame, 0)
        _mirror(frame, 1)
    return frames


@njit(cache=True)
def _track(z: NDArray, across: NDArray, energy: NDArray, layers: int, width: int) -> NDArray:
    """The track's cell along one axis in each layer: the best path (Viterbi) through the hottest cells."""
    score = np.zeros((layers, width), np.float32)
    for hit in range(len(z)):
        score[z[hit], across[hit]] = max(score[z[hit], across[hit]], energy[hit])
    score = np.log(score + np.float32(FAINT))
    origin = np.zeros((layers, width), np.int64)
    for layer in range(1, layers):
        before = score[layer - 1]
        for here in range(width):
            best, origin[layer, here] = before[here], here
            for there in (here - 1, here + 1):
                if 0 <= there < width and before[there] - STEP_COST > best:
                    best, origin[layer, here] = before[there] - STEP_COST, there
            score[layer, here] += best
    track = np.full(layers, np.argmax(score[-1]))
    for layer in range(layers - 1, 0, -1):
        track[layer - 1] = origin[layer, track[layer]]
    return track


@njit(cache=True, inline="always")
def _add_hit(frame: NDArray, layer: int, dx: int, dy: int, energy: float) -> None:
    distance = max(abs(dx), abs(dy))
    ring = RING_OF[min(distance, len(RING_OF) - 1)]
    frame[layer, ENERGY + ring] += energy
    frame[layer, COUNT + (ring > 2)] += 1
    if ring > 0:
        pair, share = IMBALANCE + 2 * (min(ring, 3) - 1), energy / distance
        frame[layer, pair] += share * dx
        frame[layer, pair + 1] += share * dy
    if ring > 1:
        frame[layer, HOTTEST] = max(frame[layer, HOTTEST], energy)
    elif abs(dx) + abs(dy) == 1:
        frame[layer, NEIGHBOUR + (dx > 0 if dx else 2 + (dy > 0))] = energy


@njit(cache=True)
def _normalise(numbers: NDArray) -> None:
    """From sums to numbers of order one."""
    core, first, second = numbers[ENERGY : ENERGY + 3]
    rest = numbers[ENERGY + 3 : ENERGY + RINGS].sum()
    for axis in range(2):
        numbers[CENTROID + axis] = numbers[IMBALANCE + axis] / (core + first + FAINT)
        for ring, energy in enumerate((first, second, rest)):
            numbers[IMBALANCE + 2 * ring + axis] /= energy + 10 * FAINT
    for index in range(COUNT):
        numbers[index] = np.log(numbers[index] + FAINT)
    for index in (COUNT, COUNT + 1):
        numbers[index] = np.log1p(numbers[index])


@njit(cache=True)
def _mirror(frame: NDArray, axis: int) -> None:
    """Reflect along an axis if the track drifts the negative way."""
    depth = np.linspace(0, 1, len(frame)) ** 2
    position = frame[:, DRIFT + axis] + frame[:, CENTROID + axis]
    # A single layer has no drift, and is turned by its centroid.
    if ((depth - depth.mean() if len(frame) > 1 else depth + 1) * position).sum() < 0:
        for pair in range(IMBALANCE, NUMBERS, 2):
            frame[:, pair + axis] *= -1
        low, high = NEIGHBOUR + 2 * axis, NEIGHBOUR + 2 * axis + 1
        frame[:, low], frame[:, high] = frame[:, high].copy(), frame[:, low].copy()
