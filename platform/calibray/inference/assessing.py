"""How good a calibration is: its diagnosis on T″, its precision from T′, and where more rows would help."""

from __future__ import annotations

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks, gaps
from calibray.inference.calibrating import at_worst
from calibray.inference.critical_values.design import Plan
from calibray.inference.critical_values.guided.model import GuidedEnsemble
from calibray.inference.critical_values.local.bootstrap import CalibratedTest, bootstrap_precision
from calibray.inference.critical_values.precision import Precision
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.diagnostics.diagnosis import Diagnosis, diagnosed
from calibray.inference.diagnostics.judging import judged
from calibray.inference.diagnostics.regions import Bin, banded
from calibray.inference.nuisance.design import JointPlan, with_error_of
from calibray.inference.nuisance.impacts import near_worst, systematics
from calibray.inference.nuisance.inputs import check_drawn_from_constraints, nuisance_rows
from calibray.inference.nuisance.law import NuisanceLaw
from calibray.inference.overlap import check_independent
from calibray.inference.sample import Sample
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.weighting.effective import EffectiveRows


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
    added: np.ndarray | None,
    mapper: Mapper,
) -> Diagnosis:
    """`theta` and `data` are paired, but may lie outside the bounds."""
    settings, space, law = neyman.calibration.settings, neyman.space, neyman.calibration.law
    joint, kept = settings.joint_space, np.ones(len(theta), bool)
    if not settings.bounds_given:
        theta, kept = _nearly_inside(theta, space.bounds, settings.rows)
    if not settings.nuisance_bounds_given and joint.nuisance and nuisance is not None:
        bounds = np.array([each.bounds for each in joint.nuisance])
        nuisance, inside = _nearly_inside(
            checks.as_rows(nuisance, "nuisance", len(bounds)), bounds, settings.rows
        )
        kept = kept & inside if len(inside) == len(kept) else kept
    sample = Sample(joint, space.check_inside(theta), nuisance_rows(joint, nuisance, len(theta)), data)[kept]
    weights = checks.as_weights(weights, len(theta))[kept]
    groups = None if groups is None else checks.as_groups(groups, len(theta))[kept]
    withheld, added = (
        np.zeros(len(sample), bool) if each is None else each[kept] for each in (withheld, added)
    )
    check_independent(neyman.calibration.sketch, sample.theta, sample.data, "calibrate")
    make_sets, own = partial(neyman.confidence_sets, level=level), partial(sample.own, neyman.statistic)
    found = judged(make_sets, sample.theta, sample.data, space, mapper, withheld)
    effective = EffectiveRows.of(sample.points, sample.data, joint.strict, weights, groups, own, found.missed)
    chosen = effective.chosen
    check_drawn_from_constraints(joint, sample.nu[chosen])
    at_worst = _at_worst(law, sample[chosen], found.missed[chosen], level) if law and len(chosen) else None
    diagnosis = diagnosed(
        joint.strict, sample.points, found, effective, level, added=added, at_worst=at_worst
    )
    if joint.nuisance:
        critical, plain = neyman.calibration.critical_values.surface(level), sample[chosen[~added[chosen]]]
        diagnosis.systematics = systematics(
            neyman.statistic, critical, law, plain, level, diagnosis.mean_length
        )
        diagnosis.systematics.at_worst = at_worst
    return diagnosis


def _at_worst(law: NuisanceLaw, sample: Sample, missed: np.ndarray, level: float) -> Bin:
    missed = missed[near_worst(law, sample, level)]
    (found,) = banded(law.space.bounds[None], np.array([len(missed)]), np.array([missed.sum()]))
    return found.model_copy(update={"shape": "the rows nearest the worst values of the nuisance parameters"})


def _nearly_inside(values: np.ndarray, bounds: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The range of T′ falls a little short of the range that it was drawn from, so rows there are left out.

    The result is the values, with those rows moved inside, and whether each row is kept.
    """
    inside = values.clip(*bounds.T)
    beyond = np.max(np.abs(values - inside) / np.ptp(bounds, axis=1), axis=1)
    kept = (beyond == 0) | (beyond > max(gaps.NEGLIGIBLE_GAP, gaps.RANDOM_SPACINGS / rows))
    return np.where(kept[:, None], values, inside), kept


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
    law = neyman.calibration.law
    statistic, carried = at_worst(neyman.statistic, sample, law)
    found = _bootstrap(
        _OnRows(neyman, statistic, sample.data) if law else neyman, carried, level, resamples, mapper
    )
    return (with_error_of(law, found) if law else found).model_copy(update={"rows": settings.rows})


def plan(neyman: CalibratedTest, sample: Sample, precision: Precision) -> Plan | JointPlan:
    rows = neyman.calibration.settings.rows
    if not len(sample) == precision.rows == rows:
        raise InputError(f"a plan needs the {rows:,} calibration rows, and their precision")
    found = Plan.of(
        precision,
        neyman.space,
        sample.theta,
        lambda chosen: neyman.confidence_sets(sample.data[chosen], precision.level),
    )
    return JointPlan(found, sample.space, neyman.calibration.law) if sample.space.nuisance else found


class _OnRows:
    """A calibration with a statistic whose data are the numbers of its rows, as `at_worst` gives."""

    def __init__(self, neyman: CalibratedTest, statistic: Statistic, data: np.ndarray) -> None:
        self.statistic, self.calibration, self.space = statistic, neyman.calibration, neyman.space
        self.critical_values, self._sets, self._data = neyman.critical_values, neyman.confidence_sets, data

    def confidence_sets(self, data: np.ndarray, level: float) -> ConfidenceSets:
        return self._sets(self._data[data.astype(int)], level)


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
