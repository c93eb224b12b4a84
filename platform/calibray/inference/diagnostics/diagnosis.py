"""Whether sets cover at every θ, judged on an independent sample T″."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.inference import checks
from calibray.inference.diagnostics import explanation
from calibray.inference.diagnostics.bins import BINS, View, tile, views
from calibray.inference.diagnostics.regions import Bin, Region, pooled
from calibray.inference.diagnostics.search.boundary import Boundary
from calibray.inference.diagnostics.search.scan import scan
from calibray.inference.diagnostics.search.slabs import Slabs, weakest_tenth
from calibray.inference.diagnostics.standard import RISK, Standard
from calibray.inference.diagnostics.trials import Trials, key_of
from calibray.inference.diagnostics.unseen import unseen_places
from calibray.inference.parameters import Parameter
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.space import Bounds, Space
from calibray.inference.statistics.protocol import Statistic, evaluate
from calibray.inference.weighting.counted import Counted
from calibray.inference.weighting.effective import EffectiveRows

Verdict = Literal["pass", "inconclusive", "fail"]

ROWS_PER_ITEM = 20_000
# A region's volume takes many evaluations, so it is measured for about this many rows, evenly spread.
# Past four parameters they are fewer, since each costs more.
MEASURED_REGIONS, MEASURED_PER_ITEM = 3000, 250


class Diagnosis(Counted, BaseModel):
    """What T″ says about a procedure's sets. Coverages are fractions; an empty set is a miss.

    The overall coverage, lengths and empty share are weighted means. Regions and bins count effective rows.

    Attributes:
        verdict: "fail" if somewhere misses significantly exceed the miss rate, 1 − level, by more than
            1 point or a fifth of it, whichever is less. "pass" if not, and T″ rules out an excess of 5 points
            or of the whole miss rate, whichever is less, over any tenth of each parameter's range.
        coverage: over all rows, and `coverage_error`, its standard error.
        p_value: of the hypothesis that the excess is nowhere more than is tolerated.
        assured_coverage: what the mean over the rows in every tenth of each range reaches, at 95% confidence.
        worst: the region where coverage is most surely low.
        bins: coverage against θ, over the first four parameters at most, with the last running fastest.
        views: with several parameters, coverage along each, then over the pairs where it varies most.
        faces: coverage within 1% of the range from the lower and the upper bound of each parameter in turn.
        corners: the 16 at most that cover least. Each reaches as far in as it takes to find enough rows.
        unseen: in words, the gaps, large boxes, bounds, corners and listed values with too few rows to test.
        overcovered: the bins, and those along each parameter, whose band is above the level by more than
            the tolerance.
        is_unsafe: somewhere coverage is significantly below the safety bound: 5 points low, or double the
            miss rate if that is less.
        withheld_share: of the rows, those that got no set. They count as misses, but not in the lengths.
        measured_rows: how many sets the lengths come from, if not from all.
    """

    verdict: Verdict
    explanation: str
    level: float
    bounds: list[tuple[float, float]]
    parameters: list[Parameter] = []
    coverage: float
    coverage_error: float
    p_value: float
    assured_coverage: float
    worst: Region
    bins: list[Bin]
    views: list[View] = []
    faces: list[Bin] = []
    corners: list[Bin] = []
    unseen: list[str] = []
    overcovered: list[Region]
    mean_length: float
    mean_length_error: float
    median_length: float
    empty_share: float
    measured_rows: int | None = None
    is_unsafe: bool = False
    withheld_share: float = 0

    @property
    def space(self) -> Space:
        return Space(tuple(self.parameters)) if self.parameters else Space.between(self.bounds)

    @property
    def standard(self) -> Standard:
        return Standard(self.level)

    @property
    def pairs(self) -> list[tuple[int, ...]]:
        """The pairs of parameters that have a map, from the one over which the coverage varies most."""
        return [view.axes for view in self.views if len(view.axes) == 2] or [(0, 1)] * (len(self.bounds) > 1)

    def along(self, *axes: int) -> list[Bin]:
        """Coverage against the parameters with these numbers, pooled over the others."""
        found = {tuple(range(len(self.bounds))): self.bins} | {view.axes: view.bins for view in self.views}
        return found.get(axes) or pooled(self.bins, axes, self.space)


def diagnose_intervals(
    theta: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    bounds: Bounds | None = None,
    level: float = checks.DEFAULT_LEVEL,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Diagnosis:
    """Diagnose anyone's intervals, or boxes for several parameters. NaN at both ends is an empty set.

    Lengths count only what lies within the bounds, and each listed value as one. `Neyman.calibrate`
    describes `weights` and `groups`.

    >>> rng = np.random.default_rng(0)
    >>> theta = rng.uniform(0, 10, 25_000)
    >>> x = rng.normal(theta)
    >>> diagnose_intervals(theta, x - 1, x + 1).verdict, diagnose_intervals(theta, x - 0.9, x + 0.9).verdict
    ('pass', 'fail')
    """
    checks.check_level(level)
    points = checks.as_rows(theta, "theta")
    space = Space.of(bounds, points)
    points = space.check_inside(points)
    low, high = checks.as_numbers(lower, "lower"), checks.as_numbers(upper, "upper")
    if not low.shape == high.shape == np.shape(theta):
        raise InputError(
            f"theta, lower and upper have shapes {np.shape(theta)}, {low.shape} and {high.shape}"
        )
    low, high = low.reshape(points.shape), high.reshape(points.shape)
    checks.refuse_rows(np.isnan(low) != np.isnan(high), "only one of lower and upper is missing")
    checks.refuse_rows(low > high, "lower is {}, above upper", low)
    sides = side_lengths(low, high, space)
    is_listed = np.array([bool(parameter.values) for parameter in space.parameters])
    is_empty = np.any(np.isnan(low) | (is_listed & (sides == 0)), axis=1)
    length = np.where(is_empty, 0, sides.prod(axis=1))
    covered = np.all((low <= points) & (points <= high), axis=1)
    outside, ends = partial(_outside, points, low, high, space), np.hstack([low, high])
    effective = EffectiveRows.of(points, ends, space, weights, groups, outside, ~covered)
    return _diagnose(space, points, ~covered, length, is_empty, effective, level)


def diagnose_misses(
    theta: np.ndarray, missed: np.ndarray, length: np.ndarray, bounds: Bounds, level: float
) -> Diagnosis:
    """Diagnose sets of any form, from whether each misses and its size. The rows must be independent."""
    points, rows = checks.as_rows(theta, "theta"), np.arange(len(theta))
    plain = EffectiveRows(rows, np.ones(len(rows)), rows)
    return _diagnose(
        Space.of(bounds, points), points, missed, length.astype(float), length == 0, plain, level
    )


def _outside(theta: np.ndarray, lower: np.ndarray, upper: np.ndarray, space: Space) -> np.ndarray:
    """A statistic for boxes: how far θ lies outside each, in shares of the range. It is negative inside."""
    beyond = np.maximum(lower - theta, theta - upper) / np.ptp(space.bounds, axis=1)
    return np.nan_to_num(beyond, nan=1, posinf=1, neginf=-1).max(axis=1).round(12)


def side_lengths(lower: np.ndarray, upper: np.ndarray, space: Space) -> np.ndarray:
    """Of boxes `(n, p)`, within the bounds. Along a listed parameter, it is the number of values held."""
    sides = upper.clip(*space.bounds.T) - lower.clip(*space.bounds.T)
    for axis, parameter in enumerate(space.parameters):
        if values := parameter.values:
            sides[:, axis] = np.searchsorted(values, upper[:, axis], "right") - np.searchsorted(
                values, lower[:, axis]
            )
    return sides


def diagnose_sets(
    make_sets: Callable[[np.ndarray], ConfidenceSets],
    theta: np.ndarray,
    data: np.ndarray,
    space: Space,
    level: float,
    mapper: Mapper,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    statistic: Statistic | None = None,
    withheld: np.ndarray | None = None,
) -> Diagnosis:
    """Diagnose the sets that a procedure makes from checked rows.

    The sets' `statistic` shows how alike related rows are, even at levels that have too few misses to.
    """
    if not len(theta):
        raise InputError("there are no rows")
    measured = int(MEASURED_REGIONS * min(4 / len(space), 1) ** 2)
    stride = 1 if len(space) == 1 else -(-len(theta) // measured)
    size = ROWS_PER_ITEM if len(space) == 1 else MEASURED_PER_ITEM * stride
    order = np.argsort(key_of(space.to_unit(theta)), kind="stable") if stride > 1 else np.arange(len(theta))
    items = [(theta[rows], data[rows]) for rows in np.split(order, range(size, len(theta), size))]
    judged, back = zip(*mapper(partial(_judge, make_sets, stride), items), strict=True), np.argsort(order)
    missed, length, empty = (np.concatenate(each)[back] for each in judged)
    withheld = np.full(len(theta), False) if withheld is None else withheld
    missed, empty = missed | withheld, empty * ~withheld
    # With no set at all there would be no length to report.
    length = np.where(withheld, 0 if np.isnan(length[~withheld]).all() else np.nan, length)
    own = partial(evaluate, statistic, data, theta) if statistic else partial(np.asarray, missed, float)
    effective = EffectiveRows.of(theta, data, space, weights, groups, own, missed)
    diagnosis = _diagnose(space, theta, missed, length, empty, effective, level)
    return diagnosis.model_copy(update={"withheld_share": max(effective.mean(withheld * 1.0)[0], 0)})


def _judge(
    make_sets: Callable[[np.ndarray], ConfidenceSets], stride: int, item: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows are missed, the length of every `stride`-th set, and the chance that each is empty."""
    theta, data = item
    sets = make_sets(data)
    missed = ~sets.contains(theta)
    if stride == 1:
        return missed, sets.length, sets.is_empty & missed
    length = np.full(len(theta), np.nan)
    length[::stride] = make_sets(data[::stride]).length
    # Only a set that misses can be empty, so a sample of those never counts more empty sets than misses.
    suspects = np.flatnonzero(missed)
    sample = suspects[:: 1 + 2 * len(suspects) // MEASURED_PER_ITEM]
    return missed, length, missed * (make_sets(data[sample]).is_empty.mean() if len(sample) else 0.0)


def _diagnose(
    space: Space,
    theta: np.ndarray,
    missed: np.ndarray,
    length: np.ndarray,
    empty: np.ndarray,
    effective: EffectiveRows,
    level: float,
) -> Diagnosis:
    if not len(effective):
        raise InputError(f"{len(theta):,} weighted or related rows are worth less than one: simulate more")
    trials = Trials.of(space, *(each[effective.chosen] for each in (theta, missed, length)))
    standard, boundary = Standard(level), Boundary.of(trials)
    slabs = [Slabs.along(trials, axis) for axis in range(len(space))]
    p_value, worst = scan(trials, slabs, boundary, 1 - standard.tolerated)
    assured, weakest = weakest_tenth(slabs)
    faces, (corners, thin_corners) = boundary.faces(), boundary.corners(standard)
    unseen = unseen_places(trials, faces, thin_corners, standard.rows_to_look)
    verdict: Verdict
    if p_value <= RISK:
        verdict, why = "fail", explanation.explain_failure(standard, worst, space)
    elif assured > standard.required:
        verdict, why = "pass", explanation.explain_pass(standard, assured, unseen, space)
    else:
        verdict, why = "inconclusive", explanation.explain_doubt(standard, assured, weakest.region(), space)
    bins, shown = tile(trials, range(min(len(space), max(BINS)))), views(trials)
    every_bin = bins + [each for view in shown if len(view.axes) == 1 for each in view.bins]
    (coverage, coverage_error), (mean_length, length_error) = map(effective.mean, (~missed, length))
    measured = int(np.count_nonzero(~np.isnan(length)))
    return Diagnosis(
        verdict=verdict,
        explanation=why,
        level=level,
        rows=len(theta),
        effective_rows=len(effective),
        bounds=space.bounds.tolist(),
        parameters=list(space.parameters),
        coverage=np.clip(coverage, 0, 1),
        coverage_error=coverage_error,
        p_value=p_value,
        assured_coverage=assured,
        worst=worst,
        bins=bins,
        views=shown,
        faces=faces,
        corners=corners,
        unseen=unseen,
        overcovered=[
            Region(**each.model_dump()) for each in every_bin if each.low > level + standard.tolerance
        ],
        mean_length=mean_length,
        mean_length_error=length_error,
        median_length=effective.median(length),
        empty_share=max(effective.mean(empty)[0], 0),
        measured_rows=measured if measured < len(theta) else None,
        is_unsafe=verdict == "fail"
        and standard.required > 0
        and scan(trials, slabs, boundary, 1 - standard.required)[0] <= RISK,
    )
