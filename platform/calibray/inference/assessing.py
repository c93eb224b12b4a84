"""How good a calibration is: its diagnosis on T″, its precision from T′, and where more rows would help."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks, gaps
from calibray.inference.critical_values.design import Plan
from calibray.inference.critical_values.guided.model import GuidedEnsemble
from calibray.inference.critical_values.local.bootstrap import CalibratedTest, bootstrap_precision
from calibray.inference.critical_values.precision import Precision
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.diagnostics.diagnosis import Diagnosis, diagnose_sets
from calibray.inference.nuisance.inputs import nuisance_rows
from calibray.inference.overlap import check_independent
from calibray.inference.sample import Sample
from calibray.inference.sharing import Mapper


def diagnose(
    neyman: CalibratedTest,
    theta: np.ndarray,
    data: np.ndarray,
    level: float,
    *,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
    nuisance: ArrayLike | None,
    withheld: np.ndarray | None,
    mapper: Mapper,
) -> Diagnosis:
    """`theta` and `data` are paired, but may lie outside the bounds."""
    settings, space = neyman.calibration.settings, neyman.space
    nu = nuisance_rows(settings.joint_space, nuisance, len(theta))
    sample = Sample(settings.joint_space, theta, nu, data)
    if not settings.bounds_given:
        # The range of T′ falls a little short of the range it was drawn from: rows there are left out.
        beyond = np.abs(theta - theta.clip(*space.bounds.T)) / np.ptp(space.bounds, axis=1)
        slack = max(gaps.NEGLIGIBLE_GAP, gaps.RANDOM_SPACINGS / settings.rows)
        kept = ~beyond.any(axis=1) | (beyond.max(axis=1) > slack)
        space.check_inside(np.where(kept[:, None], theta, space.bounds[:, 0]))
        weights = checks.as_weights(weights, len(theta))[kept]
        groups = None if groups is None else checks.as_groups(groups, len(theta))[kept]
        sample, withheld = sample[kept], None if withheld is None else withheld[kept]
    theta = space.check_inside(sample.theta)
    check_independent(neyman.calibration.sketch, theta, sample.data, "calibrate")
    return diagnose_sets(
        partial(neyman.confidence_sets, level=level),
        theta,
        sample.data,
        space,
        level,
        mapper,
        weights=weights,
        groups=groups,
        statistic=neyman.statistic,
        withheld=withheld,
    )


def precision(
    neyman: CalibratedTest,
    given: Sample,
    level: float,
    *,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
    resamples: int | None,
    mapper: Mapper,
) -> Precision:
    settings = neyman.calibration.settings
    if len(given) != settings.rows:
        raise InputError(
            f"the bootstrap needs the {settings.rows:,} calibration rows, not {len(given):,} others"
        )
    sample, _ = given.effective(neyman.statistic, weights, groups)
    if len(sample) != settings.effective_rows:
        raise InputError(
            f"the calibration rests on {settings.effective_rows:,} effective rows, and these are "
            f"worth {len(sample):,}: give the same rows, weights and groups, or calibrate again"
        )
    return _bootstrap(neyman, sample, level, resamples, mapper).model_copy(update={"rows": settings.rows})


def plan(neyman: CalibratedTest, sample: Sample, precision: Precision) -> Plan:
    rows = neyman.calibration.settings.rows
    if not len(sample) == precision.rows == rows:
        raise InputError(f"a plan needs the {rows:,} calibration rows, and their precision")
    return Plan.of(
        precision,
        neyman.space,
        sample.theta,
        lambda chosen: neyman.confidence_sets(sample.data[chosen], precision.level),
    )


def _bootstrap(
    neyman: CalibratedTest, sample: Sample, level: float, resamples: int | None, mapper: Mapper
) -> Precision:
    theta, data, space = sample.theta, sample.data, neyman.space
    if len(space) == 1:
        return bootstrap_precision(neyman, theta, data, level, resamples, mapper)
    from calibray.inference.critical_values.ensemble.errors import ensemble_precision
    from calibray.inference.critical_values.ensemble.fitting import fit_ensemble

    critical = law = neyman.calibration.critical_values
    if isinstance(law, GuidedEnsemble):
        return ensemble_precision(law.correction, law.scores(level), space, level)
    if isinstance(law, CriticalTable):
        # A table does not know its own error, so it is judged by networks that are fitted to its rows.
        law = fit_ensemble(neyman.statistic, theta, data, space, neyman.calibration.settings.seed, mapper)
    return ensemble_precision(law, critical.surface(level), space, level)
