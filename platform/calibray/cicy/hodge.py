"""Hodge numbers from line-bundle cohomology, given only where they can be trusted.

For a connected configuration with ``m`` rows, let

    a_j = Σ_r (n_r + 1) h^j(H_r),      b_j = Σ_a h^j(q_a),      e_j = b_j - a_j.

The Euler and normal-bundle sequences then give

    three-folds    h11 = m + e1 - e2 + e3    h21 = m + e0
    four-folds     h11 = m + e2 - e3 + e4    h21 = e1        h31 = m + e0
                   h22 = 2 (22 + 2 h11 + 2 h31 - h21)

provided that the Jacobian map is injective on ``H^j`` for ``1 ≤ j ≤ d - 2``. That is certain when
those ``a_j`` are zero. Otherwise no proof is known to us, and we rely on it only for members of the
two lists, where the results agree with the published ones. The Euler number cannot reveal such a
failure, since a kernel raises two adjacent Hodge numbers equally.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.cicy.enumeration.closure import is_listed
from calibray.cicy.geometry.cohomology import euler_sequence_cohomology, normal_bundle_cohomology
from calibray.cicy.geometry.euler import euler_number
from calibray.cicy.geometry.graph import dimension, dimensions, smallest_factor, without_hyperplanes
from calibray.cicy.kernels import Batch, Matrix, for_few_or_each, kernel, unpadded
from calibray.cicy.reading.validation import Matrices, valid_batch

HODGE_NAMES = {3: ("h11", "h21"), 4: ("h11", "h21", "h31", "h22")}

# The kernel's result has these columns, and the last holds one of the verdicts below.
H11, H21, H31, H22, EULER, VERDICT = range(6)
CERTAIN, DIRECT_PRODUCT, UNPROVEN, INCONSISTENT = range(4)
REASONS = {
    CERTAIN: None,
    DIRECT_PRODUCT: "direct product: the formula is for connected matrices",
    UNPROVEN: "outside the lists, and the formula would rest on an unproven assumption",
    INCONSISTENT: "the formula disagrees with the Euler number",
}


@dataclass(frozen=True)
class HodgeNumbers:
    """The Hodge numbers of one configuration, or None and the reason where they might be wrong.

    Attributes:
        euler: the Euler number, which is always known.
        favourable: whether h11 equals the number of projective spaces.
    """

    h11: int | None
    h21: int | None
    euler: int
    favourable: bool | None
    reason: str | None
    h31: int | None = None
    h22: int | None = None


def hodge_numbers(matrix: Any) -> HodgeNumbers:
    """The Hodge numbers of one three- or four-fold.

    >>> quintic = hodge_numbers([[5]])
    >>> quintic.h11, quintic.h21, quintic.euler
    (1, 101, -200)
    """
    return HodgeNumbers(**hodge_table([matrix]).to_pylist()[0])


def hodge_table(matrices: Matrices) -> pa.Table:
    """The fields of `HodgeNumbers` with a row per matrix; `h31` and `h22` only if there is a four-fold.

    >>> hodge_table([[[6]], [[3, 0], [1, 4]]])["h22"].to_pylist()
    [1752, 336]
    """
    return labels(valid_batch(matrices))


def labels(batch: Batch, *, all_listed: bool = False) -> pa.Table:
    """`hodge_table` of a valid batch. With `all_listed`, the caller vouches that it is part of a list."""
    numbers = for_few_or_each(evaluate_all, batch)
    verdicts = numbers[:, VERDICT]
    for i in np.flatnonzero(verdicts == UNPROVEN):
        if all_listed or is_listed(unpadded(np.array(batch[i]))):
            verdicts[i] = CERTAIN
    d, withheld = dimensions(batch), verdicts != CERTAIN
    columns = {
        name: pa.array(numbers[:, place], mask=withheld | ((d == 3) & (name not in HODGE_NAMES[3])))
        for place, name in enumerate(HODGE_NAMES[d.max()])
    }
    columns["euler"] = pa.array(numbers[:, EULER])
    columns["favourable"] = pa.array(numbers[:, H11] == batch.any(axis=2).sum(axis=1), mask=withheld)
    columns["reason"] = pa.array(REASONS.values(), pa.string()).take(verdicts)
    return pa.table(columns)


@kernel
def evaluate_all(batch: Batch) -> NDArray[np.int64]:
    """The Hodge numbers, Euler number and verdict of each matrix of a batch."""
    numbers = np.zeros((len(batch), VERDICT + 1), np.int64)
    for i in range(len(batch)):
        q = without_hyperplanes(unpadded(batch[i]))
        numbers[i, EULER] = euler_number(q)
        if smallest_factor(q) < dimension(q):
            numbers[i, VERDICT] = DIRECT_PRODUCT
        else:
            numbers[i, VERDICT] = apply_formula(q, numbers[i])
    return numbers


@kernel
def apply_formula(q: Matrix, h: NDArray[np.int64]) -> int:
    """Fill in the Hodge numbers beside the Euler number in ``h``, and return the verdict."""
    m = q.shape[0]
    a, e = euler_sequence_cohomology(q), normal_bundle_cohomology(q)
    for j in range(len(e)):
        e[j] -= a[j]
    if dimension(q) == 3:
        h[H11] = m + e[1] - e[2] + e[3]
        h[H21] = m + e[0]
        implied_euler = 2 * (h[H11] - h[H21])
        needs_injectivity = a[1] != 0
    else:
        h[H11] = m + e[2] - e[3] + e[4]
        h[H21] = e[1]
        h[H31] = m + e[0]
        h[H22] = 2 * (22 + 2 * h[H11] + 2 * h[H31] - h[H21])
        implied_euler = 6 * (8 + h[H11] + h[H31] - h[H21])
        needs_injectivity = a[1] != 0 or a[2] != 0
    if implied_euler != h[EULER]:
        return INCONSISTENT
    return UNPROVEN if needs_injectivity else CERTAIN
