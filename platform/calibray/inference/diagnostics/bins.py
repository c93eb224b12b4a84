"""Coverage in bins, for a reader: over the space, along each parameter, and over the pairs that matter."""

import itertools
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from calibray.inference.diagnostics.regions import Bin, banded
from calibray.inference.diagnostics.trials import Grid, Trials

ROWS_PER_BIN = 200
# The fewest and the most bins along each axis, by the number of axes.
BINS = {1: (5, 20), 2: (3, 8), 3: (2, 4), 4: (2, 4)}
MOST_MAPS = 4


class View(BaseModel):
    """Bins that tile the bounds of the parameters numbered `axes`, and take all of the others."""

    axes: tuple[int, ...]
    bins: list[Bin]


def tile(trials: Trials, axes: Sequence[int]) -> list[Bin]:
    """Bins over these parameters, with the last running fastest."""
    grid = _grid(trials, axes)
    boxes = np.array([grid.box(cell, cell) for cell in np.ndindex(grid.shape)])
    cell, measured = grid.cells(), ~np.isnan(trials.length)
    rows, misses = trials.count(cell, len(boxes))
    cell, length = cell[measured], trials.length[measured]
    medians = [float(np.median(length[cell == each])) if each in cell else None for each in range(len(boxes))]
    return banded(boxes, rows, misses, medians)


def views(trials: Trials) -> list[View]:
    """With several parameters: each alone, then the pairs over which the coverage varies most."""
    axes = range(len(trials.space))
    if len(axes) == 1:
        return []
    pairs = sorted(itertools.combinations(axes, 2), key=lambda pair: -_variation(_grid(trials, pair)))
    shown = [*((axis,) for axis in axes), *pairs[:MOST_MAPS]]
    return [View(axes=each, bins=tile(trials, each)) for each in shown]


def _grid(trials: Trials, axes: Sequence[int]) -> Grid:
    fewest, most = BINS[len(axes)]
    cells = int(np.clip((len(trials) / ROWS_PER_BIN) ** (1 / len(axes)), fewest, most))
    return Grid.of(trials, axes, cells)


def _variation(grid: Grid) -> float:
    """Pearson's χ² for one miss rate in every cell, less its expectation, times the binomial variance."""
    rows, misses = grid.count().reshape(2, -1)
    rows, misses, rate = rows[rows > 0], misses[rows > 0], misses.sum() / rows.sum()
    return float(np.sum((misses - rate * rows) ** 2 / rows - rate * (1 - rate)))
