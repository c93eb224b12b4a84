"""The faces, edges and corners of the parameter space, where critical values are hardest to get right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibray.inference.diagnostics.regions import Bin, banded
from calibray.inference.diagnostics.search.windows import Place, ScanWindows, nested
from calibray.inference.diagnostics.standard import NEAR, Standard
from calibray.inference.diagnostics.trials import Trials

# The outer radii of shells around a bound, as shares of the range. The first holds the rows on the bound,
# and `NEAR` is another.
RADII = np.concatenate([[0], NEAR * 2 ** (np.arange(-200, 46) / 8), [0.5]])
NEAR_SHELL = int(np.searchsorted(RADII, NEAR))
# Faces with more parameters at a bound are too many to search one by one, and lie within those that are.
MOST_AT_BOUNDS = 4
CORNERS_SHOWN = 16


@dataclass(frozen=True)
class Boundary:
    """For each parameter and row: whether its nearer bound is the upper, and its shell around that bound."""

    trials: Trials
    is_high: np.ndarray
    shell: np.ndarray

    @staticmethod
    def of(trials: Trials) -> Boundary:
        unit = trials.unit.T
        shell = [np.searchsorted(RADII * (1 + 1e-9), np.minimum(each, 1 - each)) for each in unit]
        return Boundary(trials, unit > 0.5, np.array(shell, np.uint8))

    @property
    def every_axis(self) -> range:
        return range(len(self.shell))

    def face_sizes(self) -> list[int]:
        """How many parameters are searched at their bounds together."""
        return sorted({*range(1, min(len(self.shell), MOST_AT_BOUNDS) + 1), len(self.shell)})

    def around(self, axes: Sequence[int]) -> ScanWindows:
        """Windows that grow from each face where these parameters are all at a bound."""
        return nested(self._count(axes), lambda face, shell: (self._box(axes, face, shell), None))

    def pooled(self) -> ScanWindows:
        """The rows with at least so many parameters near a bound: faults of faces alike add up in them."""
        shells = np.sort(self.shell, axis=0)

        def place(fewer: int, shell: int) -> Place:
            where = f"within {100 * RADII[shell]:.2g}% of the range from a bound" if shell else "on a bound"
            which = f"at least {fewer + 1} of the {len(shells)} parameters"
            which = "every parameter" if fewer + 1 == len(shells) else which
            shape = f"{which if len(shells) > 1 else self.trials.space.names[0]} {where}"
            return self.trials.hull(shells[fewer] <= shell), shape

        return nested(
            np.stack([self.trials.count(each.astype(int), len(RADII)) for each in shells], 1), place
        )

    def faces(self) -> list[Bin]:
        """The rows near the lower and the upper bound of each parameter in turn."""
        counts = [self._count([axis])[..., : NEAR_SHELL + 1].sum(axis=2) for axis in self.every_axis]
        boxes = [self._box([axis], side, NEAR_SHELL) for axis in self.every_axis for side in (0, 1)]
        return banded(np.array(boxes), *np.hstack(counts))

    def corners(self, standard: Standard) -> tuple[list[Bin], int]:
        """The corners that cover least, and how many of all have too few rows near them.

        Each reaches as far in as it takes to hold enough, and at most to the middle.
        """
        if len(self.shell) == 1:
            return [], 0
        counts = self._count(self.every_axis).cumsum(axis=2)
        reach = np.minimum(np.sum(counts[0] < standard.rows_to_look, axis=1), len(RADII) - 1)
        boxes = [self._box(self.every_axis, corner, shell) for corner, shell in enumerate(reach)]
        bins = banded(np.array(boxes), *counts[:, np.arange(len(reach)), reach])
        lowest = sorted(bins, key=lambda each: each.pull(standard.level))[:CORNERS_SHOWN]
        return lowest, int(np.sum(reach > NEAR_SHELL))

    def _count(self, axes: Sequence[int]) -> np.ndarray:
        face = np.zeros(len(self.trials), np.int32)
        for axis in axes:
            face = 2 * face + self.is_high[axis]
        group = face * len(RADII) + self.shell[list(axes)].max(axis=0)
        return self.trials.count(group, 2 ** len(axes) * len(RADII)).reshape(2, -1, len(RADII))

    def _box(self, axes: Sequence[int], face: int, shell: int) -> np.ndarray:
        spans = {}
        for bit, axis in enumerate(reversed(axes)):
            parameter, reach = self.trials.space.parameters[axis], RADII[shell]
            is_high = face >> bit & 1
            if parameter.values:
                # A value in the very middle counts as nearer to the lower bound.
                last = len(parameter.values) - 1
                steps = min(int(reach * (1 + 1e-9) * last), (last - is_high) // 2)
                span = np.take(parameter.values, [last - steps, last] if is_high else [0, steps])
            else:
                span = parameter.from_unit(np.array([1 - reach, 1] if is_high else [0, reach]))
            spans[axis] = span.tolist()
        return self.trials.box(spans)
