"""Where a detector's channels lie on its grid of cells, as tables for compiled code."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calibray.muon.detector import Detector
from calibray.muon.sections import Section, cuts


class Strips(NamedTuple):
    """How each layer is cut along one axis. Every table has a row for each layer.

    Attributes:
        of_cell: the strip that holds each cell of the grid.
        walls: in cells of the grid. Those beyond a layer's last repeat it.
        counts: of the strips.
    """

    of_cell: NDArray[np.int32]
    walls: NDArray[np.int32]
    counts: NDArray[np.int32]


@dataclass(frozen=True)
class Channels:
    """They are numbered by layer, then along x, then along y."""

    detector: Detector
    x: Strips
    y: Strips

    @staticmethod
    @lru_cache(16)
    def of(detector: Detector) -> Channels:
        sections = detector.sections or (Section.model_construct(cells=detector.cells),)
        layers = [section.counts[0] for section in sections]

        def strips(axis: int) -> Strips:
            grid = detector.cells[axis]
            own = [np.array([int(grid * cut) for cut in cuts(each.cells[axis])]) for each in sections]
            of_cell = [np.searchsorted(walls, np.arange(grid), "right") - 1 for walls in own]
            most = max(map(len, own))
            padded = [np.pad(walls, (0, most - len(walls)), "edge") for walls in own]
            tables = of_cell, padded, [len(walls) - 1 for walls in own]
            return Strips(*(np.repeat(table, layers, axis=0).astype(np.int32) for table in tables))

        return Channels(detector, strips(1), strips(2))

    @cached_property
    def of_cell(self) -> NDArray[np.int32]:
        """Shaped as the grid."""
        counts = self.x.counts * self.y.counts
        first = np.cumsum(counts, dtype=np.int32) - counts
        rows = first[:, None] + self.x.of_cell * self.y.counts[:, None]
        return rows[:, :, None] + self.y.of_cell[:, None, :]

    @cached_property
    def cells(self) -> NDArray[np.int32]:
        """For each channel, the cell at its middle, which stands for it in events."""
        x, y = ((each.walls[:, 1:] + each.walls[:, :-1]) // 2 for each in (self.x, self.y))
        layers, across, up = self.detector.cells
        every = (np.arange(layers)[:, None, None] * across + x[:, :, None]) * up + y[:, None, :]
        return every[self._areas > 0].astype(np.int32)

    @cached_property
    def volumes_mm3(self) -> NDArray[np.float64]:
        _, width, height = self.detector.cell_size_mm
        return (self._areas * width * height * self.detector.thickness_mm[:, None, None])[self._areas > 0]

    @cached_property
    def _areas(self) -> NDArray[np.int32]:
        return np.diff(self.x.walls)[:, :, None] * np.diff(self.y.walls)[:, None, :]
