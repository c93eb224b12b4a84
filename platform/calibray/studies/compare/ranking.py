"""Which of the compared models are best, and which differences between them are significant."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from calibray.inference.diagnostics.standard import RISK


@dataclass(frozen=True, eq=False)
class Result:
    """The measure of one variant's model. The last axis of every array is the range, the whole one first.

    Attributes:
        by_seed: `(seeds, ranges)`.
        resampled: `(resamples, ranges)`, averaged over seeds.
        fails: the coverage of one of its trainings fails, so the size of its sets means nothing.
    """

    name: str
    by_seed: NDArray[np.float64]
    resampled: NDArray[np.float64]
    fails: bool

    @property
    def mean(self) -> NDArray[np.float64]:
        return self.by_seed.mean(0)

    @property
    def bootstrap_error(self) -> NDArray[np.float64]:
        return self.resampled.std(0, ddof=1)

    @property
    def seed_spread(self) -> NDArray[np.float64]:
        return self.by_seed.std(0, ddof=1)


@dataclass(frozen=True)
class Difference:
    """By how much the `second` is better than the `first`, in each range."""

    first: str
    second: str
    gain: NDArray[np.float64]
    error: NDArray[np.float64]
    is_significant: NDArray[np.bool_]


def ranked(results: Sequence[Result], is_higher_better: bool = False) -> list[Result]:
    """Those whose coverage does not fail, best first."""
    return sorted(
        (each for each in results if not each.fails), key=lambda each: each.mean[0], reverse=is_higher_better
    )


def differences(
    results: Sequence[Result], is_higher_better: bool = False, against: str | None = None
) -> list[Difference]:
    """Every pair of ranked results, or each `against` one, tested at 5% for all pairs and ranges at once.

    All see the same rows and the same resamples, so what the rows have in common cancels in the bootstrap
    of a difference. The spread over seeds adds to that. A few seeds say little about one result's spread,
    so none is taken to be below the pooled one. Degrees of freedom are Satterthwaite's, and
    the limit is Bonferroni's.
    """
    kept = [each for each in results if not each.fails]
    pairs, found = list(combinations(kept, 2)), []
    if against is not None:
        pairs = [(one, other) for one in kept for other in kept if one.name == against != other.name]
    for first, second in pairs:
        seeds, pooled = len(first.by_seed), np.mean([each.seed_spread**2 for each in kept], axis=0)
        from_seeds = sum(np.maximum(each.seed_spread**2, pooled) for each in (first, second)) / seeds
        from_rows = (first.resampled - second.resampled).var(0, ddof=1)
        variance = from_rows + from_seeds
        shares = from_rows**2 / (len(first.resampled) - 1) + from_seeds**2 / (len(kept) * (seeds - 1))
        freedom = np.divide(variance**2, shares, out=np.ones_like(variance), where=shares > 0)
        gain, error = (second.mean - first.mean) * (1 if is_higher_better else -1), np.sqrt(variance)
        limit = stats.t.isf(RISK / 2 / len(pairs) / len(gain), freedom) * error
        found.append(Difference(first.name, second.name, gain, error, np.abs(gain) > limit))
    return found
