"""Places where the law of the statistic may jump from one steady state to another.

A fit across a jump gives the mean of its two sides, and a flexible one hides it from its own residuals. So
the rows themselves are searched, with a two-sample rank test in sliding windows. Every steep slope passes
that test too, so a step must also explain the window about as well as a cubic does, in the rows' order
and in θ.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibray.inference.critical_values.local.ordered_rows import OrderedRows

# A window is this many bins of rows. The widest is all of T′, and each other is narrower by √2.
BINS, WIDTHS = 16, 15
# Orthonormal contrasts between the bins: a step in the middle, and the three terms of a cubic.
STEP = np.repeat([-1, 1], BINS // 2) / np.sqrt(BINS)
CUBIC = np.linalg.qr(np.vander(np.linspace(-1, 1, BINS), 4, increasing=True))[0][:, 1:]
# The places of a jump whose χ² is within this of the best one's are a 95% confidence set (Siegmund, 1988).
PLAUSIBLE = 7.4
# A side is steady as far as the χ² of its bins about their mean is within this many deviations of its own.
STEADY = 3
# Rows are ranked against at most this many of them.
MOST_RANKS = 1000
# A row is beside a bound if testing it there moves its statistic by under this many interquartile ranges.
BESIDE, FEWEST_BESIDE = 0.2, 30
# A bound is one place that is known beforehand, so a jump there needs only this many standard errors.
BOUND_EVIDENCE = 2.0


@dataclass(frozen=True)
class Jump:
    """The rows on the side where the statistic is higher, and the first and last that it may `reach`."""

    rows: slice
    reach: tuple[int, int]


def find_jumps(sample: OrderedRows) -> Iterator[Jump]:
    """A jump is found once for each width of window that shows it."""
    ladder = np.sort(sample.own[:: -(-len(sample) // MOST_RANKS)])
    # The square gives more weight to the upper quantiles, which are the ones that sets use.
    scores = (ladder.searchsorted(sample.own) / len(ladder)) ** 2
    sums, squares = np.append(0, np.cumsum(scores)), np.append(0, np.cumsum(scores**2))
    for width in np.setdiff1d((len(sample) / BINS / 2 ** (np.arange(WIDTHS) / 2)).astype(int), 0):
        half = width * BINS // 2
        middles = np.arange(half, len(sample) - half + 1, max(width // 4, 1))
        edges = middles[:, None] + np.arange(-half, half + 1, width)
        bins = np.diff(sums[edges]) / np.sqrt(width)
        within = np.diff(squares[edges]).sum(axis=1) - bins.sum(axis=1) ** 2 / BINS - (bins @ STEP) ** 2
        deviations = np.sqrt(np.maximum(within, 1e-9) / (2 * half - 2))
        steps, curves = bins @ STEP / deviations, bins @ CUBIC / deviations[:, None]
        # The narrower the window, the more places it is tried at, and the more evidence each needs.
        places, tuning = np.log(len(sample) / half), sample.tuning
        is_jump = np.abs(steps) > np.sqrt(2 * places) + tuning.jump_evidence
        # Beside a bound no wider window can show a jump better, and there are only two such places.
        is_cramped = np.minimum(middles, len(sample) - middles) < np.sqrt(2) * half
        tried = np.where(is_cramped, min(places, tuning.cramped_places), places)
        penalty = tuning.jump_penalty * tried * len(sample) / (len(sample) + tuning.jump_rows)
        is_jump &= steps**2 - np.sum(curves**2, axis=1) > penalty - tuning.jump_slack
        # On a grid of θ, every slope is a flight of steps.
        is_jump &= np.count_nonzero(np.diff(sample.unit.take(edges, mode="clip")), axis=1) >= BINS // 2
        # Where the rows suddenly thin out, a slope in θ is a step in their order.
        smooth = (
            _cubic_in(sample.unit[edges[is_jump, :-1] + width // 2], bins[is_jump]) / deviations[is_jump] ** 2
        )
        is_jump[is_jump] = steps[is_jump] ** 2 - smooth > penalty[is_jump] - tuning.jump_slack
        while is_jump.any():
            best = np.argmax(np.abs(steps) * is_jump)
            is_jump &= (np.abs(middles - middles[best]) >= half / 2) | (steps * steps[best] < 0)
            is_up = steps[best] > 0
            higher = (bins[best] if is_up else bins[best, ::-1])[BINS // 2 :] / deviations[best]
            signed = np.sign(steps[best]) * deviations[best]
            yield _located(sums, middles[best], half, signed, width * _steady_bins(higher))


def jumps_at_bounds(sample: OrderedRows) -> Iterator[Jump]:
    """Between the rows on a bound and those beside it, as when a simulator has a case for no signal."""
    for bound, order in enumerate([np.arange(len(sample)), np.arange(len(sample))[::-1]]):
        size = int(np.sum(sample.unit == bound))
        heap, inner = order[:size], order[size : 3 * size]
        if len(inner) < FEWEST_BESIDE or size < FEWEST_BESIDE:
            continue
        own = sample.moved(sample.unit[inner], inner)
        shifts = np.abs(sample.moved(float(bound), inner) - own)
        inner = inner[: np.sum(shifts <= BESIDE * np.ptp(np.quantile(own, [0.25, 0.75])))]
        if len(inner) < FEWEST_BESIDE:
            continue
        values = sample.own[np.append(heap, inner)]
        scores = (np.sort(values).searchsorted(values) / len(values)) ** 2
        step = scores[size:].mean() - scores[:size].mean()
        if abs(step) > BOUND_EVIDENCE * scores.std() * np.sqrt(1 / size + 1 / len(inner)):
            first, last = sorted((inner if step > 0 else heap)[[0, -1]].tolist())
            yield Jump(slice(first, last + 1), (first, last))


def _cubic_in(theta: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """By window, the sum of squares that a cubic in θ explains of its bins."""
    centred = (theta - theta.mean(axis=1, keepdims=True)) / theta.std(axis=1, keepdims=True)
    terms = np.linalg.qr(centred[:, :, None] ** np.arange(4))[0][:, :, 1:]
    return np.sum(np.einsum("wb,wbk->wk", bins, terms) ** 2, axis=1)


def _steady_bins(outwards: np.ndarray) -> int:
    """How many of one side's bins are alike. Beyond them the law changes again, and its limits do not hold.

    Where θ is unevenly spread, a window can hold several hills and still look like one step.
    """
    counts = np.arange(1, len(outwards) + 1)
    scatter = np.cumsum(outwards**2) - np.cumsum(outwards) ** 2 / counts
    return int(counts[scatter <= counts - 1 + STEADY * np.sqrt(2 * counts)].max())


def _located(sums: np.ndarray, middle: int, half: int, deviation: float, steady: int) -> Jump:
    """By the χ² of each split in the middle half of a window. `deviation` is negative for a jump down.

    The higher side is kept for `steady` rows from the middle, or from the jump if that is further out.
    """
    first, stop = middle - half, middle + half
    splits = np.arange(middle - half // 2, middle + half // 2 + 1)
    share = (splits - first) / (2 * half)
    shortfall = share * (sums[stop] - sums[first]) - (sums[splits] - sums[first])
    evidence = np.maximum(shortfall / deviation, 0) ** 2 / (2 * half * share * (1 - share))
    best, plausible = splits[evidence.argmax()], splits[evidence >= evidence.max() - PLAUSIBLE]
    if deviation > 0:
        stop = min(max(middle, plausible[-1]) + steady, stop)
        return Jump(slice(best, stop), (plausible[0] - 1, stop - 1))
    first = max(min(middle, plausible[0]) - steady, first)
    return Jump(slice(first, best), (first, plausible[-1]))
