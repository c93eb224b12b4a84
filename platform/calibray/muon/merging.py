"""Events in coarser cells. A stored cell is never split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.muon.channels import Channels
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.muon.sections import Cells, Section, channel_count, grid_of, layer_count


def divides(cells: Cells, grid: Cells) -> bool:
    return not any(own % count for own, count in zip(grid, cells, strict=True))


def coarser(detector: Detector, sections: Sequence[Section]) -> Detector:
    """The same block in the cells of these sections, each of which must be a whole number of its own."""
    grid = grid_of(sections)
    if not divides(grid, detector.cells):
        valid = [", ".join(str(n) for n in range(1, own + 1) if own % n == 0) for own in detector.cells]
        raise InputError(
            f"{list(grid)} cells do not divide the data's {list(detector.cells)}: "
            f"z may be {valid[0]}; x may be {valid[1]}; y may be {valid[2]}"
        )
    if channel_count(sections) == np.prod(grid):
        return detector.model_copy(update={"cells": grid})
    cells = layer_count(sections), *grid[1:]
    return detector.model_copy(update={"cells": cells, "sections": tuple(sections)})


def merged(events: Events, detector: Detector) -> Events:
    """Each event in the cells of a `coarser` detector. Its energy is conserved."""
    if detector == events.detector:
        return events
    cells, target = Channels.of(detector).cells, _targets(events.detector, detector)
    offsets, channel, deposit = _merge(events.offsets, events.cell, events.deposit, target, len(cells))
    return replace(events, detector=detector, offsets=offsets, cell=cells[channel], deposit=deposit)


def misaligned(events: Events, detector: Detector, spread_mm: float, rng: np.random.Generator) -> Events:
    """With each layer of the coarser detector moved along x by whole cells, anew in each event."""
    fine, event = events.detector, events.event_of_hit()
    shifts = np.rint(rng.normal(0, spread_mm / fine.cell_size_mm[1], (len(events), detector.cells[0])))
    z, x, y = np.unravel_index(events.cell, fine.cells)
    x = x + shifts.astype(int)[event, _layers(fine, detector)[z]]
    kept = (x >= 0) & (x < fine.cells[1])
    return replace(
        events,
        offsets=np.searchsorted(event[kept], np.arange(len(events) + 1)),
        cell=np.ravel_multi_index((z[kept], x[kept], y[kept]), fine.cells).astype(np.int32),
        deposit=events.deposit[kept],
    )


def _layers(fine: Detector, detector: Detector) -> NDArray[np.int64]:
    """For each of the fine one's, the layer that holds it."""
    return np.searchsorted(np.cumsum(detector.thickness_mm), fine.centres_mm(0))


@lru_cache(16)
def _targets(fine: Detector, detector: Detector) -> NDArray[np.int32]:
    x, y = (np.arange(fine.cells[axis]) * detector.cells[axis] // fine.cells[axis] for axis in (1, 2))
    return Channels.of(detector).of_cell[np.ix_(_layers(fine, detector), x, y)].ravel()


@njit(cache=True)
def _merge(
    offsets: NDArray, cell: NDArray, deposit: NDArray, target: NDArray, count: int
) -> tuple[NDArray, NDArray, NDArray]:
    new_offsets, new_cell, new_deposit = np.zeros_like(offsets), np.empty_like(cell), np.empty_like(deposit)
    sums, filled = np.zeros(count), 0
    for event in range(len(offsets) - 1):
        for hit in range(offsets[event], offsets[event + 1]):
            sums[target[cell[hit]]] += deposit[hit]
        for coarse in range(count):
            if sums[coarse] > 0:
                new_cell[filled], new_deposit[filled], sums[coarse] = coarse, sums[coarse], 0
                filled += 1
        new_offsets[event + 1] = filled
    return new_offsets, new_cell[:filled], new_deposit[:filled]
