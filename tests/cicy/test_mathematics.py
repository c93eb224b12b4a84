from itertools import permutations, product
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

from calibray.cicy.canonical import canonical_forms
from calibray.cicy.configuration import Configuration
from calibray.cicy.geometry.graph import smallest_factors
from calibray.cicy.geometry.intersections import product_is_nonzero
from calibray.cicy.hodge import evaluate_all, hodge_numbers, hodge_table
from calibray.cicy.kernels import interpreted

NEEDS_THE_ASSUMPTION = [[3, 0], [1, 4]]


@st.composite
def configurations(draw, splits=5):
    """Connected three- and four-folds, most of them outside the lists: random splits along any Pⁿ."""
    starts = [
        [[5]],
        [[6]],
        [[3], [3]],
        [[2], [2], [4]],
        [[2, 4]],
        [[2, 2, 4]],
        [[3, 0], [1, 4]],
        [[0, 2], [3, 3]],
    ]
    q = np.array(draw(st.sampled_from(starts)))
    for _ in range(draw(st.integers(0, splits))):
        a, n = draw(st.integers(0, q.shape[1] - 1)), draw(st.integers(1, 2))
        parts = np.zeros((len(q) + 1, n + 1), int)
        parts[-1] = 1
        for r in np.repeat(np.arange(len(q)), q[:, a]):
            parts[r, draw(st.integers(0, n))] += 1
        q = np.hstack([np.pad(np.delete(q, a, axis=1), ((0, 1), (0, 0))), parts])
    return q


def shuffled(q, rng):
    return q[rng.permutation(q.shape[0])][:, rng.permutation(q.shape[1])]


def euler_by_expansion(q):
    """The Chern class written out in full, in Python's own integers."""
    n = q.sum(axis=1) - 1
    terms = {
        powers: int(np.prod([comb(m + 1, p) for m, p in zip(n, powers, strict=True)]))
        for powers in product(*(range(m + 1) for m in n))
    }
    for column in q.T.tolist():
        power, terms, sign = terms, {}, 1
        while power:
            before, power = power, {}
            for (powers, value), r in product(before.items(), np.flatnonzero(column)):
                if powers[r] < n[r]:
                    higher = (*powers[:r], powers[r] + 1, *powers[r + 1 :])
                    power[higher] = power.get(higher, 0) + column[r] * value
            for powers, value in power.items():
                terms[powers] = terms.get(powers, 0) + sign * value
            sign = -sign
    return terms.get(tuple(n), 0)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[5]], (1, 101, None, None)),
        ([[3, 0, 1], [0, 3, 1]], (14, 23, None, None)),  # Tian and Yau's manifold
        ([[1, 1], [3, 0], [0, 3]], (19, 19, None, None)),  # Schoen's
        ([[6]], (1, 0, 426, 1752)),
        ([[2, 5]], (1, 0, 356, 1472)),
        ([[3, 4]], (1, 0, 237, 996)),
        ([[2, 2, 4]], (1, 0, 263, 1100)),
        ([[2, 3, 3]], (1, 0, 192, 816)),
        ([[3, 0, 0], [1, 3, 2]], (2, 20, 85, 352)),
        ([[3, 0], [1, 4]], (2, 30, 86, 336)),
        ([[3, 1], [0, 4]], (8, 0, 128, 588)),
    ],
)
def test_known_manifolds(matrix, expected):
    h = hodge_numbers(matrix)
    assert (h.h11, h.h21, h.h31, h.h22) == expected
    assert h.reason is None
    assert h.favourable == (expected[0] == len(matrix))


@given(configurations(), st.integers(0, 2**32))
@settings(max_examples=200)
def test_permutation_changes_nothing_and_the_euler_identities_hold(q, seed):
    other = shuffled(q, np.random.default_rng(seed))
    h = hodge_numbers(q)
    assert hodge_numbers(other) == h
    assert Configuration(other).canonical() == Configuration(q).canonical()
    if h.reason:
        assert "unproven" in h.reason
    elif h.h31 is None:
        assert h.euler == 2 * (h.h11 - h.h21)
    else:
        assert h.euler == 6 * (8 + h.h11 + h.h31 - h.h21) == 4 + 2 * h.h11 - 4 * h.h21 + 2 * h.h31 + h.h22


@given(configurations(splits=3))
def test_the_euler_number_is_that_of_the_full_expansion(q):
    assert Configuration(q).euler_number == euler_by_expansion(q)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(configurations(splits=18))
def test_plain_python_agrees_with_the_compiled_kernels(q):
    batch = q[None].astype(np.int8)
    for kernel in evaluate_all, smallest_factors:
        with np.errstate(over="ignore"):
            assert np.array_equal(interpreted(kernel)(batch), kernel(batch))


def test_a_split_that_keeps_the_manifold_keeps_its_numbers(threefolds, threefold_batch):
    """Moving one degree of a P¹ to a new P¹ is ineffective, and leaves the lists."""
    splits, parents = [], []
    for index, q in enumerate(threefold_batch[:-22]):
        if q[0].sum() == 2:
            a = q[0].argmax()
            split = np.pad(q, ((0, 1), (0, 1)))
            split[0, a] -= 1
            split[0, -1] = split[-1, -1] = split[-1, a] = 1
            splits.append(split)
            parents.append(index)
    found, expected = hodge_table(splits), threefolds.take(parents)
    given_numbers = found["reason"].is_null()
    assert len(found.filter(given_numbers)) > 5000
    for name in ("h11", "h21"):
        assert found[name].filter(given_numbers) == expected[name].filter(given_numbers)
    assert found["euler"] == expected["euler"]


def test_the_unproven_step_is_trusted_only_in_the_lists():
    assert hodge_numbers(NEEDS_THE_ASSUMPTION).h21 == 30
    # The same manifold, as a hyperplane in a larger space.
    outside = hodge_numbers([[3, 0, 0], [1, 4, 1]])
    assert (outside.h11, outside.h21, outside.h31, outside.h22, outside.favourable) == (None,) * 5
    assert "outside the lists" in outside.reason
    assert outside.euler == hodge_numbers(NEEDS_THE_ASSUMPTION).euler


def test_a_direct_product_has_an_euler_number_and_no_labels():
    two_k3s = Configuration([[4, 0], [0, 4]])
    assert two_k3s.is_direct_product
    assert (two_k3s.euler_number, two_k3s.hodge_numbers.h11, two_k3s.is_favourable) == (24 * 24, None, None)
    assert "direct product" in two_k3s.hodge_numbers.reason


def test_the_largest_and_most_symmetric_matrices_allowed():
    in_p44 = [[5] + [1] * 39]
    # The quintic times 31 points, each a hyperplane in its own P¹: it has 31! symmetries.
    star = block_diag([[5]], np.eye(31, dtype=int))
    star[1:, 0] = 1
    for matrix in (in_p44, star):
        h = hodge_numbers(matrix)
        assert (h.h11, h.h21, h.euler) == (1, 101, -200)
    forms = canonical_forms(np.array([star, shuffled(star, np.random.default_rng(0))]))
    assert np.array_equal(*forms)


@given(st.lists(st.lists(st.integers(0, 2), min_size=4, max_size=4), min_size=4, max_size=4))
def test_the_canonical_form_is_a_permutation_that_all_permutations_share(rows):
    orders = list(permutations(range(4)))
    every = np.array([np.array(rows)[np.ix_(r, a)] for r in orders for a in orders])
    forms = canonical_forms(every)
    assert (forms == forms[0]).all()
    assert (every == forms[0]).all(axis=(1, 2)).any()


def test_cycles_that_colours_cannot_tell_apart():
    def cycles(*lengths):
        return block_diag(*(np.eye(n, dtype=int) + np.roll(np.eye(n, dtype=int), 1, axis=0) for n in lengths))

    rng = np.random.default_rng(0)
    graphs = [cycles(9), cycles(3, 6), cycles(2, 3, 4), cycles(3, 3, 3)]
    forms = canonical_forms(np.array([shuffled(q, rng) for q in graphs for _ in range(20)])).reshape(
        4, 20, -1
    )
    assert (forms == forms[:, :1]).all()
    assert len(np.unique(forms[:, 0], axis=0)) == 4


@given(st.lists(st.integers(0, 63), min_size=1, max_size=6))
@settings(max_examples=300)
def test_a_product_is_nonzero_when_some_seating_exists(factors):
    seatings = permutations(range(6), len(factors))
    exists = any(all(f >> seat & 1 for f, seat in zip(factors, seats, strict=True)) for seats in seatings)
    assert product_is_nonzero(np.array(factors)) == exists
