"""The places where T″ has too few rows for a verdict to say anything."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from calibray.inference.diagnostics.explanation import listing
from calibray.inference.diagnostics.regions import Bin
from calibray.inference.diagnostics.search import pockets
from calibray.inference.diagnostics.trials import Grid, Trials
from calibray.inference.space import Space

MOST_NAMED = 3
# As a share of the range. Random rows that are enough for a pass leave none wider.
NEGLIGIBLE_GAP = 0.025
# A hole takes at least this share of the volume, and evenly spread rows would give it so many times enough.
SMALLEST_HOLE, TIMES_ENOUGH = 0.01, 2


def unseen_places(trials: Trials, faces: Sequence[Bin], thin_corners: int, enough: int) -> list[str]:
    """In words, the gaps, holes, bounds, listed values and corners that have not `enough` rows."""
    space, holes = trials.space, list(itertools.islice(_holes(trials, enough), MOST_NAMED + 1))
    places = [*_gaps(trials), *holes[:MOST_NAMED], *["other large boxes"] * (len(holes) > MOST_NAMED)]
    is_thin = np.reshape([face.rows < enough for face in faces], (-1, 2))
    for sides, words in ((1, 1), "either bound"), ((1, 0), "the lower bound"), ((0, 1), "the upper bound"):
        if names := [space.names[axis] for axis in np.flatnonzero((is_thin == sides).all(axis=1))]:
            places.append(f"{words} of {'any parameter' if 1 < len(names) == len(space) else listing(names)}")
    for axis, parameter in enumerate(space.parameters):
        values = np.array(parameter.values or ())
        thin = values[Grid.of(trials, [axis], len(values)).count()[0] < enough] if len(values) else values
        if len(thin) > MOST_NAMED:
            places.append(f"{len(thin):,} of the {len(values):,} values of {parameter.name}")
        elif len(thin):
            named = listing([f"{value:g}" for value in thin])
            places.append(f"{parameter.name} = {named} {parameter.unit}".rstrip())
    if thin_corners:
        corners = 2 ** len(space)
        places.append(
            f"{'any' if thin_corners == corners else f'{thin_corners:,}'} of the {corners:,} corners"
        )
    return places


def _gaps(trials: Trials) -> Iterator[str]:
    """Stretches of one parameter that lie between the rows, as on a coarse grid."""
    gridded = []
    for axis, parameter in enumerate(trials.space.parameters):
        if parameter.values:
            continue
        values = np.unique(trials.theta[:, axis])
        wide = np.flatnonzero(np.diff(parameter.to_unit(values)) > NEGLIGIBLE_GAP * (1 + 1e-6))
        if len(wide) > MOST_NAMED:
            gridded.append(parameter.name)
        else:
            yield from (Space((parameter,)).describe(values[None, gap : gap + 2]) for gap in wide)
    if gridded:
        yield f"the gaps between the simulated values of {listing(gridded)}"


def _holes(trials: Trials, enough: int) -> Iterator[str]:
    """Boxes over several parameters that do not overlap, the largest of each group of parameters first."""
    parameters = range(len(trials.space))
    found: list[tuple[tuple[int, ...], list[tuple[float, float]]]] = []
    for size in pockets.box_sizes(len(parameters)):
        smallest = max(SMALLEST_HOLE, TIMES_ENOUGH * enough / len(trials)) ** (1 / size)
        widths = [side / pockets.CELLS[size] for side in sorted(pockets.SIDES[size], reverse=True)]
        for axes in itertools.combinations(parameters, size):
            grid = Grid.of(trials, axes, pockets.CELLS[size])
            counts = grid.count()
            for box in (box for within, box in found if set(within) < set(axes)):
                counts[0][_overlap(grid, box)] = enough
            for width in (each for each in widths if each >= smallest):
                while (windows := pockets.sliding(grid, counts, width)).rows.min() < enough:
                    hole = windows.finding(int(windows.rows.argmin())).region()
                    counts[0][_overlap(grid, hole.box)] = enough
                    found.append((axes, hole.box))
                    yield hole.describe(trials.space)


def _overlap(grid: Grid, box: Sequence[tuple[float, float]]) -> tuple[np.ndarray, ...]:
    """The cells that share more than an edge with a box."""
    cells = []
    for axis, spans in zip(grid.axes, grid.spans, strict=True):
        low, high = np.maximum(spans[:, 0], box[axis][0]), np.minimum(spans[:, 1], box[axis][1])
        cells.append(low <= high if grid.trials.space.parameters[axis].values else low < high)
    return np.ix_(*cells)
