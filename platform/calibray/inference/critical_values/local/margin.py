"""From an estimated law to critical values that err on the long side where rows are few.

The safety bound is the level less 5 points, or less the miss rate if that is smaller. A critical value is
the level's quantile, or a one-sided tolerance limit for the safety bound (Wilks, 1941) if that is higher.
"""

import numpy as np

from calibray.inference.critical_values.local.local_law import LocalLaw, Mixture
from calibray.inference.critical_values.local.ordered_rows import MOVED, OWN
from calibray.inference.critical_values.local.windows import RADII
from calibray.inference.critical_values.protocol import ROWS_BEYOND, safety_bound
from calibray.inference.statistics.protocol import VAST

# The share of all T′ that may break the safety bound at one θ.
RISK = 0.05
# Order statistics of one law have no bias, so their margin is close to the 1.64 standard errors of that risk.
UNBIASED_MARGIN = 1.9
# Stretching a statistic by this share about halves the miss rate at 99%, so the safety bound absorbs it.
HARMLESS_STRETCH = 0.1
# Above this roughness, θ all but fixes the statistic.
NOISE_FREE = 0.25
# With this many rows beyond a level, twice the miss rate is plain to see.
ROWS_TO_SHOW = 30


def raised_levels(levels: np.ndarray, multiple: float, variance: np.ndarray | float) -> np.ndarray:
    """max(level × (1 + 1/n), the tolerance limit's level), for n = 1 / `variance` effective rows."""
    return np.maximum(levels * (1 + variance), limit_levels(levels, multiple, variance))


def limit_levels(
    levels: np.ndarray,
    multiple: float,
    variance: np.ndarray | float,
    deviations: np.ndarray | float = 0,
    bias: float = 0,
) -> np.ndarray:
    """bound + multiple × error + 1/2n, whose quantile is a tolerance limit for the safety bound.

    The error joins the standard error, which is at least the binomial one, and the bias. A bias of b
    deviations of one row stretches the statistic by about b, which moves the log odds by 1.9 b log(1/miss).
    """
    bound = np.maximum(safety_bound(levels), 0)
    noise = multiple * np.maximum(deviations, np.sqrt(variance * bound * (1 - bound)))
    odds = np.exp(-1.9 * multiple * bias * np.maximum(-np.log1p(-bound), 1))
    margin = np.hypot(noise, bound / (bound + (1 - bound) * odds) - bound)
    return bound + margin + variance / 2


def safe_ranks(levels: np.ndarray, multiple: float, size: np.ndarray | int) -> np.ndarray:
    """The order statistics of `size` rows that are critical values, or `size` + 1 where none is high enough.

    >>> safe_ranks(np.array([0.683, 0.95, 0.99]), 2, 100)
    array([ 74,  97, 101])
    """
    ranks = np.ceil(size * raised_levels(levels, multiple, 1 / size) - 1e-9).astype(int)
    return np.where(safety_bound(levels) ** size <= RISK, np.minimum(ranks, size), size + 1)


def critical_values(law: LocalLaw, levels: np.ndarray) -> np.ndarray:
    """At ascending levels, which must span the bulk of the law."""
    values = _safe_quantiles(law, law.shares, law.mixture, levels)
    low, high = np.interp([0.16, 0.84], levels, values)
    if law.nearness and law.shares[OWN]:
        # Predictions pile up inside a bound, and C climbs there faster than OWN can notice. MOVED sees it,
        # but on few rows it overshoots without limit, so the rise is capped.
        alone = np.eye(2)[MOVED]
        most = law.tuning.bound_cap * law.nearness * (np.maximum(values, high) - low)
        values = np.clip(_safe_quantiles(law, alone, law.mixed(alone), levels), values, values + most)
    values += _unseen_tail(law, levels) * np.clip(values - low, 0, 5 * (high - low))
    if law.rough > NOISE_FREE:
        # Coverage is then all or nothing, and the nearest rows may all lie below the one value that counts.
        nearest = law.windows.nearest(law.windows.sizes[0])
        values += (law.rough - NOISE_FREE) * max(np.ptp(view(nearest)) for view in law.values)
    return values


def _unseen_tail(law: LocalLaw, levels: np.ndarray) -> np.ndarray:
    """The stretch for a far tail within three of MOVED's radii of a bound, if the rows there cannot show it.

    The rare predictions that reach the bound from there have too small a variance. For a Gaussian's
    truncated posterior that lifts C by up to a tenth at 99.73%, and a quarter at 99.99%.
    """
    closeness = np.clip(3 - min(law.point, 1 - law.point) / law.radius, 0, 1)
    rows = np.interp(law.radius, RADII[law.windows.rungs], law.windows.sizes)
    depth = np.maximum(-np.log1p(-levels) - 4, 0) * (rows * (1 - levels) < ROWS_TO_SHOW)
    return law.tuning.bound_stretch * closeness * depth


def _safe_quantiles(law: LocalLaw, shares: np.ndarray, mixture: Mixture, levels: np.ndarray) -> np.ndarray:
    deviations, tuning = mixture.deviations(safety_bound(levels)), law.tuning
    # A small T′ needs wide windows, which hide bias: as much as the noise, if the fit is from one side.
    hidden = tuning.hidden_bias * mixture.bias + tuning.bound_bias * law.nearness * np.sqrt(mixture.variance)
    hidden *= min(tuning.few_rows / law.rows, 1)
    bias = np.hypot(mixture.bias + hidden, shares[OWN] * np.sqrt(law.rough))
    aims = (levels - tuning.slack * (levels - safety_bound(levels).clip(0))) * (1 + mixture.variance)
    raised = np.maximum(aims, limit_levels(levels, tuning.margin, mixture.variance, deviations, bias))
    values = mixture.quantiles(raised)
    is_noisy = (levels > 0.85) & (tuning.tail_noise * deviations > 1 - levels)
    in_tail = np.logical_or.accumulate(is_noisy | (raised > 1 - mixture.variance))
    if in_tail.any():
        values[in_tail] = _tail_quantiles(law, shares, levels[in_tail])
    return np.maximum.accumulate(values)


def _tail_quantiles(law: LocalLaw, shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Order statistics of the best plain window with rows beyond the level, stretched to allow for its bias.

    Away from the bounds MOVED needs no stretch: rows from other θ look more extreme.
    """
    sizes, tuning = law.windows.sizes, law.tuning
    errors = np.where(shares[:, None] > 0, law.fit_errors[:, :, 0], np.inf)
    ranks = safe_ranks(levels[:, None], tuning.margin, sizes)
    is_wide_enough = (ranks <= sizes) & (sizes >= np.minimum(ROWS_BEYOND / (1 - levels[:, None]), sizes[-1]))
    candidates = np.where(is_wide_enough[:, None], errors, np.inf).reshape(len(levels), -1)
    # Beside a heap of rows at one θ, no window may be wide enough for a level that T′ serves there.
    choices = np.where(np.isfinite(candidates).any(axis=1), candidates.argmin(axis=1), -1)
    stretches = tuning.tail_stretch * np.sqrt(errors) - HARMLESS_STRETCH
    stretches[OWN] += np.sqrt(law.rough)
    stretches = stretches.clip(0, tuning.most_stretch) * [[1], [law.nearness > 0]]
    quantiles = np.full(len(levels), VAST)
    for choice in np.unique(choices[choices >= 0]):
        view, window = divmod(choice, len(sizes))
        values = np.sort(law.values[view](law.windows.nearest(sizes[window])))
        plain = values[ranks[choices == choice, window] - 1]
        reach = np.maximum(plain - values[len(values) // 4], 0)
        quantiles[choices == choice] = plain + stretches[view, window] * reach
    return quantiles
