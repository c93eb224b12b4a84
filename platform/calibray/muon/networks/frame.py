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
from calibray.muon.channels import Channels, Strips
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
# With sections, DRIFT is in the cells of the grid, and layers end with four more numbers: their share of the
# length, their depth, and the width and the height of the track's channel, in those cells.
GEOMETRY = 4

# Energies are in units of what a minimum-ionising muon leaves in a layer of lead tungstate, and enter
# as log(E + FAINT).
IONISATION_GEV_PER_MM = 1e-3
FAINT = 0.003
# What a step to the next cell costs the track, against the logarithm of the energies along it.
STEP_COST = 1.0


def track_frame(events: Events, direction: Direction | None = None) -> NDArray[np.float16]:
    """`(events, layers, NUMBERS)`, then any LINE and any GEOMETRY, for any segmentation."""
    detector, channels = events.detector, Channels.of(events.detector)
    units, truth = IONISATION_GEV_PER_MM * detector.thickness_mm, _true_path(events)
    hits = events.offsets, events.cell, events.deposit
    frames, signs, sizes = _frames(*hits, truth, channels.x, channels.y, units)
    if direction is not None:
        line = np.outer(signs * MRAD * direction.expected_mrad(events), detector.centres_mm(0))
        frames = np.dstack([frames, (line / detector.cell_size_mm[1]).astype(np.float16)])
    if detector.sections:
        along = np.column_stack([detector.thickness_mm / detector.size_mm[0], depths(detector)])
        frames = np.dstack([frames, np.broadcast_to(along.astype(np.float32), sizes.shape), sizes])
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
    offsets: NDArray, cell: NDArray, deposit: NDArray, truth: NDArray, xs: Strips, ys: Strips, units: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The frames; −1 for each that is mirrored in x; and the sizes of the track's channels."""
    count, nz, nx, ny = len(offsets) - 1, len(units), xs.of_cell.shape[1], ys.of_cell.shape[1]
    frames, signs = np.zeros((count, nz, NUMBERS), np.float32), np.empty(count)
    sizes, places = np.empty((count, nz, 2), np.float32), np.empty((nz, 2))
    for event in range(count):
        frame, cells = frames[event], cell[offsets[event] : offsets[event + 1]]
        energy = deposit[offsets[event] : offsets[event + 1]]
        row = cells // np.int32(ny)
        z = row // np.int32(nx)
        x, y = row - z * np.int32(nx), cells - row * np.int32(ny)
        for hit in range(len(cells)):
            x[hit], y[hit] = xs.of_cell[z[hit], x[hit]], ys.of_cell[z[hit], y[hit]]
        track_x, track_y = _track(z, x, energy, xs, units), _track(z, y, energy, ys, units)
        for hit in range(len(cells)):
            at = z[hit]
            _add_hit(frame, at, x[hit] - track_x[at], y[hit] - track_y[at], energy[hit] / units[at])
        for layer in range(nz):
            places[layer, 0], sizes[event, layer, 0] = _strip(xs.walls[layer], track_x[layer])
            places[layer, 1], sizes[event, layer, 1] = _strip(ys.walls[layer], track_y[layer])
        sign_x, sign_y = _orientation(frame, places, sizes[event])
        signs[event] = sign_x
        for layer in range(nz):
            _finish(frame[layer], sign_x, sign_y)
            frame[layer, DRIFT] = sign_x * (places[layer, 0] - places[0, 0])
            frame[layer, TRUTH] = sign_x * (truth[event, layer] - places[0, 0])
    return frames, signs, sizes


@njit(cache=True, inline="always")
def _strip(walls: NDArray, index: int) -> tuple[float, float]:
    """Its middle, from that of the grid's first cell, and its width."""
    return (walls[index] + walls[index + 1] - 1) / 2, float(walls[index + 1] - walls[index])


@njit(cache=True)
def _track(z: NDArray, across: NDArray, energy: NDArray, strips: Strips, units: NDArray) -> NDArray:
    """The track's strip along one axis in each layer: the best path (Viterbi) through the hottest cells.

    It comes free from a strip that its own overlaps, and at a cost from the next on either side.
    """
    of_cell, walls, counts = strips
    score = np.zeros((len(units), counts.max()), np.float32)
    for hit in range(len(z)):
        score[z[hit], across[hit]] = max(score[z[hit], across[hit]], energy[hit])
    origin = np.zeros(score.shape, np.int64)
    for layer in range(len(units)):
        for here in range(counts[layer]):
            best = -np.inf if layer else 0.0
            if layer:
                first = of_cell[layer - 1, walls[layer, here]]
                last = of_cell[layer - 1, walls[layer, here + 1] - 1]
                for there in range(first, last + 1):
                    if score[layer - 1, there] > best:
                        best, origin[layer, here] = score[layer - 1, there], there
                for there in (first - 1, last + 1):
                    if 0 <= there < counts[layer - 1] and score[layer - 1, there] - STEP_COST > best:
                        best, origin[layer, here] = score[layer - 1, there] - STEP_COST, there
            score[layer, here] = best + np.log(np.float32(score[layer, here] / units[layer] + FAINT))
    track = np.full(len(units), np.argmax(score[-1, : counts[-1]]))
    for layer in range(len(units) - 1, 0, -1):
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
def _orientation(frame: NDArray, places: NDArray, sizes: NDArray) -> tuple[int, int]:
    """The signs of the drift in x, and of the offset in y, to which narrow channels say most.

    A single layer has no drift, only offsets.
    """
    drift, offset, layers, weights = 0.0, 0.0, len(frame), 1 / sizes.astype(np.float64) ** 2
    middle = (weights[:, 0] * np.arange(layers)).sum() / weights[:, 0].sum()
    for layer in range(layers):
        x, y = _centroid(frame[layer])
        lever = layer - middle if layers > 1 else 1
        drift += weights[layer, 0] * lever * (places[layer, 0] - places[0, 0] + x * sizes[layer, 0])
        offset += weights[layer, 1] * (places[layer, 1] - places[0, 1] + y * sizes[layer, 1])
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
