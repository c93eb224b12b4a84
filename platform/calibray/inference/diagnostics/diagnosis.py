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
from calibray.inference.diagnostics.binomial import tail
from calibray.inference.diagnostics.bins import BINS, View, tile, views
from calibray.inference.diagnostics.judging import Judged, judged
from calibray.inference.diagnostics.regions import Bin, Region, pooled
from calibray.inference.diagnostics.search.boundary import Boundary
from calibray.inference.diagnostics.search.scan import scan
from calibray.inference.diagnostics.search.slabs import Slabs, weakest_tenth
from calibray.inference.diagnostics.standard import RISK, Standard
from calibray.inference.diagnostics.systematics import Systematics
from calibray.inference.diagnostics.trials import Trials
from calibray.inference.diagnostics.unseen import unseen_places
from calibray.inference.nuisance.inputs import joint_space, nuisance_rows
from calibray.inference.parameters import Parameter
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.space import Bounds, Space
from calibray.inference.statistics.protocol import Statistic, evaluate
from calibray.inference.weighting.counted import Counted
from calibray.inference.weighting.effective import EffectiveRows

Verdict = Literal["pass", "inconclusive", "fail"]

# The share of the risk that goes to the rows at the worst values of any nuisance parameters.
AT_WORST = 0.25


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
        added_rows: those that were put on the bounds on purpose. They can fail the sets, and count in
            `worst`, `faces` and `corners`, but in no bin, tenth or mean.
        parameters: those of interest, then any strict nuisance parameters. The sets are for the first.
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
    added_rows: int = 0
    systematics: Systematics | None = None

    @property
    def space(self) -> Space:
        return Space(tuple(self.parameters)) if self.parameters else Space.between(self.bounds)

    @property
    def interest(self) -> Space:
        """Of the parameters that the sets are for."""
        return Space(tuple(each for each in self.space.parameters if not each.nuisance))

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


def diagnose_misses(
    theta: np.ndarray, missed: np.ndarray, length: np.ndarray, bounds: Bounds, level: float
) -> Diagnosis:
    """Diagnose sets of any form, from whether each misses and its size. The rows must be independent."""
    points, rows = checks.as_rows(theta, "theta"), np.arange(len(theta))
    plain = EffectiveRows(rows, np.ones(len(rows)), rows)
    found = Judged(missed, length.astype(float), length == 0)
    return diagnosed(Space.of(bounds, points), points, found, plain, level)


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
    nuisance: ArrayLike | None = None,
    nuisance_bounds: Bounds | None = None,
    statistic: Statistic | None = None,
    withheld: np.ndarray | None = None,
) -> Diagnosis:
    """Diagnose the sets that a procedure makes from checked rows.

    The sets' `statistic` shows how alike related rows are, even at levels that have too few misses to.
    """
    found = judged(make_sets, theta, data, space, mapper, withheld)
    own = partial(evaluate, statistic, data, theta) if statistic else partial(np.asarray, found.missed, float)
    space, theta = with_nuisance(space, theta, nuisance, nuisance_bounds)
    effective = EffectiveRows.of(theta, data, space, weights, groups, own, found.missed)
    return diagnosed(space, theta, found, effective, level)


def with_nuisance(
    space: Space, theta: np.ndarray, nuisance: ArrayLike | None, bounds: Bounds | None
) -> tuple[Space, np.ndarray]:
    """The space and the points of θ with the strict nuisance parameters."""
    joint = joint_space(space, nuisance, bounds)
    return joint.strict, np.hstack([theta, nuisance_rows(joint, nuisance, len(theta))[:, joint.is_strict]])


def diagnosed(
    space: Space,
    theta: np.ndarray,
    found: Judged,
    effective: EffectiveRows,
    level: float,
    *,
    added: np.ndarray | None = None,
    at_worst: Bin | None = None,
) -> Diagnosis:
    """The verdict on judged rows. `theta` holds any strict nuisance parameters too.

    Args:
        added: whether each row was put on the bounds on purpose.
        at_worst: the effective rows that are nearest the worst values of the nuisance parameters.
    """
    chosen, added = effective.chosen, np.zeros(len(theta), bool) if added is None else added
    if not len(chosen):
        raise InputError(f"{len(theta):,} weighted or related rows are worth less than one: simulate more")
    if added[chosen].all():
        raise InputError("every row was added on the bounds, but a diagnosis needs some that were not")
    standard, tried = Standard(level), (theta, found.missed, found.length)
    trials = spread = Trials.of(space, *(each[chosen] for each in tried))
    slabs = tenths = [Slabs.along(trials, axis) for axis in range(len(space))]
    if added.any():
        spread = Trials.of(space, *(each[chosen[~added[chosen]]] for each in tried))
        tenths = [Slabs.along(spread, axis) for axis in range(len(space))]
    boundary = Boundary.of(trials)
    search = partial(_search, trials, slabs, boundary, at_worst)
    (p_value, worst), (assured, weakest) = search(1 - standard.tolerated), weakest_tenth(tenths)
    faces, (corners, thin_corners) = boundary.faces(), boundary.corners(standard)
    unseen = unseen_places(trials, faces, thin_corners, standard.rows_to_look)
    verdict: Verdict
    if p_value <= RISK:
        verdict, why = "fail", explanation.explain_failure(standard, worst, space)
    elif assured > standard.required:
        verdict, why = "pass", explanation.explain_pass(standard, assured, unseen, space)
    else:
        verdict, why = "inconclusive", explanation.explain_doubt(standard, assured, weakest.region(), space)
    bins, shown = tile(spread, range(min(len(space), max(BINS)))), views(spread)
    every_bin = bins + [each for view in shown if len(view.axes) == 1 for each in view.bins]
    covered, length, empty, withheld = (
        np.where(added, np.nan, each) for each in (~found.missed, found.length, found.empty, found.withheld)
    )
    (coverage, coverage_error), (mean_length, length_error) = map(effective.mean, (covered, length))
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
        measured_rows=measured if measured < np.sum(~added) else None,
        added_rows=added.sum(),
        withheld_share=max(effective.mean(withheld)[0], 0),
        is_unsafe=verdict == "fail" and standard.required > 0 and search(1 - standard.required)[0] <= RISK,
    )


def _search(
    trials: Trials, slabs: list[Slabs], boundary: Boundary, at_worst: Bin | None, miss_rate: float
) -> tuple[float, Region]:
    """As `scan`, with one more test at the worst values of the nuisance parameters."""
    p_value, worst = scan(trials, slabs, boundary, miss_rate)
    if at_worst is None or at_worst.coverage is None:
        return p_value, worst
    rows, p_value = np.array(at_worst.rows), min(p_value / (1 - AT_WORST), 1)
    there = float(tail(np.rint(rows * (1 - at_worst.coverage)), rows, miss_rate)) / AT_WORST
    return min(p_value, there), Region(**at_worst.model_dump()) if there <= RISK < p_value else worst
