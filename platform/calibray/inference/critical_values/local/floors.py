"""Floors under the fitted critical values, where smoothing in θ has no support in T′ or is refuted by it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calibray.inference.critical_values.local.jumps import find_jumps, jumps_at_bounds
from calibray.inference.critical_values.local.local_law import Mixture, Weighted
from calibray.inference.critical_values.local.margin import (
    UNBIASED_MARGIN,
    limit_levels,
    raised_levels,
    safe_ranks,
)
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.critical_values.local.windows import FEWEST_ROWS, MOST_IN_BIN
from calibray.inference.critical_values.table import CriticalTable

# A value of θ with this many rows belongs to a grid.
HEAP_ROWS = 8
# The Kolmogorov distance between neighbours on a grid whose step is about one and a half resolutions.
MOST_DISTANCE = 0.42
NODES_IN_STEP, MOST_IN_GRID = 16, 4000
# A row scores the number of these levels that reject it, which is about twice −log p.
SCORED_LEVELS = -np.expm1(-np.arange(1, 7) / 2)
# A margin also rejects too few rows, so a run's neighbour counts for at most this many times the run itself.
MOST_FROM_BESIDE = 5


@dataclass(frozen=True)
class Floor:
    """The least critical values, by ascending θ and level. They are linear between those θ."""

    theta: np.ndarray
    values: np.ndarray


def with_floors(sample: OrderedRows, table: CriticalTable) -> CriticalTable:
    floors = [*_across_coarse_steps(sample, table.levels), *_over_missed_runs(sample, table)]
    floors += _beside_jumps(sample, table)
    if not floors:
        return table
    theta = np.unique(np.concatenate([*table.axes, *(floor.theta for floor in floors)]))
    values = _interpolated(theta, table.axes[0], table.values)
    for floor in floors:
        span = slice(theta.searchsorted(floor.theta[0]), theta.searchsorted(floor.theta[-1], "right"))
        values[span] = np.maximum(values[span], _interpolated(theta[span], floor.theta, floor.values))
    return replace(table, axes=(theta,), values=np.maximum.accumulate(values, axis=1))


def _interpolated(theta: np.ndarray, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(theta, nodes, column) for column in values.T])


def _across_coarse_steps(sample: OrderedRows, levels: np.ndarray) -> Iterator[Floor]:
    """Between two values of a grid whose data barely overlap, MOVED on their rows, weighted linearly.

    No row is like the data there, and a predictor that was trained on the grid is at its worst.
    """
    edges = np.flatnonzero(np.diff(sample.unit, prepend=-1, append=2))
    is_heap = np.diff(edges) >= HEAP_ROWS
    steps = np.flatnonzero(is_heap[:-1] & is_heap[1:])
    count = int(np.clip(MOST_IN_GRID // max(len(steps), 1), 2, NODES_IN_STEP))
    for step in steps:
        heaps = [slice(edges[at], min(edges[at + 1], edges[at] + MOST_IN_BIN)) for at in (step, step + 1)]
        low, high = sample.unit[edges[step : step + 2]]
        if not _are_apart(*(sample.moved(low, rows) for rows in heaps)):
            continue
        # The outer steps also serve from the grid's ends to the bounds.
        ends = [0 if step == 0 else low, 1 if step + 2 == len(is_heap) else high]
        points = np.union1d(np.linspace(low, high, count + 1), ends)
        along = np.interp(points, [low, high], [0, 1])
        values = [_between(sample, heaps, *each, levels) for each in zip(points, along, strict=True)]
        yield Floor(sample.parameter.from_unit(points), np.array(values))


def _are_apart(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the Kolmogorov distance between two samples is large, by more than its noise."""
    both = np.append(first, second)
    below = [np.sort(each).searchsorted(both, "right") / len(each) for each in (first, second)]
    return bool(np.abs(below[0] - below[1]).max() > MOST_DISTANCE + 1 / min(len(first), len(second)))


def _between(
    sample: OrderedRows, heaps: list[slice], point: float, along: float, levels: np.ndarray
) -> np.ndarray:
    shares, views = np.array([1 - along, along]), []
    for rows in heaps:
        values = sample.moved(point, rows)
        views.append(Weighted.of(rows, values, np.full(len(values), 1 / len(values))))
    mixture = Mixture(shares[shares > 0], [views[side] for side in np.flatnonzero(shares)], 0)
    # On the grid itself the fit stands, with all the rows that it pools.
    if point in sample.unit[[heaps[0].start, heaps[1].start]]:
        return mixture.quantiles(0 * levels)
    return mixture.quantiles(raised_levels(levels, sample.tuning.margin, mixture.variance))


def _over_missed_runs(sample: OrderedRows, table: CriticalTable) -> Iterator[Floor]:
    """In and beside a run of rows that the table rejects too often, that run's own tolerance limits."""
    theta, (nodes,) = sample.parameter.from_unit(sample.unit), table.axes
    own, scores = sample.moved(sample.unit, slice(None)), np.zeros(len(sample), np.uint8)
    for column in table.levels.searchsorted(SCORED_LEVELS).clip(max=len(table.levels) - 1):
        critical = table.values[:, column]
        scores += own > np.interp(theta, nodes, critical + 1e-9 * np.abs(critical))
    # A longer run may overlap a shorter one: the fit can be poor beyond the place where it is worst.
    longest = np.zeros(len(sample), np.int32)
    for first, size in _missed_runs(scores, sample.tuning.run_evidence):
        rows = slice(first, first + size)
        if longest[rows].max() >= size:
            continue
        longest[rows] = size
        # Where the run ends is uncertain.
        beyond = max(size // 4, 2 * FEWEST_ROWS)
        around = np.linspace(first - beyond, first + size + beyond, 5).astype(int)
        points = np.where(around < len(sample), sample.unit.take(around, mode="clip") * (around > 0), 1)
        yield _of_run(sample, table, rows, safe_ranks(table.levels, sample.tuning.margin, size), points)


def _beside_jumps(sample: OrderedRows, table: CriticalTable) -> Iterator[Floor]:
    """As far as the higher side of a jump may reach, the tolerance limits of that side alone."""
    for jump in (*find_jumps(sample), *jumps_at_bounds(sample)):
        size = jump.rows.stop - jump.rows.start
        ranks = np.ceil(size * limit_levels(table.levels, UNBIASED_MARGIN, 1 / size)).astype(int)
        yield _of_run(sample, table, jump.rows, ranks, sample.unit[list(jump.reach)])


def _of_run(
    sample: OrderedRows, table: CriticalTable, rows: slice, ranks: np.ndarray, points: np.ndarray
) -> Floor:
    """A run's order statistics with a rank for each level, at points from 0 to 1."""
    if sample.guide:
        # The limits then bend with the cheap simulator's quantiles, as the table does.
        nodes = sample.parameter.to_unit(table.axes[0])
        points = np.union1d(points, nodes[(points[0] < nodes) & (nodes < points[-1])])
    drift, theta = sample.drift(rows), sample.parameter.from_unit(points)
    ordered = np.sort(sample.without_drift(rows))
    chosen = ordered[ranks.clip(max=len(ordered)) - 1]
    limits = np.array([sample.from_own(chosen + drift * point, point) for point in points])
    fitted = _interpolated(theta, table.axes[0], table.values)
    # Levels beyond the run's rows rise as far as any below them.
    beyond = fitted + np.max(limits - fitted, axis=1)[:, None]
    return Floor(theta, np.where(ranks < len(ordered), limits, beyond))


def _missed_runs(scores: np.ndarray, evidence: float) -> list[tuple[int, int]]:
    """The first row and size of each run whose scores are significantly high, the most significant first.

    A scan statistic, less √(2 log(rows / size)) for the number of runs (Dümbgen and Spokoiny, 2001). Beside a
    jump the fit rejects too few rows on the other side, and that counts too.
    """
    misses = 1 - SCORED_LEVELS
    mean, deviation = misses.sum(), np.sqrt(np.minimum.outer(misses, misses).sum() - misses.sum() ** 2)
    sums, found = np.append(0, np.cumsum(scores, dtype=np.int64)), []
    for size in (2 ** np.arange(np.log2(2 * FEWEST_ROWS), np.log2(len(scores) / 4))).astype(int):
        firsts = np.arange(0, len(scores) - size + 1, size // 8)
        # The square root takes out most of the skew.
        high = 2 * (np.sqrt((sums[firsts + size] - sums[firsts]) * mean) - mean * np.sqrt(size)) / deviation
        beside = np.pad(high, 8)
        low = np.minimum(-np.minimum(beside[:-16], beside[16:]), MOST_FROM_BESIDE * high)
        excess = np.maximum(high, (high + low) / np.sqrt(2)) - np.sqrt(2 * np.log(len(scores) / size))
        found += [(excess[run], int(firsts[run]), int(size)) for run in np.flatnonzero(excess > evidence)]
    return [(first, size) for _, first, size in sorted(found, reverse=True)]
