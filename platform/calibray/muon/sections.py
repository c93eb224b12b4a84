"""Layers of unequal thickness, and cells that differ from layer to layer or along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Annotated

from pydantic import Field

from calibray.training.settings import Settings

MOST_ALONG_AXIS = 10_000

Whole = Annotated[int, Field(ge=1, le=MOST_ALONG_AXIS)]
Axis = Whole | Annotated[tuple[Whole, ...], Field(min_length=1, max_length=MOST_ALONG_AXIS)]
"""A number of equal cells, or each cell's relative width."""

Cells = tuple[int, int, int]


class Section(Settings):
    """A stretch of a detector along z, whose layers are all cut alike in x and y.

    Attributes:
        cells: along z, x and y.
        depth: its length, relative to those of the other sections.

    >>> Section(cells=(10, (4, 1, 1, 4), 2)).counts
    (10, 4, 2)
    """

    cells: tuple[Axis, Axis, Axis]
    depth: Whole = 1

    @property
    def counts(self) -> Cells:
        z, x, y = (len(widths(axis)) for axis in self.cells)
        return z, x, y


def widths(axis: Axis) -> tuple[int, ...]:
    return (1,) * axis if isinstance(axis, int) else axis


def cuts(axis: Axis) -> list[Fraction]:
    """The walls of its cells, from 0 to 1."""
    ends = [0, *accumulate(widths(axis))]
    return [Fraction(end, ends[-1]) for end in ends]


def layer_cuts(sections: Sequence[Section]) -> list[Fraction]:
    walls = cuts(tuple(section.depth for section in sections))
    return [Fraction(0)] + [
        front + (back - front) * cut
        for section, front, back in zip(sections, walls, walls[1:], strict=False)
        for cut in cuts(section.cells[0])[1:]
    ]


def grid_of(sections: Sequence[Section]) -> Cells:
    """The fewest equal cells of which each of theirs is a whole number.

    >>> grid_of([Section(cells=(2, 3, 1)), Section(cells=(1, (2, 6), 1), depth=2)])
    (6, 12, 1)
    """
    across = ([cut for section in sections for cut in cuts(section.cells[axis])] for axis in (1, 2))
    z, x, y = (math.lcm(*(cut.denominator for cut in walls)) for walls in (layer_cuts(sections), *across))
    return z, x, y


def channel_count(sections: Sequence[Section]) -> int:
    return sum(math.prod(section.counts) for section in sections)


def layer_count(sections: Sequence[Section]) -> int:
    return sum(section.counts[0] for section in sections)
