"""Whether sets cover at every θ, judged on an independent sample T″."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.inference import checks
from calibray.inference.diagnostics.scan import Scan, cell_boxes, cell_of, count_in_cells, lower_limit
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.space import Bounds, Space

Verdict = Literal["pass", "inconclusive", "fail"]

RISK = 0.05
TOLERATED, RULED_OUT = 0.01, 0.05
ROWS_PER_BIN, ROWS_PER_ITEM = 200, 20_000
# A region's volume takes thousands of evaluations, so it is measured for this many rows, evenly spread.
MEASURED_REGIONS = 3000


class Region(BaseModel):
    """A box of θ, with a low and a high for each parameter. Its coverage is None if it has no rows."""

    box: list[tuple[float, float]]
    rows: int
    coverage: float | None


class Bin(Region):
    """One of the boxes that tile the bounds. The bands `low` to `high` hold for all bins at once, at 95%."""

    low: float
    high: float
    median_length: float | None


class Diagnosis(BaseModel):
    """What T″ says about a procedure's sets. Coverages are fractions; an empty set is a miss.

    Attributes:
        verdict: "fail" if coverage is significantly more than 1 point too low somewhere; "pass" if it is
            not, and T″ rules out 5 points too low over any tenth of the range; else "inconclusive".
        coverage: over all rows, and `coverage_error`, its standard error.
        p_value: of the hypothesis that coverage is nowhere more than 1 point too low.
        assured_coverage: the coverage that every tenth of the range reaches, at 95% confidence.
        worst: the region where coverage is most surely low.
        bins: coverage against θ, with the last parameter running fastest.
        overcovered: the bins whose band lies more than 1 point above the level.
    """

    verdict: Verdict
    explanation: str
    level: float
    rows: int
    bounds: list[tuple[float, float]]
    coverage: float
    coverage_error: float
    p_value: float
    assured_coverage: float
    worst: Region
    bins: list[Bin]
    overcovered: list[Region]
    mean_length: float
    mean_length_error: float
    median_length: float
    empty_share: float

    @property
    def space(self) -> Space:
        return Space.between(self.bounds)


def diagnose_intervals(
    theta: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    bounds: Bounds | None = None,
    level: float = checks.DEFAULT_LEVEL,
) -> Diagnosis:
    """Diagnose anyone's intervals, or boxes for several parameters. NaN at both ends is an empty set.

    Lengths count only what lies within the bounds.

    >>> rng = np.random.default_rng(0)
    >>> theta = rng.uniform(0, 10, 25_000)
    >>> x = rng.normal(theta)
    >>> diagnose_intervals(theta, x - 1, x + 1).verdict, diagnose_intervals(theta, x - 0.9, x + 0.9).verdict
    ('pass', 'fail')
    """
    checks.check_level(level)
    points = checks.as_rows(theta, "theta")
    space = Space.of(bounds, points)
    points, limits = space.check_inside(points), space.bounds
    low, high = checks.as_numbers(lower, "lower"), checks.as_numbers(upper, "upper")
    if not low.shape == high.shape == np.shape(theta):
        raise InputError(
            f"theta, lower and upper have shapes {np.shape(theta)}, {low.shape} and {high.shape}"
        )
    low, high = low.reshape(points.shape), high.reshape(points.shape)
    checks.refuse_rows(np.isnan(low) != np.isnan(high), "only one of lower and upper is missing")
    checks.refuse_rows(low > high, "lower is {}, above upper", low)
    is_empty = np.isnan(low).any(axis=1)
    length = np.where(is_empty, 0, np.prod(high.clip(*limits.T) - low.clip(*limits.T), axis=1))
    covered = np.all((low <= points) & (points <= high), axis=1)
    return _diagnose(points, covered, length, float(is_empty.mean()), space, level)


def diagnose_sets(
    make_sets: Callable[[np.ndarray], ConfidenceSets],
    theta: np.ndarray,
    data: np.ndarray,
    space: Space,
    level: float,
    mapper: Mapper,
) -> Diagnosis:
    """Diagnose the sets that a procedure makes from checked rows."""
    if not len(theta):
        raise InputError("there are no rows")
    stride = 1 if len(space) == 1 else -(-len(theta) // MEASURED_REGIONS)
    size = ROWS_PER_ITEM if len(space) == 1 else 250 * stride
    items = [
        (theta[start : start + size], data[start : start + size]) for start in range(0, len(theta), size)
    ]
    covered, length, is_empty = map(
        np.concatenate, zip(*mapper(partial(_judge, make_sets, stride), items), strict=True)
    )
    return _diagnose(theta, covered, length, float(is_empty.mean()), space, level)


def _judge(
    make_sets: Callable[[np.ndarray], ConfidenceSets], stride: int, item: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    theta, data = item
    sets = make_sets(data)
    measured = sets if stride == 1 else make_sets(data[::stride])
    length = np.full(len(theta), np.nan)
    length[::stride] = measured.length
    return sets.contains(theta), length, measured.is_empty


def _diagnose(
    theta: np.ndarray,
    covered: np.ndarray,
    length: np.ndarray,
    empty_share: float,
    space: Space,
    level: float,
) -> Diagnosis:
    unit = space.to_unit(theta)
    scan = Scan.of(unit, covered)
    tolerated = max(level - TOLERATED, level / 2)
    p_value = scan.p_value(tolerated)
    # Passing takes every tenth to clear its own limit, so the many windows need no correction.
    assured = float(lower_limit(scan.covered, scan.rows, RISK)[scan.is_tenth].min())
    verdict: Verdict = (
        "fail" if p_value <= RISK else "pass" if assured > level - RULED_OUT else "inconclusive"
    )
    # A failure is placed where coverage is surely lowest: the most significant window is often the widest.
    upper = 1 - lower_limit(scan.rows - scan.covered, scan.rows, RISK / 50)
    lowest = np.where(scan.rows > 0, upper if verdict == "fail" else scan.scores(tolerated), np.inf).argmin()
    worst = _region(scan.boxes[lowest], scan.rows[lowest], scan.covered[lowest], space)
    bins = _bins(unit, covered, length, space)
    coverage, measured = covered.mean(), length[~np.isnan(length)]
    return Diagnosis(
        verdict=verdict,
        explanation=_explain(verdict, level, worst, assured, len(theta), space),
        level=level,
        rows=len(theta),
        bounds=space.bounds.tolist(),
        coverage=coverage,
        coverage_error=np.sqrt(coverage * (1 - coverage) / len(theta)),
        p_value=p_value,
        assured_coverage=assured,
        worst=worst,
        bins=bins,
        overcovered=[Region(**each.model_dump()) for each in bins if each.low > level + TOLERATED],
        mean_length=measured.mean(),
        mean_length_error=measured.std() / np.sqrt(len(measured)),
        median_length=float(np.median(measured)),
        empty_share=empty_share,
    )


def _bins(unit: np.ndarray, covered: np.ndarray, length: np.ndarray, space: Space) -> list[Bin]:
    parameters = len(space)
    fewest, most = {1: (5, 20), 2: (3, 8)}.get(parameters, (2, 4))
    count = int(np.clip((len(unit) / ROWS_PER_BIN) ** (1 / parameters), fewest, most))
    edges = [np.arange(count + 1) / count] * parameters
    rows, hits = count_in_cells(unit, covered, edges)
    # Bins share no rows, so Šidák's correction is exact.
    risk = (1 - (1 - RISK) ** (1 / np.count_nonzero(rows))) / 2
    lows, highs = lower_limit(hits, rows, risk), 1 - lower_limit(rows - hits, rows, risk)
    cell = np.where(np.isnan(length), -1, cell_of(unit, edges))
    bins = []
    for number, box in enumerate(cell_boxes(edges)):
        region, lengths = _region(box, rows[number], hits[number], space), length[cell == number]
        median = float(np.median(lengths)) if len(lengths) else None
        bins.append(Bin(**region.model_dump(), low=lows[number], high=highs[number], median_length=median))
    return bins


def _region(box: np.ndarray, rows: int, covered: int, space: Space) -> Region:
    return Region(box=space.from_unit(box.T).T.tolist(), rows=rows, coverage=covered / rows if rows else None)


def _explain(verdict: Verdict, level: float, worst: Region, assured: float, rows: int, space: Space) -> str:
    if verdict == "fail":
        return (
            f"Coverage is {worst.coverage:.1%} for {space.describe(worst.box)} ({worst.rows:,} rows), "
            f"significantly below the stated {100 * level:g}%."
        )
    nowhere = f"Coverage is nowhere significantly below the stated {100 * level:g}%"
    if verdict == "pass":
        return f"{nowhere}, and is at least {assured:.1%} over every tenth of the range."
    if assured == 0:
        return f"{nowhere}, but some tenth of the range has too few of the {rows:,} rows to be judged."
    return (
        f"{nowhere}, but {rows:,} rows only show that it is at least {assured:.1%} "
        f"over every tenth of the range, and a pass takes {level - RULED_OUT:.1%}."
    )
