"""Tells copies of a row from rows that are equal by chance, as counts on a grid of θ are."""

import numpy as np

from calibray.inference.grids import equal_steps
from calibray.inference.space import Space
from calibray.inference.weighting.labels import by_appearance, has_repeats, hash_rows, point_labels
from calibray.inference.weighting.variety import are_too_varied

# A θ with more rows than this is a heap of toys, unless there are this many values of θ.
SMALL_SET, MANY_VALUES = 32, 200
# No copy of a row makes up this share of a heap.
ATOM = 1 / 4
FEW_ANSWERS = 12
# Data are discrete once this share of them recurs at a neighbouring θ, or lies on a lattice.
DISCRETE = 1 / 3
# Rounding makes some toys at one θ equal. They count in full while they add this share to the variance.
NEGLIGIBLE = 0.05
# So many multiplicities do not share a divisor by chance.
ROWS_FOR_DIVISOR = 20
MOST_COLUMNS = 16


def copy_labels(
    theta: np.ndarray, data: np.ndarray, space: Space | None = None, discrete: float = DISCRETE
) -> np.ndarray:
    """A number for each row, which copies share, counted from 0 by first appearance.

    Equal rows are copies unless chance explains them, which takes discrete data and a θ that recurs.

    >>> copy_labels(np.array([[0.3], [0.8], [0.3]]), np.array([1.5, 2.5, 1.5]))
    array([0, 1, 0])
    """
    if not has_repeats(hash_rows(theta)) or not has_repeats(
        hash_rows(theta) * np.uint64(3) + hash_rows(data)
    ):
        return np.arange(len(theta))
    point, value = point_labels(theta), np.unique(hash_rows(data), return_inverse=True)[1]
    # Distinct rows, in an order that puts those with the same data together, by ascending θ.
    _, first, distinct, times = np.unique(
        value * len(theta) + point, return_index=True, return_inverse=True, return_counts=True
    )
    if times.max() == 1:
        return np.arange(len(theta))
    by_chance = _by_chance(point[first], value[first], data[first], times, is_listed(space), discrete)
    # A whole table of counts may be repeated too.
    divisor = np.gcd.reduce(times) if len(times) > point.max() + ROWS_FOR_DIVISOR else 1
    starts, together = np.repeat([times.cumsum() - times, np.where(by_chance, divisor, times)], times, axis=1)
    labels = np.empty(len(theta), int)
    labels[np.argsort(distinct, kind="stable")] = starts + (np.arange(len(theta)) - starts) // together
    return by_appearance(labels)


def _by_chance(
    point: np.ndarray, value: np.ndarray, data: np.ndarray, times: np.ndarray, listed: bool, discrete: float
) -> np.ndarray:
    """For each distinct row, whether chance explains how many `times` it occurs."""
    sizes = np.bincount(point, times)
    is_repeated, is_alone = times > 1, times == sizes[point]
    # A sharp predictor gives a few answers, or one, for all the toys in a heap.
    in_heap = listed | (sizes[point] > SMALL_SET) & (~is_alone | (len(sizes) < MANY_VALUES))
    # Many answers that each belong to one θ alone are rows that were oversampled, as are a few beside a
    # heap in which nothing recurs.
    answers = np.bincount(point)
    has_few = (answers[point] <= FEW_ANSWERS) & ~np.any((answers == sizes) & (sizes > SMALL_SET))
    is_answer = has_few | (np.bincount(value)[value] > 1)
    is_atom = in_heap & (is_answer & (times > SMALL_SET) | (times > ATOM * sizes[point]))
    by_chance = is_atom | _recurs_nearby(point, value, sizes)
    is_discrete = by_chance[is_repeated].mean() > discrete or (
        _on_lattice(point, data) > discrete and not are_too_varied(point, data, times)
    )
    if is_discrete or np.sum(times * (times - 1), where=~is_alone & ~by_chance) < NEGLIGIBLE * times.sum():
        by_chance |= ~is_alone
    # Where few values of θ come again with other data, θ does not recur by chance.
    is_continuous = np.sum(is_alone & is_repeated) > 4 * np.sum(np.bincount(point) > 1)
    return by_chance & (is_atom | ~is_alone) if is_continuous else by_chance | is_discrete


def is_listed(space: Space | None) -> bool:
    return space is not None and all(parameter.values for parameter in space.parameters)


def _recurs_nearby(point: np.ndarray, value: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether each distinct row's data also occur at a θ that is fewer rows away than either θ has."""
    ends, here, there = sizes.cumsum(), point[:-1], point[1:]
    is_near = ends[there] - sizes[there] - ends[here] < np.maximum(sizes[here], sizes[there])
    is_pair = (value[1:] == value[:-1]) & is_near
    return np.append(is_pair, False) | np.append(False, is_pair)


def _on_lattice(point: np.ndarray, data: np.ndarray) -> float:
    """The share of evenly spaced values among the distinct rows at one θ, in the most varied column."""
    columns = data.reshape(len(data), -1).T[:MOST_COLUMNS].astype(float)
    column = np.nan_to_num(max(columns, key=lambda each: len(np.unique(each))), posinf=0, neginf=0)
    order = np.lexsort((column, point))
    at_one_theta = point[order[2:]] == point[order[:-2]]
    return np.sum(equal_steps(column[order], 0.02) & at_one_theta) / max(at_one_theta.sum(), SMALL_SET)
