"""From T′ to a `NuisanceLaw`.

The largest of many noisy estimates is too large, so the fit is sparse: terms join only as the residuals call
for them, and a ν that calls for none is dropped. Where the rows are too few to clear it, it stays in with its
effects shrunk, so that the margin allows for them.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser
from calibray.inference.critical_values.protocol import safety_bound
from calibray.inference.curve import along_z_curve
from calibray.inference.nuisance import terms
from calibray.inference.nuisance.bias import Bias
from calibray.inference.nuisance.growth import Axes, grow, started
from calibray.inference.nuisance.law import NuisanceLaw
from calibray.inference.nuisance.unfolding import SLACK, Unfolded
from calibray.inference.sample import Sample
from calibray.inference.statistics.protocol import Statistic, evaluate

# Quantiles are fitted at these probits, as far as this many rows lie beyond, and at least at five.
PROBITS, ROWS_BEYOND = np.array([-1.1, -0.25, 0.476, 1.1, 1.645, 2.3, 2.9]), 40
# It takes this many rows for each ν to rule out that, with none significant, together they do harm.
ROWS_TO_CLEAR = 12_000
MOST_ROWS = 400_000
# With many rows, coverage may be this much too low, and less in the tails. With fewer it may be lower, by up
# to this share of what the safety bound allows. So many spreads of that are kept for unknown misfit.
SHORTFALL, MANY_ROWS, SAFE_SHARE, MISFIT = 0.02, 26_000, 0.75, 0.055
TIES_PER_STEP, MOST_TIE_STEPS = 100, 32
# Spreads are those of blocks of at least so many rows. ν is a scale if they range this many times further
# over (θ, ν) than over θ. The stabiliser then has no slack, which makes it a logarithm and the scale a shift.
BLOCK, MOST_BLOCKS, SCALED = 50, 256, 4


def fit_law(statistic: Statistic, sample: Sample, seed: int) -> NuisanceLaw | None:
    """None if the rows show that no strict nuisance parameter matters."""
    space, size, rng = sample.space.strict, sample.theta.shape[1], np.random.default_rng(seed)
    sample = sample[rng.permutation(len(sample))[:MOST_ROWS]]
    sample = sample[along_z_curve(sample.points, rng)]
    own, nu = sample.own(statistic), list(range(size, len(space)))
    unfolded = None if _is_scaled(own, sample.theta) else Unfolded.of(statistic, sample, own)
    probits = PROBITS[: max(np.sum(len(own) * special.ndtr(-PROBITS) >= ROWS_BEYOND), 5)]
    doubtful = nu if len(own) < ROWS_TO_CLEAR * len(nu) else []
    axes = Axes(space.to_unit(sample.points), size, [*nu], doubtful)
    if unfolded and (bias := Bias.of(axes, unfolded.components, rng)):
        stabiliser = unfolded.stabiliser
        fit = bias.quantiles(axes, stabiliser.apply(own), probits)
    else:
        stabiliser = Stabiliser.fit(own, SLACK if unfolded else 1)
        fit = started(axes, stabiliser.apply(own), probits)
        if not (grow(axes, fit, terms.UPPER_BENDS) or doubtful):
            return None
    shapes, (summed, *inner) = terms.compacted([np.array(fit.terms), *(each.terms for each in axes.indices)])
    indices = tuple(replace(index, terms=each) for index, each in zip(axes.indices, inner, strict=True))
    fitted = summed, fit.coefficients, np.asarray(fit.errors(rng), np.float32)
    margin = _allowances(probits, len(own)), _ties(statistic, sample, own)
    return NuisanceLaw(space, stabiliser, indices, probits, shapes, *fitted, *margin)


def _is_scaled(own: np.ndarray, theta: np.ndarray) -> bool:
    """Whether ν changes the spread many times over, from rows that follow their neighbours."""
    gaps, ranges = np.abs(np.diff(own)), []
    for ordered in gaps, gaps[along_z_curve(theta[1:], np.random.default_rng(0))]:
        blocks = np.array_split(ordered, np.clip(len(gaps) // BLOCK, 1, MOST_BLOCKS))
        ranges.append(np.quantile([np.quantile(each, 0.75) for each in blocks], [0.1, 0.9]))
    (narrow, wide), (narrow_in_theta, wide_in_theta) = ranges
    return bool(wide * narrow_in_theta > SCALED * narrow * wide_in_theta > 0)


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
