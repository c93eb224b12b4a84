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
from calibray.inference.critical_values.local.ordered_rows import OWN, OrderedRows
from calibray.inference.critical_values.local.smoothing import Biases
from calibray.inference.critical_values.local.tuning import GUIDED
from calibray.inference.critical_values.precision import Precision, ThinEnd
from calibray.inference.critical_values.protocol import levels_served
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper, at_points
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import VAST, Statistic
from calibray.inference.stored import Calibration

POINTS, RESAMPLES = 41, 400
# Runs of rows share a multiplier, so that memory does not grow with T′.
MOST_RUNS = 2000
ROWS_NEAR_BOUND = 100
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
    """The estimated coverage at one θ, its error, and Σ wᵢ (1[τᵢ ≤ C] − F(C)) over each run of rows."""

    estimate: float
    error: float
    influence: np.ndarray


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
    points = np.unique(parameter.nearest(parameter.from_unit(np.linspace(0, 1, POINTS))))
    if parameter.values:
        counts = np.bincount(np.searchsorted(parameter.values, theta[:, 0]), minlength=len(parameter.values))
        points, cover = np.union1d(points, parameter.values[counts.argmin()]), partial(_listed, sample, level)
    else:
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
        typical_error=float(np.median(errors)),
        excess=excess.tolist(),
        thin_ends=[] if parameter.values else _thin_ends(neyman, theta[:, 0], data, level),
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
    return Coverage(estimate, error, _by_run(by_row))


def _listed(sample: OrderedRows, level: float, test: np.ndarray) -> Coverage:
    """The coverage of the r-th of n order statistics has the law Beta(r, n + 1 − r)."""
    point, critical = test
    rows, by_row = rows_at(sample, point), np.zeros(len(sample))
    accepted = sample.own[rows] <= critical
    estimate = 1.0 if critical >= VAST else accepted.sum() / (len(accepted) + 1) if len(accepted) else level
    by_row[rows] = accepted - estimate
    return Coverage(estimate, np.sqrt(estimate * (1 - estimate) / (len(accepted) + 2)), _by_run(by_row))


def _by_run(by_row: np.ndarray) -> np.ndarray:
    return np.add.reduceat(by_row, np.arange(0, len(by_row), -(-len(by_row) // MOST_RUNS)))


def _thin_ends(neyman: CalibratedTest, theta: np.ndarray, data: np.ndarray, level: float) -> list[ThinEnd]:
    ends = []
    for bound, inwards in zip(neyman.space.bounds[0], (1, -1), strict=True):
        distance = np.abs(theta - bound)
        reach = np.median(neyman.confidence_sets(data[np.argpartition(distance, 20)[:20]], level).length)
        if (rows := int(np.sum(distance <= reach))) < ROWS_NEAR_BOUND:
            low, high = sorted([bound, bound + inwards * reach])
            ends.append(ThinEnd(low=low, high=high, rows=rows))
    return ends
