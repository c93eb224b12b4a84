"""An event in the frame of its track: a few numbers for each layer, from the hits alone.

The track is the smoothest path through each layer's hottest cells. A 5 × 5 patch of cells around it holds
the cores of the showers: their energies carry the spectrum of the deposits, and their imbalance places the
track within its cell, which is what shows the bend. Two wide rings hold the halo. The frame is mirrored so
that the track drifts towards +x and lies towards +y, so an event and its mirror images give the same numbers.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.muon.beam import MRAD, START_MM
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.networks.direction import Direction

# Distances from the track are in cells, the larger of those in x and in y. The patch's rim gathers all cells
# out to PATCH_REACH, and the first ring of the halo those out to RING_REACH.
SIDE, PATCH_REACH, RING_REACH = 5, 4, 8

# Where each quantity stands among a layer's numbers, after the patch's energies.
HALO = 25  # the energy in each ring
COUNT = 27  # the non-empty cells in the patch, and beyond
CENTROID = 29  # in x, of the middle 3 × 3 cells, in cells from the track's
DRIFT = 30  # in x, of the track's cell from the first layer's
TRUTH = 31  # where a simulation put the muon, measured like DRIFT; NaN if that is not known
NUMBERS = 32
LINE = 32  # only with a `Direction`: how far the expected angle alone moves the track, in cells like DRIFT

# Energies are in units of what a minimum-ionising muon leaves in a layer of lead tungstate, and enter
# as log(E + FAINT).
IONISATION_GEV_PER_MM = 1e-3
FAINT = 0.003
# What a step to the next cell costs the track, against the logarithm of the energies along it.
STEP_COST = 1.0


def track_frame(events: Events, direction: Direction | None = None) -> NDArray[np.float16]:
    """`(events, layers, NUMBERS)`, or one number more with a `direction`, for any segmentation."""
    detector = events.detector
    unit = IONISATION_GEV_PER_MM * detector.cell_size_mm[0]
    truth = _true_path(events)
    frames, signs = _frames(events.offsets, events.cell, events.deposit, truth, *detector.cells, unit)
    if direction is not None:
        line = np.outer(signs * MRAD * direction.expected_mrad(events), detector.centres_mm(0))
        frames = np.dstack([frames, line / detector.cell_size_mm[1]])
    return frames.astype(np.float16)


def bend_mm_gev(detector: Detector) -> float:
    """A muon's deflection at the back face times its energy: 0.3 B L² / 2, with L from its start.

    >>> round(bend_mm_gev(Detector()))
    1300
    """
    return 0.299792e-3 * detector.field_tesla * (detector.size_mm[0] - START_MM) ** 2 / 2


def depths(detector: Detector) -> NDArray[np.float64]:
    """Each layer's share of the way from the muon's start to the back face."""
    return (detector.centres_mm(0) - START_MM) / (detector.size_mm[0] - START_MM)


def _true_path(events: Events) -> NDArray[np.float64]:
    """An unscattered muon's x in each layer, in cells. The field, along y, turns charge +1 towards −x."""
    detector = events.detector
    if events.x is None or events.charge is None or events.energy is None:
        return np.full((len(events), detector.cells[0]), np.nan)
    bend = -events.charge * bend_mm_gev(detector) / events.energy
    path = events.x[:, None] + bend[:, None] * depths(detector) ** 2
    if events.angle_x_mrad is not None:
        path += np.outer(MRAD * events.angle_x_mrad, detector.centres_mm(0))
    return (path - detector.centres_mm(1)[0]) / detector.cell_size_mm[1]


@njit(cache=True)
def _frames(
    offsets: NDArray, cell: NDArray, deposit: NDArray, truth: NDArray, nz: int, nx: int, ny: int, unit: float
) -> tuple[NDArray, NDArray]:
    """The frames, and −1 for each that is mirrored in x."""
    frames, signs = np.zeros((len(offsets) - 1, nz, NUMBERS), np.float32), np.empty(len(offsets) - 1)
    for event in range(len(frames)):
        frame, cells = frames[event], cell[offsets[event] : offsets[event + 1]]
        energy = deposit[offsets[event] : offsets[event + 1]]
        row = cells // np.int32(ny)
        z = row // np.int32(nx)
        x, y = row - z * np.int32(nx), cells - row * np.int32(ny)
        track_x, track_y = _track(z, x, energy, nz, nx, unit), _track(z, y, energy, nz, ny, unit)
        for hit in range(len(cells)):
            layer = z[hit]
            _add_hit(frame, layer, x[hit] - track_x[layer], y[hit] - track_y[layer], energy[hit] / unit)
        sign_x, sign_y = _orientation(frame, track_x, track_y)
        signs[event] = sign_x
        for layer in range(nz):
            _finish(frame[layer], sign_x, sign_y)
            frame[layer, DRIFT] = sign_x * (track_x[layer] - track_x[0])
            frame[layer, TRUTH] = sign_x * (truth[event, layer] - track_x[0])
    return frames, signs


@njit(cache=True)
def _track(z: NDArray, across: NDArray, energy: NDArray, layers: int, width: int, unit: float) -> NDArray:
    """The track's cell along one axis in each layer: the best path (Viterbi) through the hottest cells."""
    score = np.zeros((layers, width), np.float32)
    for hit in range(len(z)):
        score[z[hit], across[hit]] = max(score[z[hit], across[hit]], energy[hit])
    origin = np.zeros((layers, width), np.int64)
    for layer in range(layers):
        for here in range(width):
            best, origin[layer, here] = score[layer - 1, here] if layer else 0.0, here
            for there in (here - 1, here + 1):
                if layer and 0 <= there < width and score[layer - 1, there] - STEP_COST > best:
                    best, origin[layer, here] = score[layer - 1, there] - STEP_COST, there
            score[layer, here] = best + np.log(np.float32(score[layer, here] / unit + FAINT))
    track = np.full(layers, np.argmax(score[-1]))
    for layer in range(layers - 1, 0, -1):
        track[layer - 1] = origin[layer, track[layer]]
    return track


@njit(cache=True, inline="always")
def _add_hit(frame: NDArray, layer: int, dx: int, dy: int, energy: float) -> None:
    distance, rim = max(abs(dx), abs(dy)), SIDE // 2
    in_patch = SIDE * (rim + min(max(dx, -rim), rim)) + rim + min(max(dy, -rim), rim)
    frame[layer, in_patch if distance <= PATCH_REACH else HALO + (distance > RING_REACH)] += energy
    frame[layer, COUNT + (distance > PATCH_REACH)] += 1


@njit(cache=True)
def _centroid(numbers: NDArray) -> tuple[float, float]:
    """Of the middle 3 × 3 cells of a layer's patch, in x and in y."""
    total, x, y = FAINT, 0.0, 0.0
    for dx in range(-1, 2):
        for dy in range(-1, 2):
            energy = numbers[HALO // 2 + SIDE * dx + dy]
            total, x, y = total + energy, x + dx * energy, y + dy * energy
    return x / total, y / total


@njit(cache=True)
def _orientation(frame: NDArray, track_x: NDArray, track_y: NDArray) -> tuple[int, int]:
    """The signs of the drift in x, and of the offset in y. A single layer has no drift, only offsets."""
    drift, offset, layers = 0.0, 0.0, len(frame)
    for layer in range(layers):
        x, y = _centroid(frame[layer])
        drift += (2 * layer - layers + 1 if layers > 1 else 1) * (track_x[layer] - track_x[0] + x)
        offset += track_y[layer] - track_y[0] + y
    return -1 if drift < 0 else 1, -1 if offset < 0 else 1


@njit(cache=True)
def _finish(numbers: NDArray, sign_x: int, sign_y: int) -> None:
    """Mirror a layer's sums, and take their logarithms."""
    numbers[CENTROID] = sign_x * _centroid(numbers)[0]
    sums, rim = numbers[:HALO].copy(), SIDE // 2
    for dx in range(-rim, rim + 1):
        for dy in range(-rim, rim + 1):
            numbers[HALO // 2 + SIDE * dx + dy] = sums[HALO // 2 + SIDE * sign_x * dx + sign_y * dy]
    for index in range(CENTROID):
        numbers[index] = np.log(numbers[index] + np.float32(FAINT if index < COUNT else 1))
