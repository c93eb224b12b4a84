"""From the rows of T′ to a `Calibration`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, get_args

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks, gaps
from calibray.inference.critical_values.boosting import fit_boosted
from calibray.inference.critical_values.guided.difference import SimulatorDifference
from calibray.inference.critical_values.guided.fitting import fit_guided_ensemble, fit_guided_table
from calibray.inference.critical_values.guided.model import GuidedEnsemble
from calibray.inference.critical_values.guided.start import checked_start
from calibray.inference.critical_values.local.adaptive import fit_adaptive
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.critical_values.protocol import check_rows_serve
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.limits.kept import KeptRows
from calibray.inference.limits.signed import Signed, signed_statistic
from calibray.inference.nuisance.inputs import check_drawn_from_constraints
from calibray.inference.overlap import check_independent, sketch_rows
from calibray.inference.sample import Sample
from calibray.inference.sharing import Mapper
from calibray.inference.statistics.built_in import BuiltIn
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.stored import Calibration, CalibrationRecord, Method, UserStatistic
from calibray.inference.weighting.effective import EffectiveRows

if TYPE_CHECKING:
    from calibray.inference.critical_values.ensemble.model import QuantileEnsemble
    from calibray.inference.nuisance.law import NuisanceLaw

BOOSTED_LEVELS = (checks.DEFAULT_LEVEL, 0.9, 0.95)


def calibrate(
    statistic: Statistic,
    given: Sample,
    *,
    bounds_given: bool,
    nuisance_bounds_given: bool,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
    start_from: Calibration | None,
    method: Method,
    levels: Sequence[float] | None,
    seed: int,
    mapper: Mapper,
) -> Calibration:
    """`Neyman.calibrate` describes the arguments."""
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}, but must be one of {', '.join(get_args(Method))}")
    space, sample = given.space.interest, _covering(statistic, given, weights, groups)
    for level in levels or ():
        checks.check_level(level)
        check_rows_serve(level, len(sample))
    known_as = getattr(statistic, "__qualname__", type(statistic).__qualname__)
    settings = CalibrationRecord(
        statistic=statistic if isinstance(statistic, BuiltIn) else UserStatistic(known_as=known_as),
        method=method,
        seed=seed,
        rows=len(given),
        effective_rows=len(sample),
        data_shape=sample.data.shape[1:],
        bounds=space.bounds.tolist(),
        parameters=list(space.parameters),
        bounds_given=bounds_given,
        nuisance=list(given.space.nuisance),
        nuisance_bounds_given=nuisance_bounds_given,
    )
    start = None
    if start_from:
        start = checked_start(start_from, settings)
        check_independent(start_from.sketch, sample.theta, sample.data, "calibrate")
    law = _law(statistic, sample, seed)
    worst, carried = at_worst(statistic, sample, law)
    if start:
        settings.difference = SimulatorDifference.of(start, sample.theta, carried.own(worst), space)
    critical = fit_critical_values(worst, carried, settings, levels, start, mapper)
    kept = None
    if len(space) == 1:
        signed = signed_statistic(statistic, space.parameters[0], settings.data_shape)
        kept = KeptRows.of(signed, *_two_tailed(signed, given, sample, weights, groups))
    return Calibration(settings, critical, sketch_rows(given.theta, given.data, space), start, kept, law=law)


def fit_critical_values(
    statistic: Statistic,
    sample: Sample,
    settings: CalibrationRecord,
    levels: Sequence[float] | None,
    start: CriticalTable | QuantileEnsemble | None,
    mapper: Mapper,
) -> CriticalTable | QuantileEnsemble | GuidedEnsemble:
    """The quantiles of any statistic at each θ, from effective rows, by the method that the settings name."""
    theta, data, space, seed = sample.theta, sample.data, settings.space, settings.seed
    if settings.method != "adaptive":
        own = sample.own(statistic)
        return fit_boosted(settings.method, theta, own, space, levels or BOOSTED_LEVELS, seed, mapper)
    if len(space) == 1:
        ordered = OrderedRows.of(statistic, theta, data, space)
        return fit_guided_table(ordered, start, mapper) if start else fit_adaptive(ordered, mapper)
    if start:
        return fit_guided_ensemble(statistic, theta, data, space, start, seed, mapper)
    from calibray.inference.critical_values.ensemble.fitting import fit_ensemble

    return fit_ensemble(statistic, theta, data, space, seed, mapper)


def at_worst(statistic: Statistic, sample: Sample, law: NuisanceLaw | None) -> tuple[Statistic, Sample]:
    """A statistic and rows whose critical values are the largest over ν of those given."""
    if law is None:
        return statistic, sample
    from calibray.inference.nuisance.worst_case import carried_to_worst

    return carried_to_worst(statistic, sample, law)


def _two_tailed(
    signed: Signed, given: Sample, sample: Sample, weights: ArrayLike | None, groups: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """The points and data of effective rows for one-sided results.

    In those of the sets, an excess may take the weight of an equal deficit.
    """
    if len(sample) < len(given) or weights is not None:
        own = partial(signed.rough, signed.brief(given.data), given.theta[:, 0])
        space = given.space.strict
        sample = given[
            EffectiveRows.of(given.points, given.data, space, weights, groups, own, is_signed=True).chosen
        ]
    return sample.points, sample.data


def _law(statistic: Statistic, sample: Sample, seed: int) -> NuisanceLaw | None:
    if not sample.space.is_strict.any():
        return None
    from calibray.inference.nuisance.fitting import fit_law

    return fit_law(statistic, sample, seed)


def _covering(
    statistic: Statistic, given: Sample, weights: ArrayLike | None, groups: ArrayLike | None
) -> Sample:
    """The effective rows, unless they leave part of the space without any."""
    sample, labels = given.effective(statistic, weights, groups)
    points, space = sample.points, sample.space.strict
    try:
        gaps.check_covered(points if groups is None else gaps.without_huddles(points, labels, space), space)
    except InputError as error:
        if len(sample) == len(given):
            raise
        worth = f"{len(given):,} weighted or related rows are worth {len(sample):,}"
        raise InputError(f"{worth}, and then {error}") from None
    check_drawn_from_constraints(sample.space, sample.nu)
    return sample
