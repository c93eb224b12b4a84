"""The designs that a scan makes up. Their cells are whole numbers of the job's, so they share its events."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, groupby, product

import numpy as np

from calibray.muon.detector import Detector
from calibray.muon.sections import Axis, Cells, Section, widths
from calibray.muon.segmentation.costs import Costs
from calibray.muon.segmentation.designs import Design

# A core of fine cells reaches this far beyond the beam, in mm.
CORE_MARGINS_MM = (2, 10)
# Which layers are cut across: all, or those in so many stations from the front to the back.
STATIONS = (0, 3, 4)
# Each station takes this share of the length, and the layers between them are this many times thicker.
STATION_SHARE, THICKER = 0.12, 2
FILLS_BUDGET = 0.75


@dataclass(frozen=True)
class Candidate:
    """`layers` is how many the whole length would have at the thickness of those that are cut across."""

    layers: int
    x: Axis
    y: Axis
    stations: int = 0

    def design(self, grid: Cells) -> Design:
        thick = max(round(STATION_SHARE * grid[0]), 1)
        if not self.stations or self.stations * (thick + 1) > grid[0] or self.x == self.y == 1:
            return Design(cells=(_parts(grid[0], self.layers), self.x, self.y))
        is_station = np.full(grid[0], False)
        for start in np.rint(np.linspace(0, grid[0] - thick, self.stations)).astype(int):
            is_station[start : start + thick] = True
        sections = []
        for is_cut, run in groupby(is_station):
            depth = len(list(run))
            layers = max(round(self.layers * depth / grid[0] / (1 if is_cut else THICKER)), 1)
            across = (self.x, self.y) if is_cut else (1, 1)
            sections.append(Section(cells=(_parts(depth, layers), *across), depth=depth))
        return Design(sections=tuple(sections))


ONE_CELL = Candidate(1, 1, 1)


@dataclass(frozen=True)
class Candidates:
    """Those for a `block` whose muons enter within `beam_mm` of its axis."""

    block: Detector
    beam_mm: float
    costs: Costs

    @cached_property
    def axes(self) -> tuple[list[Axis], list[Axis]]:
        """The ways to cut x and y, from few cells to many: equal ones, or a core between two wide ones."""
        found = []
        for grid, cell_mm in zip(self.block.cells[1:], self.block.cell_size_mm[1:], strict=True):
            ways: list[Axis] = [n for n in range(1, grid + 1) if grid % n == 0]
            for width, margin in product(range(1, grid // 4 + 1), CORE_MARGINS_MM):
                cells = int(np.ceil(2 * (self.beam_mm + margin) / cell_mm / width))
                cells += (grid - cells * width) % 2
                rim, odd = divmod(grid - cells * width, 2)
                if rim > width and not odd and width & (width - 1) == 0:
                    ways.append((rim, *[width] * cells, rim))
            found.append(sorted(dict.fromkeys(ways), key=lambda axis: len(widths(axis))))
        return found[0], found[1]

    @cached_property
    def span(self) -> tuple[float, float]:
        """The cost of one cell, and that of the finest design if it is more."""
        least = self.cost(ONE_CELL)
        return least, max(self.costs(Design(cells=self.block.cells)), least)

    def cost(self, candidate: Candidate) -> float:
        return self.costs(candidate.design(self.block.cells))

    def filling(self, candidate: Candidate, budget: float) -> Candidate | None:
        """With the most layers that the budget pays for, if more of them never cost less."""
        low, high = 0, self.block.cells[0]
        while low < high:
            middle = (low + high + 1) // 2
            fits = self.cost(replace(candidate, layers=middle)) <= budget
            low, high = (middle, high) if fits else (low, middle - 1)
        return replace(candidate, layers=low) if low else None

    def drawn(self, budgets: Sequence[float], rng: np.random.Generator) -> Iterator[Candidate | None]:
        """Most fill one of the budgets, in turn. The rest fill any, on a logarithmic scale."""
        (xs, ys), (least, most) = self.axes, self.span
        for index in count():
            # The field bends in x, so fine cells are likelier to pay there.
            x, y = (
                xs[rng.integers(len(xs), size=rng.integers(1, 3)).max()],
                ys[rng.integers(len(ys), size=2).min()],
            )
            is_free = rng.random() > FILLS_BUDGET
            budget = least * (most / least) ** rng.random() if is_free else budgets[index % len(budgets)]
            yield self.filling(Candidate(1, x, y, int(rng.choice([0, *STATIONS]))), budget)

    def near(self, candidate: Candidate, budget: float, rng: np.random.Generator) -> Candidate | None:
        """With x, y or the stations changed a little, or several of them, and filling the budget."""
        x, y = (
            ways[np.clip(ways.index(own) + round(rng.normal(0, 1.5)), 0, len(ways) - 1)]
            for ways, own in zip(self.axes, (candidate.x, candidate.y), strict=True)
        )
        stations = int(rng.choice([candidate.stations, candidate.stations, *STATIONS]))
        return self.filling(Candidate(candidate.layers, x, y, stations), budget)


def _parts(cells: int, count: int) -> Axis:
    """So many parts of these cells, as equal as whole numbers can be.

    >>> _parts(50, 10), _parts(10, 3)
    (10, (3, 4, 3))
    """
    if cells % count == 0:
        return count
    return tuple(np.diff(np.rint(np.linspace(0, cells, count + 1))).astype(int).tolist())
