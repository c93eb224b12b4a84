"""Regions that were chosen without looking at their own misses, and the test of whether any has too many."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.inference.diagnostics.binomial import lower_limit, tail
from calibray.inference.diagnostics.regions import Region
from calibray.inference.diagnostics.standard import RISK

Place = tuple[np.ndarray, str | None]
"""A box, and the shape in words of a region that does not fill it."""


@dataclass(frozen=True)
class Finding:
    """The worst window of a search, and the search's p-value.

    Attributes:
        surely_missed: a lower limit on a failing window's miss rate, which allows for the search. The highest
            places a failure: the most significant window is often just the widest, and the lowest a fluke.
    """

    p_value: float
    surely_missed: float
    rows: int
    misses: int
    place: Callable[[], Place]

    def region(self) -> Region:
        box, shape = self.place()
        coverage = (self.rows - self.misses) / self.rows if self.rows else None
        return Region(box=box.tolist(), rows=self.rows, coverage=coverage, shape=shape)


@dataclass(frozen=True)
class ScanWindows:
    """The rows and the misses in each of some regions. `place` says where the one with a given number is."""

    rows: np.ndarray
    misses: np.ndarray
    place: Callable[[int], Place]

    def finding(self, window: int, p_value: float = 1, surely_missed: float = 0) -> Finding:
        rows, misses = int(self.rows[window]), int(self.misses[window])
        return Finding(p_value, surely_missed, rows, misses, partial(self.place, window))

    def test(self, miss_rate: float, share: float) -> Finding | None:
        """Exact binomial tests under Bonferroni's correction, given this share of the risk.

        None means that no window has more misses than are due. Windows too small ever to be significant
        do not count towards the correction (Tarone 1990).
        """
        testable = self.rows >= np.log(RISK * share) / np.log(miss_rate)
        suspects = np.flatnonzero(testable & (self.misses > miss_rate * self.rows))
        if not len(suspects):
            return None
        # Among millions of narrow windows, few pairs of counts differ.
        base, share = self.rows.max() + 1, share / int(np.count_nonzero(testable))
        codes = self.rows[suspects] * base + self.misses[suspects]
        distinct = np.unique(codes)
        rows, misses = np.divmod(distinct, base)
        p_values = tail(misses, rows, miss_rate) / share
        failed, surely = p_values <= RISK, np.zeros(len(rows))
        surely[failed] = lower_limit(misses[failed], rows[failed], RISK * share)
        worst = suspects[np.argmax(codes == distinct[surely.argmax() if failed.any() else p_values.argmin()])]
        return self.finding(worst, float(p_values.min()), float(surely.max()))


def nested(counts: np.ndarray, place: Callable[[int, int], Place]) -> ScanWindows:
    """Windows that grow shell by shell from several centres, of which one is kept for each √2 in rows.

    Args:
        counts: the rows and the misses in each shell, shaped `(2, centres, shells)`.
        place: of the window around a centre, out to a shell.
    """
    rows, misses = counts.cumsum(axis=2)
    size = np.floor(2 * np.log2(np.maximum(rows, 0.5)))
    centre, shell = np.nonzero(np.diff(size, axis=1, prepend=-2))
    return ScanWindows(
        rows[centre, shell], misses[centre, shell], lambda each: place(centre[each], shell[each])
    )
