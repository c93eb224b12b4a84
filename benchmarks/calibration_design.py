"""Rows of T′ chosen in rounds, against five times as many uniform ones, in exact coverage at 68.3%.

    python benchmarks/calibration_design.py [SEEDS [one] [three]]

Errors are coverage − level in points, over θ from bound to bound. There are three rounds of equal size.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from calibration_problems import PAPER_ROWS, TWO_DECADES, averaged
from calibration_simulators import excess, simulate

from calibray import Parameter, Waldo
from calibray.inference.critical_values.design import first_theta
from calibray.inference.grids import grid_points
from calibray.inference.space import Space

LEVEL, ROUNDS, FIRST_SEED = 0.683, 3, 1000
Simulator = Callable[[np.ndarray, np.random.Generator], tuple]
DECADES = Space((Parameter("θ", TWO_DECADES.bounds, scale="log"),))


def two_decades(theta: np.ndarray, rng: np.random.Generator) -> tuple:
    return theta, *TWO_DECADES.predict(TWO_DECADES.law(theta[:, 0]).rvs(random_state=rng))


def uniform(space: Space, simulator: Simulator, rows: int, rng: np.random.Generator) -> Waldo:
    return Waldo.calibrate(*simulator(rng.uniform(*space.bounds.T, (rows, len(space))), rng), space.bounds)


def in_rounds(space: Space, simulator: Simulator, rows: int, rng: np.random.Generator) -> Waldo:
    sample = simulator(first_theta(space, rows // ROUNDS, rng), rng)
    for _ in range(ROUNDS - 1):
        waldo = Waldo.calibrate(*sample, space.parameters)
        theta = waldo.plan(*sample, waldo.precision(*sample)).draw(rows // ROUNDS, rng)
        sample = tuple(map(np.concatenate, zip(sample, simulator(theta, rng), strict=True)))
    return Waldo.calibrate(*sample, space.parameters)


def as_planned(space: Space, simulator: Simulator, rows: int, rng: np.random.Generator) -> Waldo:
    """A first round, and then as many rows as its plan says that ±1.5 points take."""
    sample = simulator(first_theta(space, rows, rng), rng)
    waldo = Waldo.calibrate(*sample, space.parameters)
    plan = waldo.plan(*sample, waldo.precision(*sample))
    more = simulator(plan.draw(plan.rows_for(0.015), rng), rng)
    return Waldo.calibrate(*map(np.concatenate, zip(sample, more, strict=True)), space.parameters)


def compare(space: Space, simulator: Simulator, errors_of: Callable, designs: list, seeds: int) -> None:
    print("design | rows | mean error | worst | lowest | mean excess | largest rms at one θ")
    for design, rows in designs:
        rngs = map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + seeds))
        waldos = [design(space, simulator, rows, rng) for rng in rngs]
        errors = np.array(list(map(errors_of, waldos)))
        columns = (
            np.abs(errors).mean(axis=1),
            np.abs(errors).max(axis=1),
            errors.min(axis=1),
            errors.mean(axis=1),
        )
        size, rms = (
            np.mean([each.settings.rows for each in waldos]),
            np.sqrt(np.mean(errors**2, axis=0)).max(),
        )
        print(
            design.__name__, f"{size:,.0f}", *(averaged(each, 2) for each in columns), f"{rms:.1f}", sep=" | "
        )


def one(seeds: int) -> None:
    designs = [
        (uniform, PAPER_ROWS),
        (in_rounds, PAPER_ROWS // 5),
        (in_rounds, PAPER_ROWS // 20),
        (as_planned, 5000),
    ]
    compare(
        DECADES, two_decades, lambda waldo: TWO_DECADES.errors(waldo.critical_values, LEVEL), designs, seeds
    )


def three(seeds: int) -> None:
    errors_of = partial(excess, theta=grid_points([np.linspace(0, 10, 13)] * 3), level=LEVEL)
    designs = [(uniform, 100_000), (uniform, 20_000), (in_rounds, 20_000)]
    compare(Space.between([(0, 10)] * 3), simulate, errors_of, designs, -(-seeds // 3))


if __name__ == "__main__":
    tables = {"one": one, "three": three}
    for table in sys.argv[2:] or tables:
        tables[table](int(sys.argv[1]) if len(sys.argv) > 1 else 9)
