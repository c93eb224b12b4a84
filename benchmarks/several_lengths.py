"""What the margin for several parameters costs: projections, over those with exact critical values.

    python benchmarks/several_lengths.py [PROBLEM]...

The exact critical values are the quantiles of toys at the nodes of a grid, which crowd at the bounds. The
sets are those of 2,000 rows, uniform on each parameter's scale. The ratio is of the mean length of a
parameter's projection, for the parameter where it is largest.
"""

import sys

import numpy as np
from several_problems import PROBLEMS, Problem

from calibray import Neyman
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.grids import grid_points
from calibray.inference.sets.construction import invert
from calibray.inference.statistics.protocol import evaluate

LEVELS = np.array([0.683, 0.95])
NODES, TOYS = {2: 41, 3: 17, 4: 13}, {2: 8000, 3: 2000, 4: 600}
NAMES = [
    *(f"{kind} {size}" for kind in ("separable", "correlated", "entangled") for size in NODES),
    "decades, wavy",
]


def exact(problem: Problem) -> CriticalTable:
    size, rng = len(problem.space), np.random.default_rng(2)
    unit = (1 - np.cos(np.linspace(0, np.pi, NODES[size]))) / 2
    axes = tuple(parameter.from_unit(unit) for parameter in problem.space.parameters)
    values = []
    for points in np.array_split(grid_points(axes), NODES[size] ** (size - 1)):
        theta = points.repeat(TOYS[size], axis=0)
        toys = evaluate(problem.statistic, problem.simulate(theta, rng), theta).reshape(len(points), -1)
        values.append(np.quantile(toys, LEVELS, axis=1, method="median_unbiased").T)
    return CriticalTable(axes, LEVELS, np.vstack(values), 10**9, is_continuous=False)


def main(names: list[str]) -> None:
    for name in names:
        problem = PROBLEMS[name]
        ours = Neyman.calibrate(problem.statistic, *problem.sample(1000), problem.space.parameters)
        table, (_, data) = exact(problem), problem.sample(2000, 2000)
        cells = []
        for level in LEVELS:
            both = (
                ours.confidence_sets(data, level),
                invert(problem.statistic, table.surface(level), problem.space, data),
            )
            found, best = (np.nan_to_num(sets.upper - sets.lower).mean(axis=0) for sets in both)
            cells.append(f"{np.max(found / best):.3f} at {level}")
        print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
