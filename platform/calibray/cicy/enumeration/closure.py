"""The lists: seeds, all their effective splits, and the direct products of smaller lists."""

from collections.abc import Iterator
from itertools import chain, combinations_with_replacement, groupby, islice, product

import numpy as np

from calibray.cicy.canonical import canonical_form, canonical_forms
from calibray.cicy.enumeration.filters import are_redundant, is_redundant
from calibray.cicy.enumeration.seeds import partitions, seeds_by_rows
from calibray.cicy.enumeration.splitting import contracted, effective_splits, split_rows
from calibray.cicy.geometry.graph import dimension, smallest_factor
from calibray.cicy.kernels import (
    Batch,
    Matrix,
    chunks,
    distinct,
    for_each,
    joined,
    unpadded,
)
from calibray.storage.threads import in_threads

# No listed matrix has more, which bounds the search for the seed of a matrix.
MOST_ROWS = 16


def connected_by_rows(d: int) -> Iterator[Batch]:
    """The connected configurations of dimension ``d``, one batch for each number of rows.

    A split adds one row, so each batch is the seeds of its size and the splits of the batch
    before. Matrices with ``m`` rows have at most ``m + d`` columns.

    >>> [len(batch) for batch in connected_by_rows(2)]
    [3, 5, 1]
    """
    seeds = seeds_by_rows(d)
    level = next(seeds)
    while len(level := level[~for_each(are_redundant, level)]):
        yield level
        splits = in_threads(effective_splits, chunks(level))
        level = distinct(chain(islice(seeds, 1), splits))


def direct_products(d: int) -> Batch:
    """The block-diagonal matrices of each unordered choice of factors, repetition allowed."""
    factors = {
        part: [unpadded(q) for level in connected_by_rows(part) for q in level] for part in range(1, d)
    }
    products = []
    for parts in partitions(d, d - 1):
        choices = [
            combinations_with_replacement(factors[part], len(list(repeats)))
            for part, repeats in groupby(parts)
        ]
        products += [block_diagonal(list(chain(*choice))) for choice in product(*choices)]
    return distinct([canonical_forms(joined(q[None] for q in products))])


def block_diagonal(factors: list[Matrix]) -> Matrix:
    """The matrix of a direct product."""
    q = np.zeros((sum(f.shape[0] for f in factors), sum(f.shape[1] for f in factors)), np.int8)
    r = a = 0
    for factor in factors:
        rows, columns = factor.shape
        q[r : r + rows, a : a + columns] = factor
        r, a = r + rows, a + columns
    return q


def is_listed(q: Matrix) -> bool:
    """Whether a matrix is a connected member of its dimension's list, up to permutation.

    This runs the enumeration backwards, so it needs no list: a member passes the filters, and is
    a seed or the split of a member. The last filter ensures that each such split is effective.

    >>> is_listed(np.array([[1, 1], [1, 4]], np.int8))
    True
    >>> is_listed(np.array([[1, 5]], np.int8))
    False
    """
    if len(q) > MOST_ROWS:
        return False
    dead_ends: set[bytes] = set()

    def leads_to_a_seed(q: Matrix) -> bool:
        if is_redundant(q) or (form := canonical_form(q).tobytes()) in dead_ends:
            return False
        rows = split_rows(q)
        if not rows or any(leads_to_a_seed(contracted(q, row)) for row in rows):
            return True
        dead_ends.add(form)
        return False

    is_connected = smallest_factor(q) == dimension(q)
    return bool(is_connected and q.sum(axis=0).min() >= 2 and leads_to_a_seed(q))
