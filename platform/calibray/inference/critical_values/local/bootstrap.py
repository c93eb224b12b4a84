"""How far the true coverage of one parameter's critical values is likely to be from the level.

The local law at θ puts the coverage of the stored C at F(C). The mean squared error is then
(F(C) − level)² + variance + bias², whatever made C. The first term holds the margin, the overcoverage that
ties force, and a booster's own errors. The multiplier bootstrap of the rows gives the band.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from calibray.errors import InputError
from calibray.inference.critical_values.guided.guide import Guide
from calibray.inference.critical_values.local.listed import rows_at
from calibray.inference.critical_values.local.local_law import LocalLaw
from calibray.inference.critical_values.local.margin import critical_values
from calibray.inference.critical_values.local.ordered_rows import MOVED, OWN, OrderedRows
from calibray.inference.critical_values.local.smoothing import Biases
from calibray.inference.critical_values.local.tuning import GUIDED
from calibray.inference.critical_values.precision import Precision, ThinEnd
from calibray.inference.critical_values.protocol import levels_served
from calibray.inference.parameters import Parameter
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper, at_points
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import VAST, Statistic
from calibray.inference.stored import Calibration

POINTS, RESAMPLES = 41, 400
# More points close in on each bound, by halves at first, until they are within this share of a set's length.
NEAREST_POINT, MOST_NEAR_BOUND = 1 / 2, 12
# Runs of rows share a multiplier, so that memory does not grow with T′.
MOST_RUNS = 2000
ROWS_NEAR_BOUND = ROWS_FOR_ATOM = 100
MOST_UNSEEN = 0.05


class CalibratedTest(Protocol):
    """What the bootstrap reads of a `Neyman`."""

    @property
    def statistic(self) -> Statistic: ...

    @property
    def calibration(self) -> Calibration: ...

    @property
    def space(self) -> Space: ...

    def critical_values(self, theta: np.ndarray, level: float) -> np.ndarray: ...

    def confidence_sets(self, data: np.ndarray, level: float) -> ConfidenceSets: ...


@dataclass(frozen=True)
class Coverage:
    """The estimated coverage at one θ, its error, and Σ wᵢ (1[τᵢ ≤ C] − F(C)) over each run of rows.

    `atom` is the chance of the highest value of the statistic that is accepted.
    """

    estimate: float
    error: float
    influence: np.ndarray
    atom: float


def bootstrap_precision(
    neyman: CalibratedTest,
    theta: np.ndarray,
    data: np.ndarray,
    level: float,
    resamples: int | None,
    mapper: Mapper,
) -> Precision:
    resamples = RESAMPLES if resamples is None else resamples
    if not 10 <= resamples <= 100_000:
        raise InputError(f"resamples is {resamples}, but must be from 10 to 100,000")
    sample = OrderedRows.of(neyman.statistic, theta, data, neyman.space)
    parameter = sample.parameter
    points = even = np.unique(parameter.nearest(parameter.from_unit(np.linspace(0, 1, POINTS))))
    ends = [] if parameter.values else _ends(neyman, theta[:, 0], data, level)
    if parameter.values:
        counts = np.bincount(np.searchsorted(parameter.values, theta[:, 0]), minlength=len(parameter.values))
        points, cover = np.union1d(points, parameter.values[counts.argmin()]), partial(_listed, sample, level)
    else:
        points = np.union1d(points, _near_bounds(parameter, ends))
        if neyman.calibration.start:
            sample = replace(sample, tuning=GUIDED).guided_by(Guide.of(neyman.calibration.start))
        cover = partial(_smoothed, sample, Biases.estimate(sample, mapper), level)
    tests = np.column_stack([parameter.to_unit(points), neyman.critical_values(points, level)])
    coverages = at_points(cover, tests, mapper)

    excess = np.array([each.estimate - level for each in coverages])
    noise, influences = (
        np.array([each.error for each in coverages]),
        np.array([each.influence for each in coverages]),
    )
    influences /= np.maximum(np.linalg.norm(influences, axis=1, keepdims=True), 1e-300)
    rng = np.random.default_rng(neyman.calibration.settings.seed)
    largest = [np.abs(influences @ rng.normal(size=influences.shape[1])).max() for _ in range(resamples)]
    multiple = max(np.quantile(largest, 0.95), 1.96)
    errors = np.hypot(excess, noise)
    if not parameter.values:
        # Estimated errors understate the largest, by the factor that the fitted margin makes up for.
        multiple *= sample.tuning.margin / 1.645
    band = np.maximum(np.abs(excess) + multiple * noise, 2 * errors)
    return Precision(
        level=level,
        rows=len(theta),
        resamples=resamples,
        theta=points[:, None].tolist(),
        standard_error=errors.tolist(),
        band=np.minimum(band, max(level, 1 - level)).tolist(),
        typical_error=float(np.median(errors[np.isin(points, even)])),
        excess=excess.tolist(),
        lasting=np.clip(excess, 0, [each.atom for each in coverages]).tolist(),
        thin_ends=[end for end in ends if end.rows < ROWS_NEAR_BOUND],
        parameters=[parameter],
    )


def _smoothed(sample: OrderedRows, biases: Biases, level: float, test: np.ndarray) -> Coverage:
    point, critical = test
    law = LocalLaw(sample, biases, point)
    by_row, estimate = np.zeros(len(sample)), 0.0
    for share, view in zip(law.mixture.shares, law.mixture.views, strict=True):
        accepted = view.values <= critical
        by_row[view.rows] += share * view.weights * (accepted - view.weights @ accepted)
        estimate += share * view.weights @ accepted
    estimate = min(max(estimate, 0), 1)
    spread = np.sqrt(estimate * (1 - estimate))
    bias = np.hypot(law.mixture.bias, law.shares[OWN] * np.sqrt(law.rough))
    # Where no row is rejected there is no scatter, but the error is still about one row's weight.
    error = np.hypot(max(float(np.linalg.norm(by_row)), law.mixture.variance), bias * spread)
    # Within its radius of a bound the law changes in ways that only MOVED sees, and only to its own error.
    unseen = law.shares[OWN] * max(1 - min(point, 1 - point) / law.radius, 0) * np.sqrt(law.moved_error)
    error = np.hypot(error, min(unseen * spread, MOST_UNSEEN))
    if law.nearness:
        # The law there may be as high as the guard allows: the further of the two coverages is taken.
        levels = levels_served(len(sample))
        guarded = np.interp(critical, critical_values(law, levels), levels)
        estimate = max(estimate, guarded, key=lambda coverage: abs(coverage - level))
    atom = _atom(law.values[MOVED](law.windows.nearest(ROWS_FOR_ATOM)), critical)
    return Coverage(estimate, error, _by_run(by_row), atom)


def _listed(sample: OrderedRows, level: float, test: np.ndarray) -> Coverage:
    """The coverage of the r-th of n order statistics has the law Beta(r, n + 1 − r)."""
    point, critical = test
    rows, by_row = rows_at(sample, point), np.zeros(len(sample))
    accepted = sample.own[rows] <= critical
    estimate = 1.0 if critical >= VAST else accepted.sum() / (len(accepted) + 1) if len(accepted) else level
    by_row[rows] = accepted - estimate
    error = np.sqrt(estimate * (1 - estimate) / (len(accepted) + 2))
    return Coverage(estimate, error, _by_run(by_row), _atom(sample.own[rows], critical))


def _atom(values: np.ndarray, critical: float) -> float:
    """A value that occurs once is no atom. An infinite critical value is for lack of rows, whatever ties."""
    accepted = values[values <= critical]
    ties = np.sum(accepted == accepted.max(initial=-np.inf))
    return max(ties - 1, 0) / len(values) if critical < VAST / 2 and len(values) else 0.0


def _by_run(by_row: np.ndarray) -> np.ndarray:
    return np.add.reduceat(by_row, np.arange(0, len(by_row), -(-len(by_row) // MOST_RUNS)))


def _ends(neyman: CalibratedTest, theta: np.ndarray, data: np.ndarray, level: float) -> list[ThinEnd]:
    ends = []
    for bound, inwards in zip(neyman.space.bounds[0], (1, -1), strict=True):
        distance = np.abs(theta - bound)
        reach = np.median(neyman.confidence_sets(data[np.argpartition(distance, 20)[:20]], level).length)
        low, high = sorted([bound, bound + inwards * reach])
        ends.append(ThinEnd(low=low, high=high, rows=int(np.sum(distance <= reach))))
    return ends


def _near_bounds(parameter: Parameter, ends: list[ThinEnd]) -> np.ndarray:
    """C changes most within a few sets of a bound. With sharp data, that is well inside the first step."""
    step, points = 1 / (POINTS - 1), []
    for side, end in enumerate(ends):
        length = np.ptp(parameter.to_unit(parameter.nearest(np.array([end.low, end.high]))))
        halvings = max(round(np.log2(step / (NEAREST_POINT * length))), 0) if length else 0
        distances = np.geomspace(step, step / 2**halvings, 1 + min(halvings, MOST_NEAR_BOUND))[1:]
        points.append(np.abs(side - distances))
    return parameter.from_unit(np.concatenate(points))
