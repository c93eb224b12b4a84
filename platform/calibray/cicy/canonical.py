"""One arrangement of a matrix that does not depend on the order of its rows and columns.

The method is individualisation and refinement, as for graphs. Each row has a *colour*: the number
of rows known to come before it. Rows are first coloured by their own entries, and ties are split
by the colours of their neighbours. A tie that remains is broken in each possible way, and the
greatest matrix wins. Once the rows are in order, the columns are sorted.

Hashes only decide which ties are split early. Whole matrices decide the winner, so two matrices
have the same canonical form exactly when one is a permutation of the other.
"""

import numpy as np

from calibray.cicy.kernels import (
    Batch,
    Matrix,
    Vector,
    for_each,
    int64,
    kernel,
    paste,
    unpadded,
    zero_matrix,
    zeros,
)

NO_TIE = -1


def canonical_forms(batch: Batch) -> Batch:
    """The canonical form of each matrix of a batch, in an array of the same shape.

    Rows ascend by the dimension of their space, then by the sum of their squared entries, and
    columns descend lexicographically. Padding may lie anywhere, and ends below and to the right.

    >>> canonical_forms(np.array([[[4, 1], [0, 2]], [[2, 0], [1, 4]]])).tolist()
    [[[2, 0], [1, 4]], [[2, 0], [1, 4]]]
    """
    return for_each(canonicalise, batch)


@kernel
def canonicalise(batch: Batch) -> Batch:
    """`canonical_forms` on one core."""
    forms = np.zeros(batch.shape, np.int8)
    for i in range(len(batch)):
        paste(canonical_form(unpadded(batch[i])), forms[i])
    return forms


@kernel
def canonical_form(q: Matrix) -> Matrix:
    """The greatest arrangement over all ways of breaking the ties that refinement leaves."""
    colours = initial_colours(q)
    refine(q, colours)
    if first_tie(colours) == NO_TIE:
        return arranged(q, colours)
    return best_tie_break(q, colours)


@kernel
def best_tie_break(q: Matrix, tied: Vector) -> Matrix:
    """Search depth first; ``path[depth]`` is the row that wins the tie at that depth.

    Two paths to the same matrix differ by a symmetry, which maps the finished branch at their
    fork onto the current one. The rest of that branch is skipped, so that ``s`` interchangeable
    rows cost about ``s²`` steps and not ``s!``.
    """
    rows = len(tied)
    colourings = [tied] * rows
    path = zeros(rows)
    path[0] = -1
    best = zero_matrix(q.shape[0], q.shape[1])
    seen = [(best, path)]
    depth = 0
    while depth >= 0:
        colours = colourings[depth]
        tie = first_tie(colours)
        if tie == NO_TIE:
            leaf = arranged(q, colours)
            depth -= 1
            for earlier, earlier_path in seen:
                if compare(leaf, earlier) == 0:
                    depth = fork(path, earlier_path)
                    break
            else:
                seen.append((leaf, path.copy()))
                if compare(leaf, best) > 0:
                    best = leaf
            continue
        path[depth] += 1
        if path[depth] == rows:
            depth -= 1
        elif colours[path[depth]] == tie:
            colourings[depth + 1] = with_first(q, colours, path[depth])
            depth += 1
            path[depth] = -1
    return best


@kernel
def initial_colours(q: Matrix) -> Vector:
    """Order rows by their sum, then by their sum of squares, with rows of padding last."""
    colours, keys = zeros(q.shape[0]), zeros(q.shape[0])
    for r in range(q.shape[0]):
        for a in range(q.shape[1]):
            degree = int64(q[r, a])
            keys[r] += (degree << 32) + degree * degree
        if keys[r] == 0:
            keys[r] = (1 << 62) + r
    split_ties(colours, keys)
    return colours


@kernel
def refine(q: Matrix, colours: Vector) -> None:
    """Split ties between rows whose columns meet different colours, until none splits."""
    rows, columns = q.shape
    of_column, of_row = zeros(columns), zeros(rows)
    while True:
        for a in range(columns):
            of_column[a] = 0
        for r in range(rows):
            colour = scrambled(colours[r])
            for a in range(columns):
                of_column[a] += weight(q[r, a]) * colour
        for a in range(columns):
            of_column[a] = scrambled(of_column[a])
        for r in range(rows):
            total = 0
            for a in range(columns):
                total += weight(q[r, a]) * of_column[a]
            of_row[r] = total
        if not split_ties(colours, of_row):
            return


@kernel
def weight(degree: int) -> int:
    """The weight of an edge. A cube keeps one 2 apart from a few 1s."""
    return int64(degree) * degree * degree


@kernel
def scrambled(value: int) -> int:
    """A 32-bit hash that is the same on every machine. Changing it changes the fixed ordering."""
    mixed = (np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return int64(mixed >> np.uint64(32))


@kernel
def split_ties(colours: Vector, keys: Vector) -> bool:
    """Order the rows of each colour by a key, and say whether any tie was split."""
    ahead = zeros(len(colours))
    for r in range(len(colours)):
        count = 0
        for s in range(len(colours)):
            count += (colours[s] == colours[r]) & (keys[s] < keys[r])
        ahead[r] = count
    split = False
    for r in range(len(colours)):
        colours[r] += ahead[r]
        split |= ahead[r] > 0
    return split


@kernel
def first_tie(colours: Vector) -> int:
    """The least colour that two rows share: it is followed by a colour that none has."""
    used = 0
    for colour in colours:
        used |= 1 << colour
    for colour in range(len(colours) - 1):
        if not used & (2 << colour):
            return colour
    return NO_TIE


@kernel
def with_first(q: Matrix, colours: Vector, row: int) -> Vector:
    """The refined colours once ``row`` goes ahead of the rows that it is tied with."""
    after = zeros(len(colours))
    for r in range(len(colours)):
        after[r] = colours[r] + (colours[r] == colours[row] and r != row)
    refine(q, after)
    return after


@kernel
def arranged(q: Matrix, colours: Vector) -> Matrix:
    """The matrix with its rows in the order of their colours and its columns descending."""
    rows, columns = q.shape
    row_at, place, keys = zeros(rows), zeros(columns), zeros(columns)
    for r in range(rows):
        row_at[colours[r]] = r
    # A key holds seven entries of a column, so that a few rounds sort the columns.
    for start in range(0, rows, 7):
        for a in range(columns):
            keys[a] = 0
            for position in range(start, min(start + 7, rows)):
                keys[a] = 256 * keys[a] - q[row_at[position], a]
        split_ties(place, keys)
    result = zero_matrix(rows, columns)
    taken = 0
    for a in range(columns):
        while taken & (1 << place[a]):  # equal columns sit side by side
            place[a] += 1
        taken |= 1 << place[a]
        for r in range(rows):
            result[colours[r], place[a]] = q[r, a]
    return result


@kernel
def compare(first: Matrix, second: Matrix) -> int:
    """The first difference between two matrices, read row by row; 0 when they are equal."""
    for r in range(first.shape[0]):
        for a in range(first.shape[1]):
            if first[r, a] != second[r, a]:
                return int64(first[r, a]) - second[r, a]
    return 0


@kernel
def fork(path: Vector, other: Vector) -> int:
    """The depth at which two different paths part."""
    depth = 0
    while path[depth] == other[depth]:
        depth += 1
    return depth
