"""The matrices that are no split of another, from which splitting makes all the rest.

A *seed* is connected, its columns sum to at least 2, and each of its P¹ rows holds a single 2.
Define the *cost* of a matrix as

    Σ_r (n_r - 1) + Σ_a max(column sum - 2, 0).

Adding a row raises the cost, and a seed of dimension ``d`` costs exactly ``2 d``, so there are
finitely many, and they can be grown row by row.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from calibray.cicy.canonical import canonicalise
from calibray.cicy.kernels import Batch, Matrix, Vector, distinct
from calibray.storage.threads import in_threads


def seeds_by_rows(d: int) -> Iterator[Batch]:
    """The seeds of dimension ``d`` with one row, then with two and so on, before the filters.

    >>> [seeds.tolist() for seeds in seeds_by_rows(1)][0]
    [[[2, 2]], [[3, 0]]]
    """
    partial = np.zeros((1, 0, 0), np.int8)
    while len(partial):
        grown = distinct(in_threads(canonicalise, with_another_row(partial, 2 * d)))
        unspent = 2 * d - costs(grown)
        # With nothing left to spend, no column is left open: see `can_be_finished`.
        yield grown[unspent == 0][:, :, : grown.shape[1] + d]
        partial = grown[unspent > 0]


def costs(batch: Batch) -> Vector:
    """The cost of each matrix of a batch."""
    spaces = (batch.sum(axis=2) - 2).sum(axis=1)
    return np.asarray(spaces + np.maximum(batch.sum(axis=1) - 2, 0).sum(axis=1))


def with_another_row(partial: Batch, budget: int) -> Iterator[Batch]:
    """Every way to add a row to each matrix within the budget, in batches of one shape."""
    rows = partial.shape[1]
    width = budget + 2 * (rows + 1)  # the sum of all entries is at most this
    # Which rows fit depends only on the column sums and on what is left to spend.
    alike = defaultdict(list)
    for q, sums, cost in zip(partial, partial.sum(axis=1).tolist(), costs(partial), strict=True):
        alike[tuple(filter(None, sums)), budget - int(cost)].append(q)
    for (sums, unspent), matrices in alike.items():
        new_rows = fitting_rows(sums, unspent)
        grown = np.zeros((len(matrices), len(new_rows), rows + 1, width), np.int8)
        grown[:, :, :rows, : partial.shape[2]] = np.array(matrices)[:, None]
        grown[:, :, rows, : new_rows.shape[1]] = new_rows
        yield grown.reshape(-1, rows + 1, width)


def fitting_rows(column_sums: tuple[int, ...], unspent: int) -> Matrix:
    """The rows that a matrix with these column sums can afford and still become a seed."""
    rows = possible_rows(len(column_sums), unspent + 1)
    before = np.zeros(rows.shape[1], np.int8)
    before[: len(column_sums)] = column_sums
    after = before + rows
    excess = np.maximum(after - 2, 0).sum(axis=1) - np.maximum(before - 2, 0).sum()
    left = unspent - (rows.sum(axis=1) - 2) - excess
    return np.asarray(rows[can_be_finished((after == 1).sum(axis=1), left)])


def can_be_finished(open_columns: Vector, unspent: Vector) -> NDArray[np.bool_]:
    """Columns of sum 1 need more rows, and the best buy is a P², which closes three for 1."""
    return open_columns <= 3 * unspent


@cache
def possible_rows(columns: int, largest_n: int) -> Matrix:
    """The rows up to Pⁿ that meet one of the existing columns, if any, and may open new ones."""
    rows = []
    for total in range(2, largest_n + 2):
        for in_existing in range(1, total + 1) if columns else [0]:
            for met in combinations_with_replacement(range(columns), in_existing):
                existing = [met.count(a) for a in range(columns)]
                for opened in partitions(total - in_existing, total):
                    row = [*existing, *opened] + [0] * (largest_n + 1 - len(opened))
                    if total > 2 or 2 in row:
                        rows.append(row)
    return np.array(rows, np.int8)


def partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    """The ways to write a number as a descending sum of parts no greater than ``largest``.

    >>> list(partitions(4, 2))
    [(2, 2), (2, 1, 1), (1, 1, 1, 1)]
    """
    if total == 0:
        yield ()
    for first in range(min(total, largest), 0, -1):
        for rest in partitions(total - first, first):
            yield (first, *rest)
