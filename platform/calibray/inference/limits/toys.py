"""Any number of background-only toys, summarised in bounded space: the highest exactly, the rest in bins."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference.limits.signed import Signed
from calibray.inference.sample import as_data

EXACT_TOYS = 10_000
# A p-value rests on at least this many toys beyond the observation, which fix σ to about 0.06 at 5σ.
TOYS_BEYOND = 10
# Toys this near to an observation tie with it, as whole-numbered data do after a network's rounding.
TIES = 1e-4
# A bin is one of the values of half precision, so it is a thousandth of its own value wide.
BINS, LARGEST = 2**16, 65_000


@dataclass(frozen=True)
class ToyPlan:
    """Where to simulate toys, and how to summarise them.

    Attributes:
        points: θ at its lower bound, and then the strict nuisance parameters. The others are to be drawn
            from their constraints.
        searched: what the model looks for a signal over, such as a mass that it is not told.
    """

    signed: Signed
    points: np.ndarray
    searched: tuple[str, ...] = ()

    def summarise(self, data: ArrayLike, point: int = 0) -> BackgroundToys:
        """Of independent, unweighted toys that were all simulated at `points[point]`."""
        excess = -self.signed(self.signed.rows(as_data(data)), self.points[point, 0])
        counts = np.zeros((len(self.points), BINS), np.int64)
        counts[point] = np.bincount(_bins(excess), minlength=BINS)
        highest = [_highest(excess if each == point else excess[:0]) for each in range(len(self.points))]
        return BackgroundToys(self.points, self.searched, counts, np.array(highest))


@dataclass(frozen=True)
class BackgroundToys:
    """The excess, which is minus the signed statistic, of toys at each of a plan's points. Summaries add.

    Attributes:
        counts: by point and bin.
        highest: by point, the highest values in ascending order, after −∞ where there are too few.
    """

    points: np.ndarray
    searched: tuple[str, ...]
    counts: np.ndarray
    highest: np.ndarray

    @property
    def count(self) -> np.ndarray:
        """How many toys each point has."""
        return self.counts.sum(axis=1)

    def __add__(self, other: BackgroundToys) -> BackgroundToys:
        if not np.array_equal(self.points, other.points) or self.searched != other.searched:
            raise InputError("these toys follow different plans, so they cannot be added")
        highest = np.sort(np.hstack([self.highest, other.highest]))[:, -EXACT_TOYS:]
        return BackgroundToys(self.points, self.searched, self.counts + other.counts, highest)

    def checked(self, bounds: np.ndarray) -> BackgroundToys:
        """Themselves, if they serve a calibration with these bounds of θ and the strict ν."""
        if self.points.shape[1:] != (len(bounds),) or set(self.points[:, 0]) != {bounds[0, 0]}:
            raise InputError("the background-only toys follow the plan of another calibration")
        for point in self.points[self.count == 0][:1]:
            raise InputError(f"every point of the plan needs toys, and {point.tolist()} has none")
        return self

    def p_values(self, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The largest (k + 1) / (n + 1) over the points, where k of n toys reach an excess; and if a floor.

        Below the toys that are kept exactly, k counts the whole of the observation's bin.
        """
        lowered = excess - TIES * np.abs(excess)
        largest, is_floor = np.zeros(len(excess)), np.zeros(len(excess), bool)
        for counts, highest in zip(self.counts, self.highest, strict=True):
            exact = EXACT_TOYS - highest.searchsorted(lowered)
            beyond = np.where(exact < EXACT_TOYS, exact, np.cumsum(counts[::-1])[::-1][_bins(lowered)])
            p = np.minimum((np.maximum(beyond, TOYS_BEYOND) + 1) / (counts.sum() + 1), 1)
            is_floor = np.where(p > largest, beyond < TOYS_BEYOND, is_floor)
            largest = np.maximum(p, largest)
        return largest, is_floor

    def to_arrays(self) -> dict[str, np.ndarray]:
        filled = np.flatnonzero(self.counts)
        return {
            "points": self.points,
            "searched": np.frombuffer("\n".join(self.searched).encode(), np.uint8),
            "bins": filled,
            "counts": self.counts.ravel()[filled],
            "highest": self.highest,
        }

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> BackgroundToys:
        points, bins, filled, highest = (arrays[name] for name in ("points", "bins", "counts", "highest"))
        is_whole = (
            points.ndim == 2
            and highest.shape == (len(points), EXACT_TOYS)
            and np.all(highest[:, 1:] >= highest[:, :-1])
            and bins.dtype == filled.dtype == np.int64
            and bins.shape == filled.shape == (bins.size,)
            and np.all((bins >= 0) & (bins < len(points) * BINS) & (filled > 0))
        )
        if not is_whole:
            raise InputError("is damaged: its background-only toys are not whole")
        counts = np.zeros((len(points), BINS), np.int64)
        counts.ravel()[bins] = filled
        searched = tuple(arrays["searched"].tobytes().decode(errors="replace").splitlines())
        return BackgroundToys(points, searched, counts, highest)

    def __reduce__(self) -> tuple[object, ...]:
        return BackgroundToys.from_arrays, (self.to_arrays(),)


def _bins(values: np.ndarray) -> np.ndarray:
    """Numbers that never fall as the values rise.

    >>> np.diff(_bins(np.array([-1e9, -1, -1e-9, 0, 1, 1.0001, 1.001]))) > 0
    array([ True,  True,  True,  True, False,  True])
    """
    bits = (values.clip(-LARGEST, LARGEST) + 0.0).astype(np.float16).view(np.uint16)
    return np.where(bits >> 15, ~bits, bits | 1 << 15)


def _highest(values: np.ndarray) -> np.ndarray:
    padded = np.append(np.full(EXACT_TOYS, -np.inf), values)
    return np.sort(np.partition(padded, -EXACT_TOYS)[-EXACT_TOYS:])
