"""How the rows that a job may simulate are shared among T, the rounds of T′, and T″."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from calibray.inference.critical_values.protocol import check_rows_serve, rows_for
from calibray.inference.diagnostics.standard import Standard
from calibray.pipeline.jobs import CalibratingJob
from calibray.pipeline.splits import FEWEST_ROWS, TEST_SIZE, Role, SplitSizes

# A correct procedure passes nearly always when the shortfall that a pass rules out is this many standard
# errors of each tenth's coverage. On a bound or in a corner it is to be that many.
ERRORS_IN_TENTH, ERRORS_ON_BOUND = 5.6, 2.5
MOST_FOR_TESTS, MOST_ON_BOUNDS = 0.6, 0.2
# Times the square of the number of parameters, the fewest rows that can say where more are needed.
FEWEST_TO_PLAN = 750
# Towards a stated precision, each round multiplies T′ by this.
GROWTH = 1.6


@dataclass(frozen=True)
class Budget:
    """Numbers of rows.

    Attributes:
        source: drawn as the problem draws them. They are T, and T′ and T″ too if nothing else is.
        rounds: of T′. Those of `extra_rounds` follow, and are simulated whatever the precision.
        test: at θ from the problem's own distribution. `boundary` is the rest of T″.
        cheap: for the calibration that a user's more faithful rows correct.
    """

    source: int
    rounds: Sequence[int] = ()
    extra_rounds: Sequence[int] = ()
    test: int = 0
    boundary: int = 0
    cheap: int = 0

    @staticmethod
    def of(job: CalibratingJob, rows: int, source: str, parameters: int) -> Budget:
        """`source` is the key that gives the `rows`, and `parameters` counts those to be covered."""
        if job.calibration.path:
            return Budget(rows, cheap=_cheap_rows(job, rows, parameters))
        if not job.chooses_theta:
            return Budget(rows)
        standard, split = Standard(job.sizing_level), job.split
        places = 2 if parameters == 1 else 2 * parameters + 2**parameters
        on_bounds = places * max(_rows_to_resolve(standard, ERRORS_ON_BOUND), standard.rows_to_look)
        needed = min(
            verdict_rows(job.sizing_level) + on_bounds, verdict_rows(job.sizing_level) / (1 - MOST_ON_BOUNDS)
        )
        if split.test is None and split.sizes(rows, source)[Role.TEST] < needed <= MOST_FOR_TESTS * rows:
            rest = (rows - needed) / (split.train + split.calibration)
            split = SplitSizes(train=rest * split.train, calibration=rest * split.calibration, test=needed)
        sizes = split.sizes(rows, source)
        check_rows_serve(job.level, sizes[Role.CALIBRATION])
        tests = sizes[Role.TEST]
        boundary = min(on_bounds, int(MOST_ON_BOUNDS * tests), tests - FEWEST_ROWS[Role.TEST])
        return Budget(
            source=sizes[Role.TRAIN] + sizes[Role.VALIDATION],
            rounds=_rounds(job, sizes[Role.CALIBRATION], _fewest_rows(job, parameters)),
            # One step does not reach the precision that it aims at, so extra rows take two.
            extra_rounds=[half for each in job.calibration.extra_rows for half in _halves(each)],
            test=tests - boundary,
            boundary=boundary,
        )


def verdict_rows(level: float) -> int:
    """The rows of T″, evenly spread, with which sets that cover nearly always pass.

    >>> verdict_rows(0.683), verdict_rows(0.95)
    (29150, 11290)
    """
    return 10 * _rows_to_resolve(Standard(level), ERRORS_IN_TENTH)


def _rows_to_resolve(standard: Standard, errors: float) -> int:
    variance = max(each * (1 - each) for each in (standard.required, standard.level))
    return math.ceil(errors**2 * variance / (standard.level - standard.required) ** 2)


def _fewest_rows(job: CalibratingJob, parameters: int) -> int:
    return max(FEWEST_TO_PLAN * parameters**2, rows_for(job.sizing_level))


def _cheap_rows(job: CalibratingJob, rows: int, parameters: int) -> int:
    """By default, as many as T′ would have had without the user's rows, unless they are too few to help."""
    own, split = job.calibration, job.split
    if own.cheap_rows is not None:
        return own.cheap_rows
    share = int(rows * split.calibration / (split.train + split.calibration + (split.test or TEST_SIZE)))
    return share if own.method == "adaptive" and share >= 2 * _fewest_rows(job, parameters) else 0


def _rounds(job: CalibratingJob, rows: int, fewest: int) -> list[int]:
    if not job.adapts or rows < 2 * fewest:
        return [rows]
    if job.calibration.precision:
        ends = np.geomspace(fewest, rows, 1 + math.ceil(math.log(rows / fewest, GROWTH)))
    else:
        count = min(job.calibration.rounds, rows // fewest)
        ends = np.arange(1, count + 1) * rows / count
    return [end - start for start, end in pairwise([0, *map(round, ends.tolist())])]


def _halves(rows: int) -> tuple[int, int]:
    return rows // 2, rows - rows // 2
