"""Windows that slide along each parameter, and take all of the others: the tenths, and other widths.

They overlap so much that Bonferroni's correction would waste their power. So the least of their p-values
is compared with its own distribution, simulated for the same rows at the tolerated miss rate.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibray.inference.diagnostics.binomial import critical_count, lower_limit, tail
from calibray.inference.diagnostics.search.windows import Finding, ScanWindows
from calibray.inference.diagnostics.standard import RISK
from calibray.inference.diagnostics.trials import Grid, Trials

CELLS = 100
# In hundredths of the range.
TENTH, OTHER_WIDTHS = 10, (2, 5, 20, 40, 100)
# The p-values of other widths count this many times larger, which leaves most of the power to the tenths.
HANDICAP = 6
SIMULATIONS, SIMULATIONS_AT_ONCE = 4000, 500


@dataclass(frozen=True)
class Slabs:
    """Along one parameter, each window runs from the cell `start` to the one before `stop`."""

    cell_rows: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    is_tenth: np.ndarray
    windows: ScanWindows

    @staticmethod
    def along(trials: Trials, axis: int) -> Slabs:
        grid = Grid.of(trials, [axis], CELLS)
        counts, (cells,) = grid.count(), grid.shape
        widths = list(dict.fromkeys(max(cells * width // 100, 1) for width in (TENTH, *OTHER_WIDTHS)))
        start = np.concatenate([np.arange(cells - width + 1) for width in widths])
        stop = np.concatenate([np.arange(width, cells + 1) for width in widths])
        rows, misses = _sums(counts.T, start, stop).T
        windows = ScanWindows(rows, misses, lambda each: (grid.box([start[each]], [stop[each] - 1]), None))
        return Slabs(counts[0], start, stop, stop - start == widths[0], windows)

    @property
    def handicap(self) -> np.ndarray:
        return np.where(self.is_tenth, 1, HANDICAP)

    def scores(self, miss_rate: float) -> np.ndarray:
        p_values = tail(self.windows.misses, self.windows.rows, miss_rate)
        return np.where(self.windows.rows > 0, p_values * self.handicap, np.inf)

    def chance_of(self, score: float, miss_rate: float, rng: np.random.Generator) -> float:
        """That some window scores as low, if every row is missed at this rate."""
        critical = critical_count(self.windows.rows, miss_rate, score / self.handicap * (1 + 1e-9))
        # Bonferroni's bound goes on where the simulation runs out of digits.
        bound = tail(critical, self.windows.rows, miss_rate).sum()
        if bound < 10 / SIMULATIONS:
            return float(bound)
        as_low = 0
        for _ in range(SIMULATIONS // SIMULATIONS_AT_ONCE):
            misses = rng.binomial(
                self.cell_rows[:, None], miss_rate, (len(self.cell_rows), SIMULATIONS_AT_ONCE)
            )
            as_low += np.any(_sums(misses, self.start, self.stop) >= critical[:, None], axis=0).sum()
        return (as_low + 1) / (SIMULATIONS + 1)


def worst_slab(slabs: Sequence[Slabs], miss_rate: float, share: float) -> Finding:
    """The window with the lowest score, and the chance of so low a one, over this share of the risk."""
    scores = [each.scores(miss_rate) for each in slabs]
    axis = int(np.argmin([each.min() for each in scores]))
    rng = np.random.default_rng(0)
    chances = np.array([each.chance_of(scores[axis].min(), miss_rate, rng) for each in slabs])
    # A miss can only lower scores, so by Harris's inequality it is safe to take the axes as independent.
    chance = chances.sum() if chances.sum() < 1e-6 else 1 - np.prod(1 - chances)
    windows, worst = slabs[axis].windows, int(scores[axis].argmin())
    risk = RISK * share / sum(map(len, scores))
    surely_missed = lower_limit(windows.misses[worst], windows.rows[worst], risk)
    return windows.finding(worst, float(chance) / share, float(surely_missed))


def weakest_tenth(slabs: Sequence[Slabs]) -> tuple[float, Finding]:
    """The coverage that every tenth of each range reaches, and the tenth that holds it down.

    A pass takes each tenth to clear its own limit, so their number needs no correction.
    """
    found = []
    for each in slabs:
        rows, misses = each.windows.rows[each.is_tenth], each.windows.misses[each.is_tenth]
        limits = lower_limit(rows - misses, rows, RISK)
        found.append((float(limits.min()), each.windows.finding(int(limits.argmin()))))
    return min(found, key=lambda pair: pair[0])


def _sums(in_cells: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    running = np.pad(in_cells.cumsum(axis=0), [(1, 0), (0, 0)])
    return running[stop] - running[start]
