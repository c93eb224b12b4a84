"""The search for a region that undercovers, with a p-value that allows for all of the search.

The hypothesis is that no θ is missed more often than is tolerated. Each kind of window has a fixed share of
the risk, and the p-value is the least of theirs, each over its share (a weighted Bonferroni test).
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from calibray.inference.diagnostics.regions import Region
from calibray.inference.diagnostics.search import pockets
from calibray.inference.diagnostics.search.boundary import Boundary
from calibray.inference.diagnostics.search.slabs import Slabs, worst_slab
from calibray.inference.diagnostics.search.windows import ScanWindows
from calibray.inference.diagnostics.standard import RISK
from calibray.inference.diagnostics.trials import Trials

# A gross fault in a small place needs little of the risk: a tenth as much costs it two more missed rows.
# With one parameter, runs of rows stand in for the learners.
SHARES_OF_ONE = {
    "slabs": 0.85,
    "runs": 0.05,
    "repeats": 0.035,
    "lone rows": 0.005,
    "faces": 0.05,
    "pooled faces": 0.01,
}
SHARES_OF_SEVERAL = {
    "slabs": 0.4,
    "tenth boxes": 0.3,
    "boxes": 0.06,
    "runs": 0.03,
    "repeats": 0.03,
    "lone rows": 0.005,
    "faces": 0.06,
    "pooled faces": 0.035,
    "learned": 0.08,
}


def scan(
    trials: Trials, slabs: Sequence[Slabs], boundary: Boundary, miss_rate: float
) -> tuple[float, Region]:
    """The p-value, and the worst region: of those that fail, if any does, and else of the slabs."""
    shares = SHARES_OF_ONE if len(trials.space) == 1 else SHARES_OF_SEVERAL
    worst = worst_slab(slabs, miss_rate, shares["slabs"])
    p_value = min(worst.p_value, 1)
    for kind, part, group in _searches(trials, boundary, miss_rate):
        for found in filter(None, (windows.test(miss_rate, shares[kind] * part) for windows in group)):
            if found.p_value <= RISK and (p_value > RISK or found.surely_missed > worst.surely_missed):
                worst = found
            p_value = min(p_value, found.p_value)
    return p_value, worst.region()


def _searches(
    trials: Trials, boundary: Boundary, miss_rate: float
) -> Iterator[tuple[str, float, Iterable[ScanWindows]]]:
    """Groups of windows, with their kind and the part of its share that each member of the group takes."""
    parameters = len(trials.space)
    sizes = pockets.run_sizes(len(trials), miss_rate)
    for axis in range(parameters if len(sizes) else 0):
        yield "runs", 1 / parameters / (len(sizes) + 1), pockets.runs(trials, axis, sizes)
    repeats = pockets.repeats(trials)
    yield "repeats", 1 / len(repeats), repeats
    yield "lone rows", 1, pockets.lone_rows(trials)
    for part, axes in _groups(parameters, boundary.face_sizes()):
        yield "faces", part, [boundary.around(axes)]
    yield "pooled faces", 1, [boundary.pooled()]
    if parameters > 1:
        # Loading the learners takes longer than a whole diagnosis of one parameter.
        from calibray.inference.diagnostics.search.held_out import SEARCHES, learned

        yield "learned", 1 / SEARCHES, learned(trials)
        for part, axes in _groups(parameters, pockets.box_sizes(parameters)):
            tenths, *boxes = pockets.boxes(trials, axes)
            yield "tenth boxes", part, [tenths]
            yield "boxes", part / len(boxes), boxes


def _groups(parameters: int, sizes: Sequence[int]) -> Iterator[tuple[float, tuple[int, ...]]]:
    """Every group of parameters with one of these sizes, and its part. The sizes get equal parts in all."""
    for size in sizes:
        for axes in itertools.combinations(range(parameters), size):
            yield 1 / len(sizes) / math.comb(parameters, size), axes
