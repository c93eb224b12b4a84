"""The bootstrap of T′, for one parameter."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from calibray.errors import InputError
from calibray.inference.critical_values.boosting import Booster, boosted_quantile
from calibray.inference.critical_values.local.local_law import LocalLaw
from calibray.inference.critical_values.local.sample import Sample
from calibray.inference.critical_values.local.smoothing import Biases
from calibray.inference.critical_values.precision import Precision, ThinEnd
from calibray.inference.grids import grid_points
from calibray.inference.sharing import Mapper, at_points
from calibray.inference.statistics.protocol import evaluate

if TYPE_CHECKING:
    from calibray.inference.neyman import Neyman

POINTS_PER_AXIS = {1: 41, 2: 7, 3: 4, 4: 3}
RESAMPLES, BOOSTED_RESAMPLES = 400, 20
ROWS_NEAR_BOUND = 100


@dataclass(frozen=True)
class Influence:
    """How each group of T′ moves one point's estimate: sums over its rows of w (1[τ ≤ c] − F(c))."""

    by_group: np.ndarray
    deviation: float
    thresholds: np.ndarray
    cdf: np.ndarray


def bootstrap_precision(
    neyman: Neyman,
    theta: np.ndarray,
    data: np.ndarray,
    level: float,
    resamples: int | None,
    mapper: Mapper,
) -> Precision:
    """The adaptive method keeps its windows and reweights rows; a booster is refitted to each resample."""
    statistic, settings = neyman.statistic, neyman.settings
    if resamples is None:
        resamples = RESAMPLES if settings.method == "adaptive" else BOOSTED_RESAMPLES
    if not 10 <= resamples <= 100_000:
        raise InputError(f"resamples is {resamples}, but must be from 10 to 100,000")
    space = neyman.space
    sample = Sample.of(statistic, theta, data, space)
    points = grid_points([np.linspace(0, 1, POINTS_PER_AXIS[len(space)])] * len(space))
    influences = at_points(
        partial(_influence, sample, Biases.estimate(sample, mapper), level), points, mapper
    )
    streams = np.random.SeedSequence(settings.seed).spawn(resamples)
    if settings.method == "adaptive":
        by_group = np.array([influence.by_group for influence in influences])
        shifts = np.array(
            [by_group @ np.random.default_rng(each).normal(size=by_group.shape[1]) for each in streams]
        )
        # Groups give the correlation between points; single rows give the size of the error more exactly.
        shifts *= [influence.deviation for influence in influences] / np.maximum(shifts.std(axis=0), 1e-300)
    else:
        own = evaluate(statistic, data, theta)
        refit = partial(_refit, settings.method, space.to_unit(theta), own, points, level)
        critical = np.transpose(list(mapper(refit, streams)))
        coverages = [
            np.interp(row, each.thresholds, each.cdf) for row, each in zip(critical, influences, strict=True)
        ]
        shifts = np.transpose(coverages) - np.mean(coverages, axis=1)
    errors = shifts.std(axis=0)
    multiple = np.quantile(np.abs(shifts / np.maximum(errors, 1e-12)).max(axis=1), 0.95)
    return Precision(
        level=level,
        rows=len(theta),
        resamples=resamples,
        theta=space.from_unit(points).tolist(),
        standard_error=errors.tolist(),
        band=(multiple * errors).tolist(),
        typical_error=float(np.median(errors)),
        thin_ends=_thin_ends(neyman, theta[:, 0], data, level) if len(space) == 1 else [],
        parameters=list(space.parameters),
    )


def _thin_ends(neyman: Neyman, theta: np.ndarray, data: np.ndarray, level: float) -> list[ThinEnd]:
    ends = []
    for bound, inwards in zip(neyman.bounds[0], (1, -1), strict=True):
        distance = np.abs(theta - bound)
        reach = np.median(neyman.confidence_sets(data[np.argpartition(distance, 20)[:20]], level).length)
        if (rows := int(np.sum(distance <= reach))) < ROWS_NEAR_BOUND:
            low, high = sorted([bound, bound + inwards * reach])
            ends.append(ThinEnd(low=low, high=high, rows=rows))
    return ends


def _influence(sample: Sample, biases: Biases, level: float, point: np.ndarray) -> Influence:
    law = LocalLaw(sample, biases, point)
    critical = law.quantiles(np.array([level]))[0]
    by_row = np.zeros(len(sample.own))
    for share, view in zip(law.shares, law.views, strict=True):
        accepted = view.values <= critical
        by_row[view.rows] += share * view.weights * (accepted - view.weights @ accepted)
    by_group = np.add.reduceat(by_row, sample.groups.starts[:-1])
    return Influence(by_group, float(np.linalg.norm(by_row)), law.thresholds, np.sort(law.cdf).clip(0, 1))


def _refit(
    method: Booster,
    unit: np.ndarray,
    own: np.ndarray,
    points: np.ndarray,
    level: float,
    stream: np.random.SeedSequence,
) -> np.ndarray:
    rows = np.random.default_rng(stream).integers(len(own), size=len(own))
    return boosted_quantile(method, unit[rows], own[rows], points, 0, level)
