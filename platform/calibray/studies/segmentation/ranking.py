"""Which designs are best, and which differences between them are significant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from calibray.studies.segmentation.settings import Design

RISK = 0.05


@dataclass(frozen=True)
class Result:
    """A design's mean set lengths. The last axis of every array is the range of energy, the whole one first.

    Attributes:
        by_seed: `(seeds, ranges)`.
        resampled: `(resamples, ranges)`, averaged over seeds.
        fails: the coverage of one of its trainings fails, so its lengths mean nothing.
    """

    design: Design
    by_seed: NDArray[np.float64]
    resampled: NDArray[np.float64]
    fails: bool

    @property
    def length(self) -> NDArray[np.float64]:
        return self.by_seed.mean(0)

    @property
    def bootstrap_error(self) -> NDArray[np.float64]:
        return self.resampled.std(0, ddof=1)

    @property
    def seed_spread(self) -> NDArray[np.float64]:
        return self.by_seed.std(0, ddof=1)


@dataclass(frozen=True)
class Difference:
    """How much shorter the sets of the design with `more` channels are than those of the one with `fewer`."""

    fewer: Design
    more: Design
    gain: NDArray[np.float64]
    error: NDArray[np.float64]
    is_significant: NDArray[np.bool_]


def ranked(results: Sequence[Result]) -> list[Result]:
    """The designs whose coverage does not fail, shortest sets first."""
    return sorted((result for result in results if not result.fails), key=lambda result: result.length[0])


def unbeaten(
    results: Sequence[Result], price: Callable[[Design], float], energy_range: int = 0
) -> list[Result]:
    """The ranked designs that no other matches on both price and length and beats on one, cheapest first."""
    points = [((price(result.design), result.length[energy_range]), result) for result in ranked(results)]
    return [
        result
        for own, result in sorted(points, key=lambda point: point[0])
        if not any(other != own and other[0] <= own[0] and other[1] <= own[1] for other, _ in points)
    ]


def differences(results: Sequence[Result]) -> list[Difference]:
    """Every pair of ranked designs, tested at 5% for all pairs at once (Bonferroni), in each range.

    Designs see the same events and the same resamples, so what the events have in common cancels in the
    bootstrap of a difference. The spread over seeds adds to that. A few seeds say little about one design's
    spread, so none is taken to be below the pooled one. Degrees of freedom are Satterthwaite's.
    """
    kept = sorted(ranked(results), key=lambda result: result.design.channels)
    pairs, found = list(combinations(kept, 2)), []
    for fewer, more in pairs:
        seeds, pooled = len(fewer.by_seed), np.mean([result.seed_spread**2 for result in kept], axis=0)
        from_seeds = sum(np.maximum(result.seed_spread**2, pooled) for result in (fewer, more)) / seeds
        from_events = (fewer.resampled - more.resampled).var(0, ddof=1)
        variance = from_events + from_seeds
        shares = from_events**2 / (len(fewer.resampled) - 1) + from_seeds**2 / (len(kept) * (seeds - 1))
        freedom = np.divide(variance**2, shares, out=np.ones_like(variance), where=shares > 0)
        gain, error = fewer.length - more.length, np.sqrt(variance)
        limit = stats.t.isf(RISK / 2 / len(pairs), freedom) * error
        found.append(Difference(fewer.design, more.design, gain, error, np.abs(gain) > limit))
    return found
