"""A search for the region of θ that undercovers most, with a significance that allows for the search.

Every window at several widths gets the signed root of a binomial likelihood ratio. The lowest of them is
compared with its own distribution, simulated for the same rows with the coverage that is tolerated.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse, special

from calibray.inference.grids import grid_points

SIMULATIONS = 2000
# Other widths need this many more standard errors, which leaves most of the power to the tenths.
HANDICAP = 0.5
# The cells along each axis, and the sides in cells of the cubes that are searched. The first is the
# smallest that holds a tenth of the range.
CELLS = {1: 100, 2: 19, 3: 13, 4: 7}
SIDES = {1: (10, 2, 5, 20, 40, 100), 2: (6, 3, 10, 19), 3: (6, 4, 13), 4: (4, 2, 7)}


@dataclass(frozen=True)
class Scan:
    """Boxes in the unit cube, shaped `(windows, p, 2)`, with the rows that each holds and covers.

    Attributes:
        is_tenth: which boxes are a tenth of the range.
        cells: which cells each box is made of, and `cell_rows`, the rows in each cell.
    """

    boxes: np.ndarray
    rows: np.ndarray
    covered: np.ndarray
    is_tenth: np.ndarray
    cells: sparse.csr_array
    cell_rows: np.ndarray

    @staticmethod
    def of(unit: np.ndarray, covered: np.ndarray) -> Scan:
        parameters = unit.shape[1]
        count = CELLS[parameters]
        edges = [np.arange(count + 1) / count] * parameters
        families = [[_sliding(edges[0], side)] * parameters for side in SIDES[parameters]]
        if parameters == 1:
            # Where rows crowd, as at the low end of a range of decades, narrower windows can be tested.
            by_rank = np.quantile(unit[:, 0], np.arange(41) / 40, method="lower")
            by_rank[-1] = 1
            by_rank = np.unique(by_rank)
            families += [[_sliding(by_rank, side)] for side in (1, 2, 4) if side < len(by_rank)]
            edges = [np.union1d(edges[0], by_rank)]
        else:
            slab, whole = _sliding(edges[0], max(count // 10, 1)), np.array([[0.0, 1.0]])
            families += [
                [slab if axis == thin else whole for axis in range(parameters)] for thin in range(parameters)
            ]
        boxes = [np.array(list(itertools.product(*family))) for family in families]
        cells = sparse.vstack(
            [reduce(sparse.kron, map(_membership, family, edges)) for family in families]
        ).tocsr()
        cell_rows, cell_covered = count_in_cells(unit, covered, edges)
        is_tenth = np.arange(cells.shape[0]) < len(boxes[0])
        return Scan(
            np.concatenate(boxes), cells @ cell_rows, cells @ cell_covered, is_tenth, cells, cell_rows
        )

    def scores(self, coverage: float) -> np.ndarray:
        """How many standard errors each window lies above this coverage, plus its handicap."""
        return self._scores(self.covered[:, None], coverage)[:, 0]

    def p_value(self, coverage: float) -> float:
        """The chance of a window as low as the lowest, if every θ had this coverage."""
        rng = np.random.default_rng(0)
        lowest, as_low = self.scores(coverage).min(), 0
        for _ in range(SIMULATIONS // 250):
            covered = self.cells @ rng.binomial(self.cell_rows[:, None], coverage, (len(self.cell_rows), 250))
            as_low += np.sum(self._scores(covered, coverage).min(axis=0) <= lowest)
        return (as_low + 1) / (SIMULATIONS + 1)

    def _scores(self, covered: np.ndarray, coverage: float) -> np.ndarray:
        return _signed_root(covered, self.rows[:, None], coverage) + HANDICAP * ~self.is_tenth[:, None]


def count_in_cells(
    unit: np.ndarray, covered: np.ndarray, edges: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the covered rows, in each cell of a grid."""
    cell, size = cell_of(unit, edges), np.prod([len(axis) - 1 for axis in edges])
    return np.bincount(cell, minlength=size), np.bincount(cell[covered], minlength=size)


def cell_of(unit: np.ndarray, edges: list[np.ndarray]) -> np.ndarray:
    # A θ that is on an edge but for rounding, as on a grid, belongs to the cell above.
    indices = [
        np.searchsorted(axis[1:-1], column + 1e-12, "right")
        for axis, column in zip(edges, unit.T, strict=True)
    ]
    return np.ravel_multi_index(tuple(indices), [len(axis) - 1 for axis in edges])


def cell_boxes(edges: list[np.ndarray]) -> np.ndarray:
    """Each cell's limits, shaped `(cells, p, 2)`."""
    return np.stack(
        [grid_points([axis[:-1] for axis in edges]), grid_points([axis[1:] for axis in edges])], axis=-1
    )


def lower_limit(covered: np.ndarray, rows: np.ndarray, risk: float) -> np.ndarray:
    """Clopper and Pearson's one-sided limit on a binomial probability.

    >>> lower_limit(np.array([10, 0]), np.array([10, 10]), 0.05).round(3)  # 0.05 ** (1 / 10)
    array([0.741, 0.   ])
    """
    return np.where(covered > 0, special.betaincinv(np.maximum(covered, 1), rows - covered + 1, risk), 0.0)


def _sliding(edges: np.ndarray, side: int) -> np.ndarray:
    return np.column_stack([edges[:-side], edges[side:]])


def _membership(windows: np.ndarray, edges: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(((windows[:, :1] <= edges[:-1]) & (edges[1:] <= windows[:, 1:])).astype(np.int64))


def _signed_root(covered: np.ndarray, rows: np.ndarray, coverage: float) -> np.ndarray:
    expected = rows * coverage
    deviance = special.rel_entr(covered, expected) + special.rel_entr(rows - covered, rows - expected)
    return np.sign(covered - expected) * np.sqrt(2 * np.maximum(deviance, 0))
