"""What each nuisance parameter costs, and where T″ tests the worst case.

Knowing a ν would lower the critical values. The sets of some rows of T″ are made again with critical values
that are lower by a few fixed amounts, and their lengths are interpolated to what each ν would save.
"""

from functools import partial

import numpy as np
from scipy import special, stats

from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.curve import along_z_curve
from calibray.inference.diagnostics.regions import Bin, banded
from calibray.inference.diagnostics.standard import RISK
from calibray.inference.diagnostics.systematics import Impact, Systematics
from calibray.inference.nuisance.law import NuisanceLaw
from calibray.inference.nuisance.search import worst_nu
from calibray.inference.parameters import Parameter
from calibray.inference.sample import Sample
from calibray.inference.sets.construction import invert
from calibray.inference.statistics.protocol import VAST, Statistic
from calibray.inference.weighting.ranks import local_ranks

# At each θ, this share of the rows counts as being at the worst ν.
NEAREST = 0.05
# The rows whose sets are made again, and how many times, with one parameter of interest and with several.
REMADE, REMADE_REGIONS = (200, 8), (40, 3)
# This share of the rows stands for a constrained parameter at its centre.
CENTRAL = 0.25
LEAST_COST = 0.002


def near_worst(law: NuisanceLaw, sample: Sample, level: float) -> np.ndarray:
    """Whether each row is among those nearest the worst ν. That follows from its (θ, ν) alone."""
    worst = np.hstack([sample.theta, worst_nu(law, sample.theta, level)])
    heights = law.weights(level) @ (law.fitted(sample.points) - law.fitted(worst))
    ranks = _ranks(law.interest.to_unit(sample.theta), heights)
    return ranks >= np.quantile(ranks, 1 - NEAREST)


def systematics(
    statistic: Statistic,
    critical: CriticalSurface,
    law: NuisanceLaw | None,
    sample: Sample,
    level: float,
    mean_length: float,
) -> Systematics:
    """From plain rows of T″ that follow the problem's own distribution."""
    space, rng = sample.space, np.random.default_rng(0)
    count, steps = REMADE if len(space.interest) == 1 else REMADE_REGIONS
    remade, impacts = (
        sample[rng.permutation(len(sample))[:count]],
        [Impact(parameter=each) for each in space.nuisance],
    )
    # By ν and then for all together, and by row, how far the critical value would fall.
    savings = np.zeros((len(impacts) + 1, len(remade)))
    if law:
        strict = np.flatnonzero(space.is_strict)
        highest, worst = _highest(law, remade.theta, level, True)
        savings[-1] = highest - _highest(law, remade.theta, level, False)[0]
        for axis in np.flatnonzero(law.is_kept):
            savings[strict[axis]] = highest - _highest(law, remade.theta, level, strict != strict[axis])[0]
            impacts[strict[axis]].worst = worst[:, axis].min(), worst[:, axis].max()
    if len(constrained := np.flatnonzero(~space.is_strict)):
        excess = sample.own(statistic) - critical.at(sample.theta)
        ranks = _ranks(space.strict.to_unit(sample.points), excess)
        for j in constrained:
            impact, column = impacts[j], sample.nu[:, j]
            impact.tails, impact.matters = (
                _tails(impact.parameter, column, excess),
                _has_effect(column, ranks, len(constrained)),
            )
            distance = np.abs(column - impact.parameter.nominal)
            central = excess[distance <= np.quantile(distance, CENTRAL)]
            savings[j] = impact.matters * max(np.quantile(excess, level) - np.quantile(central, level), 0)
            savings[-1] += savings[j]
    ratios = _length_ratios(statistic, critical, remade, savings.clip(0, np.sqrt(VAST)), steps)
    for impact, ratio in zip(impacts, ratios, strict=False):
        impact.matters |= bool(ratio * (1 + LEAST_COST) < 1)
        impact.cost, impact.worst = (1 / ratio - 1, impact.worst) if impact.matters else (0, None)
    impacts.sort(key=lambda each: (-each.cost, not each.matters))
    return Systematics(impacts=impacts, length_without=mean_length * ratios.min())


def _highest(
    law: NuisanceLaw, theta: np.ndarray, level: float, free: np.ndarray | bool
) -> tuple[np.ndarray, np.ndarray]:
    """The largest critical values over the `free` ν, without their margin, and the ν that give them."""
    nu = worst_nu(law, theta, level, free)
    return law.stabiliser.undo(law.weights(level) @ law.fitted(np.hstack([theta, nu]))), nu


def _length_ratios(
    statistic: Statistic, critical: CriticalSurface, sample: Sample, savings: np.ndarray, steps: int
) -> np.ndarray:
    """For each row of `savings`, the mean length of the sets with it, over that without."""
    if not savings.any():
        return np.ones(len(savings))
    falls = savings.max() * np.linspace(0, 1, steps) ** 2
    lower = [CriticalSurface(critical.axes, partial(_lowered, critical, each)) for each in falls]
    lengths = np.array([invert(statistic, each, sample.space.interest, sample.data).length for each in lower])
    totals = sum(np.interp(saved, falls, line) for saved, line in zip(savings.T, lengths.T, strict=True))
    return np.clip(totals / lengths[0].sum(), 1e-6, 1) if lengths[0].any() else np.ones(len(savings))


def _lowered(critical: CriticalSurface, fall: float, theta: np.ndarray) -> np.ndarray:
    return critical.at(theta) - fall


def _has_effect(column: np.ndarray, ranks: np.ndarray, tests: int) -> bool:
    """Whether Savage's scores, −ln p, follow a parabola in the column, as one of so many `tests`."""
    pulls, scores = special.ndtri(stats.rankdata(column) / (len(column) + 1)), -np.log(1.001 - ranks)
    # Capping the square keeps the few rows that are furthest out from deciding.
    design = np.column_stack([pulls, np.minimum(pulls**2, 6)])
    products = (design - design.mean(axis=0)) * (scores - scores.mean())[:, None]
    sums = products.sum(axis=0)
    return bool(stats.chi2.sf(sums @ np.linalg.pinv(products.T @ products) @ sums, 2) < RISK / tests)


def _tails(parameter: Parameter, column: np.ndarray, excess: np.ndarray) -> list[Bin]:
    (low, high), (below, above) = parameter.bounds, parameter.spread(special.ndtr([-1, 1]))
    chosen, boxes = np.array([column < below, column > above]), np.array([[[low, below]], [[above, high]]])
    return banded(boxes, chosen.sum(axis=1), np.sum(chosen & (excess > 0), axis=1))


def _ranks(unit: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's rank among those of its neighbours, from 0 to 1."""
    order, ranks = along_z_curve(unit, np.random.default_rng(0)), np.empty(len(values))
    ranks[order] = local_ranks(unit[order], values[order], np.ones(len(values)))
    return ranks
