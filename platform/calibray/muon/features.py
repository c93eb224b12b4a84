"""The inputs of the boosted trees: the sum of hard cells, and the 28 features.

They follow Kieseler et al. (Eur. Phys. J. C 82, 79). docs/muon-data.md defines each one.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.muon.clusters import cluster_features, largest_window
from calibray.muon.entry import EntryPoints, find_entry
from calibray.muon.events import Events

NAMES = (
    *("eabove", "ea1", "eb1", "rmom", "rmom1", "xmom", "ymom"),
    *("r2m", "r2m1", "r2m2", "r2m3", "r2m4", "r2m5"),
    *("nclu", "ncellmax", "eclumax", "epercell", "avgcells", "maxdepthx", "maxdepthy", "maxdepthz"),
    *("nclu1", "ncellmax1", "eclumax1", "epercell1", "avgcells_off_trk"),
    *("maxsum", "emeas"),
)
# The other features are numbers of cells or of clusters.
UNITS = {
    **dict.fromkeys(("eabove", "ea1", "eb1", "maxsum", "emeas"), "GeV"),
    **dict.fromkeys(("eclumax", "epercell", "eclumax1", "epercell1"), "GeV"),
    **dict.fromkeys(("rmom", "rmom1"), "mm"),
    **dict.fromkeys(("xmom", "ymom"), "GeV mm"),
    **dict.fromkeys((name for name in NAMES if name.startswith("r2m")), "mm²"),
}

# In single precision, like the deposits: a stored 0.1 is not above 0.1.
HARD_GEV = np.float32(0.1)
SOFT_GEV = np.float32(0.01)
SECTION_MM = 400.0
BEND_WEIGHT_MM = 50.0
MAX_MOMENTUM_GEV = 10_000.0


def hard_sum(events: Events) -> NDArray[np.float32]:
    """The energy in cells above 0.1 GeV, for each event."""
    hard = np.flatnonzero(events.deposit > HARD_GEV)
    event = np.searchsorted(events.offsets, hard, side="right") - 1
    return np.bincount(event, events.deposit[hard], len(events)).astype(np.float32)


def features(events: Events, true_entry: bool = False) -> NDArray[np.float32]:
    """One row for each event, in the order of `NAMES`. What an event lacks gives 0.

    Args:
        true_entry: measure from the simulation's entry point, as the paper does, and not from the one
            that the hits give.
    """
    if not true_entry:
        entry = find_entry(events)
    elif events.x is None or events.y is None:
        raise InputError("the true entry point is asked for, but the events have no columns x and y")
    else:
        entry = EntryPoints(events.x, events.y)
    detector = events.detector
    column, row = (
        np.clip(
            position / detector.cell_size_mm[axis] + detector.cells[axis] / 2, 0, detector.cells[axis] - 1
        )
        for axis, position in ((1, entry.x), (2, entry.y))
    )
    tower = column.astype(np.int64) * detector.cells[2] + row.astype(np.int64)
    z, x, y = map(detector.centres_mm, range(3))
    result = np.zeros((len(events), len(NAMES)), np.float32)
    for index, out in enumerate(result):
        event = events[index]
        _fill(
            out,
            event.cell,
            event.deposit,
            z,
            x - entry.x[index],
            y - entry.y[index],
            tower[index],
            detector.field_tesla,
        )
    return result


@njit(cache=True, inline="always")
def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else 0.0


@njit(cache=True)
def _momentum(halves: NDArray[np.float64], field: float) -> float:
    """0.3 B R for the circle centred at z = 0 through two centroids, given as rows of Σw, Σwx and Σwz."""
    if halves[0, 0] == 0 or halves[1, 0] == 0 or field == 0:
        return 0.0
    x1, z1 = halves[0, 1] / halves[0, 0], halves[0, 2] / halves[0, 0]
    x2, z2 = halves[1, 1] / halves[1, 0], halves[1, 2] / halves[1, 0]
    if x1 == x2:
        return MAX_MOMENTUM_GEV
    radius = math.hypot((x2 - x1) / 2 + (z2**2 - z1**2) / (2 * (x2 - x1)), z1)
    return min(0.3 * abs(field) * radius / 1000, MAX_MOMENTUM_GEV)


@njit(cache=True)
def _fill(
    out: NDArray[np.float32],
    cell: NDArray[np.int32],
    deposit: NDArray[np.float32],
    z: NDArray[np.float64],
    dx: NDArray[np.float64],
    dy: NDArray[np.float64],
    tower: int,
    field: float,
) -> None:
    """One event's features, from the cells' centres relative to its entry point."""
    nz, nx, ny = len(z), len(dx), len(dy)
    weight = np.exp(-np.abs(dy) / BEND_WEIGHT_MM)
    sections, halves = np.zeros((5, 2)), np.zeros((2, 3))
    hard = medium = soft = moment_x = moment_y = hard_x = hard_y = 0.0
    hit = 0
    for layer in range(nz):
        total = spread = weighted = weighted_x = 0.0
        while hit < len(cell) and cell[hit] < (layer + 1) * nx * ny:
            i, j = divmod(np.uint32(cell[hit] - layer * nx * ny), np.uint32(ny))
            energy = np.float64(deposit[hit])
            total += energy
            moment_x += energy * dx[i]
            moment_y += energy * dy[j]
            spread += energy * (dx[i] ** 2 + dy[j] ** 2)
            weighted += energy * weight[j]
            weighted_x += energy * weight[j] * dx[i]
            if energy > HARD_GEV:
                hard += energy
                hard_x += energy * dx[i]
                hard_y += energy * dy[j]
            elif energy > SOFT_GEV:
                medium += energy
            else:
                soft += energy
            hit += 1
        section, half = min(int(z[layer] / SECTION_MM), 4), int(2 * layer + 1 >= nz)
        sections[section, 0] += total
        sections[section, 1] += spread
        halves[half, 0] += weighted
        halves[half, 1] += weighted_x
        halves[half, 2] += weighted * z[layer]
    total = hard + medium + soft
    out[0], out[1], out[2] = hard, medium, soft
    out[3], out[4] = _ratio(math.hypot(moment_x, moment_y), total), _ratio(math.hypot(hard_x, hard_y), hard)
    out[5], out[6] = moment_x + hard_x, moment_y + hard_y
    out[7] = _ratio(sections[:, 1].sum(), total)
    for section in range(5):
        out[8 + section] = _ratio(sections[section, 1], sections[section, 0])
    is_hard, not_hard = np.flatnonzero(deposit > HARD_GEV), deposit * (deposit <= HARD_GEV)
    clusters = cluster_features(cell[is_hard], deposit[is_hard], nx, ny, tower)
    for index in range(8):
        out[13 + index] = clusters[0, index]
    for index in range(5):
        out[21 + index] = clusters[1, index]
    out[26] = largest_window(cell, not_hard, nz, nx, ny, tower)
    out[27] = _momentum(halves, field)
