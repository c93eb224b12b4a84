"""The stretches of θ between jumps in the law of the data.

A fit across a jump gives the mean of its two sides. So each side is also fitted to its own rows alone,
as far as the jump may lie. Every fit must exclude the data, so a false jump costs no coverage.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import ndimage

from calibray.inference.critical_values.local.jumps import find_jumps
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.critical_values.local.tuning import Tuning
from calibray.inference.limits.windows import Surroundings

FEWEST_IN_STRETCH, FEWEST_VALUES = 30, 3
# A jump in the noise shows in the distance from a running median of so many rows, whatever the bias.
MEDIAN_ROWS = 65
# A jump's likeliest place is seldom off by more than this many rows, where it seems certain.
LEAST_DOUBT = 3
# One that cannot be placed within so many rows is too small to matter, or no single jump.
MOST_DOUBT = 80
# A false jump splits the rows, which costs a small T′ more than it costs a set. So it takes more evidence.
STRICT = Tuning(jump_evidence=2.25, jump_slack=6, jump_rows=0)


def between_jumps(rows: Surroundings) -> list[Surroundings]:
    """Any parts, in the order of θ, and then the whole. The rows where a jump is likeliest are in no part."""
    if rows.parameter.values:
        return [rows]
    unit, jumps = rows.unit, [(0, 0), (len(rows.unit), 0)]

    def inside(left: tuple[int, int], right: tuple[int, int]) -> slice:
        return slice(
            unit.searchsorted(unit[sum(left) - 1], "right") if left[1] else 0,
            unit.searchsorted(unit[right[0] - right[1]]) if right[1] else len(unit),
        )

    def is_enough(span: slice) -> bool:
        kept = unit[span]
        return len(kept) >= FEWEST_IN_STRETCH and int(np.count_nonzero(np.diff(kept))) >= FEWEST_VALUES - 1

    # A jump is found many times over, and the most precise finding counts.
    for row, doubt in sorted(_found(rows), key=lambda each: each[1]):
        more = sorted([*jumps, (row, doubt)])
        is_placed = doubt < min(MOST_DOUBT, row, len(unit) - row)
        if is_placed and all(is_enough(inside(*pair)) for pair in pairwise(more)):
            jumps = more
    if len(jumps) == 2:
        return [rows]
    places = np.concatenate([[0], unit[1:-1], [1]])
    parts = [
        rows.part(
            inside(left, right),
            *places.take([left[0] - 2 * left[1] - 1, right[0] + 2 * right[1]], mode="clip").tolist(),
        )
        for left, right in pairwise(jumps)
    ]
    return [*parts, rows]


def _found(rows: Surroundings) -> Iterator[tuple[int, int]]:
    """The first row after each jump in location or scale, and by how many rows that may be wrong."""
    # Rows at one θ may have been kept in the order of the statistic.
    own = rows.own[np.lexsort((np.random.default_rng(0).random(len(rows.own)), rows.unit))]
    running = np.append(0, np.cumsum(rows.unit))
    for values in (own, -own, np.abs(own - ndimage.median_filter(own, MEDIAN_ROWS))):
        sample = OrderedRows(rows.signed, rows.parameter, rows.unit, running, rows.data, values, STRICT)
        for jump in find_jumps(sample):
            before, after = jump.rows.start - jump.reach[0], jump.reach[1] - jump.rows.stop
            row, doubt = (jump.rows.start, before) if before > 0 else (jump.rows.stop, after + 1)
            yield int(row), int(doubt) + LEAST_DOUBT
