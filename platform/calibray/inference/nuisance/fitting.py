"""From T′ to a `NuisanceLaw`.

The largest of many noisy estimates is too large, so the fit is sparse: terms join only as the residuals call
for them, and a ν that calls for none is dropped. Where the rows are too few to clear it, it stays in with its
effects shrunk, so that the margin allows for them.
"""

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser
from calibray.inference.critical_values.protocol import safety_bound
from calibray.inference.curve import along_z_curve
from calibray.inference.nuisance import terms
from calibray.inference.nuisance.law import NuisanceLaw
from calibray.inference.nuisance.regression import FREE, Regression
from calibray.inference.nuisance.selection import called_for
from calibray.inference.sample import Sample
from calibray.inference.statistics.protocol import Statistic, evaluate

# Quantiles are fitted at these probits, as far as this many rows lie beyond, and at least at five.
PROBITS, ROWS_BEYOND = np.array([-1.1, -0.25, 0.476, 1.1, 1.645, 2.3, 2.9]), 40
# It takes this many rows for each ν to rule out that, with none significant, together they do harm.
ROWS_TO_CLEAR = 12_000
# Until then, its terms have this much freedom.
DOUBTFUL = 0.25
# A ν is active once it has a selected term, or a coefficient that is this many standard errors.
ACTIVE = 2.8
MOST_ROWS, MOST_TERMS, MOST_STEPS, DRAWS = 400_000, 400, 9, 32
# The fit has settled once a step moves the quantiles by less than this many spreads.
SETTLED = 0.02
# With many rows, coverage may be this much too low, and less in the tails. With fewer it may be lower, by up
# to this share of what the safety bound allows. So many spreads of that are kept for unknown misfit.
SHORTFALL, MANY_ROWS, SAFE_SHARE, MISFIT = 0.02, 26_000, 0.75, 0.055
# As for `Stabiliser.fit`.
SLACK = 10.0
TIES_PER_STEP, MOST_TIE_STEPS = 100, 32


def fit_law(statistic: Statistic, sample: Sample, seed: int) -> NuisanceLaw | None:
    """None if the rows show that no strict nuisance parameter matters."""
    space, size, rng = sample.space.strict, sample.theta.shape[1], np.random.default_rng(seed)
    sample = sample[rng.permutation(len(sample))[:MOST_ROWS]]
    sample = sample[along_z_curve(sample.points, rng)]
    own, nu = sample.own(statistic), list(range(size, len(space)))
    stabiliser = Stabiliser.fit(own, SLACK)
    probits = PROBITS[: max(np.sum(len(own) * special.ndtr(-PROBITS) >= ROWS_BEYOND), 5)]
    fit = Regression(space.to_unit(sample.points), stabiliser.apply(own), probits, terms.of_theta(size))
    doubtful = nu if len(own) < ROWS_TO_CLEAR * len(nu) else []
    fit.add(terms.of_nu(size, [], doubtful), DOUBTFUL)
    active = _settle(fit, size, nu, [], doubtful)
    if not active + doubtful:
        return None
    index = _add_index(fit, size)
    if active:
        free, shrunk = terms.of_index(size, len(space))
        fit.add(free, FREE)
        fit.add(shrunk)
        _settle(fit, size, nu, active, doubtful)
    fitted = np.array(fit.terms), fit.coefficients, np.asarray(fit.errors(DRAWS, rng), np.float32)
    margin = _allowances(probits, len(own)), _ties(statistic, sample, own)
    return NuisanceLaw(space, stabiliser, probits, terms.SHAPES, *index, *fitted, *margin)


def _allowances(probits: np.ndarray, rows: int) -> np.ndarray:
    levels = special.ndtr(probits)
    allowed = SHORTFALL * (4 * levels * (1 - levels)) ** 0.2 * max(MANY_ROWS / rows, 1)
    lowest = levels - np.minimum(allowed, SAFE_SHARE * (levels - safety_bound(levels)))
    return np.maximum(probits - special.ndtri(lowest) - MISFIT, 0)


def _ties(statistic: Statistic, sample: Sample, own: np.ndarray) -> np.ndarray:
    """`NuisanceLaw.ties`, from rows that follow their neighbours. Both of a pair are tested at one θ."""
    is_tied = evaluate(statistic, sample.data[1:], sample.theta[:-1]) == own[:-1]
    # Ties that are low in the law, as at zero, are under every critical value that is much used.
    is_high = own[:-1] >= np.median(own)
    steps = int(np.clip(np.sum(is_tied & is_high) // TIES_PER_STEP, 1, MOST_TIE_STEPS))
    node = np.rint(steps * sample.space.strict.to_unit(sample.points[:-1])[is_high, 0]).astype(int)
    return np.bincount(node, is_tied[is_high], steps + 1) / np.maximum(np.bincount(node, None, steps + 1), 1)


def _settle(fit: Regression, size: int, nu: list[int], active: list[int], doubtful: list[int]) -> list[int]:
    """Fit and select in turn, until neither changes anything. The result is the axes of the active ν."""
    for _ in range(MOST_STEPS):
        moved, count = fit.step(), len(fit.terms)
        found = called_for(fit, {*nu} - {*active, *doubtful}) if count < MOST_TERMS else []
        notable = found + [each for each, pull in zip(fit.terms, fit.pulls, strict=True) if pull > ACTIVE]
        active = sorted({*active, *(axis for each in notable for axis, _ in each if axis in nu)})
        fit.add(found + terms.of_nu(size, active, doubtful))
        fit.add(terms.beside(size, nu, notable)[: max(MOST_TERMS - count, 0)])
        if len(fit.terms) == count and moved < SETTLED:
            return active
    fit.step()
    return active


def _add_index(fit: Regression, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Make the fitted effect of ν one more axis, from 0 to 1. The result is its terms and coefficients.

    Shapes along it bend the fit where effects do not add up, as in projection pursuit.
    """
    summed = np.array(fit.terms)
    slopes = fit.coefficients[3] * np.any(summed[..., 0] >= size, axis=1)
    # The range must hold the corners, which the rows may not reach.
    probes = np.random.default_rng(0).uniform(-1, 2, (4000, fit.unit.shape[1]))
    effect = slopes @ fit.values
    reached = np.append(effect, slopes @ terms.values_of(summed, probes))
    slopes[0], span = -reached.min(), np.ptp(reached) or 1
    fit.unit = np.column_stack([fit.unit, (effect + slopes[0]) / span])
    return summed, slopes / span
