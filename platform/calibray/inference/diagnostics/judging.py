"""The sets of T″, made and compared with the truth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.errors import InputError
from calibray.inference.diagnostics.trials import key_of
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space

ROWS_PER_ITEM = 20_000
# A region's volume takes many evaluations, so it is measured for about this many rows, evenly spread.
# Past four parameters they are fewer, since each costs more.
MEASURED_REGIONS, MEASURED_PER_ITEM = 3000, 250


@dataclass(frozen=True)
class Judged:
    """By row: whether its set missed; its length, or NaN; if it may be empty; whether it has none."""

    missed: np.ndarray
    length: np.ndarray
    empty: np.ndarray
    withheld: np.ndarray | bool = False


def judged(
    make_sets: Callable[[np.ndarray], ConfidenceSets],
    theta: np.ndarray,
    data: np.ndarray,
    space: Space,
    mapper: Mapper,
    withheld: np.ndarray | None,
) -> Judged:
    if not len(theta):
        raise InputError("there are no rows")
    measured = int(MEASURED_REGIONS * min(4 / len(space), 1) ** 2)
    stride = 1 if len(space) == 1 else -(-len(theta) // measured)
    size = ROWS_PER_ITEM if len(space) == 1 else MEASURED_PER_ITEM * stride
    order = np.argsort(key_of(space.to_unit(theta)), kind="stable") if stride > 1 else np.arange(len(theta))
    items = [(theta[rows], data[rows]) for rows in np.split(order, range(size, len(theta), size))]
    parts, back = zip(*mapper(partial(_judge, make_sets, stride), items), strict=True), np.argsort(order)
    missed, length, empty = (np.concatenate(each)[back] for each in parts)
    withheld = np.full(len(theta), False) if withheld is None else withheld
    missed, empty = missed | withheld, empty * ~withheld
    # With no set at all there would be no length to report.
    length = np.where(withheld, 0 if np.isnan(length[~withheld]).all() else np.nan, length)
    return Judged(missed, length, empty, withheld)


def _judge(
    make_sets: Callable[[np.ndarray], ConfidenceSets], stride: int, item: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows are missed, the length of every `stride`-th set, and the chance that each is empty."""
    theta, data = item
    sets = make_sets(data)
    missed = ~sets.contains(theta)
    if stride == 1:
        return missed, sets.length, sets.is_empty & missed
    length = np.full(len(theta), np.nan)
    length[::stride] = make_sets(data[::stride]).length
    # Only a set that misses can be empty, so a sample of those never counts more empty sets than misses.
    suspects = np.flatnonzero(missed)
    sample = suspects[:: 1 + 2 * len(suspects) // MEASURED_PER_ITEM]
    return missed, length, missed * (make_sets(data[sample]).is_empty.mean() if len(sample) else 0.0)
