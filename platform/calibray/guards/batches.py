"""A row's answer may not depend on the rows beside it: those of T′ have every θ, a user's perhaps one."""

from collections.abc import Callable

import numpy as np

from calibray.errors import InputError

FEW_ROWS = 8
# Of the answers' spread. Rounding depends on the size of a batch, by much less.
TOLERANCE = 1e-4


def check_row_by_row(answer: Callable[[int], np.ndarray], rows: int, subject: str) -> None:
    """`answer(n)` is for the first n of these rows. Answers that are random cannot be judged."""
    whole, again, few = (
        np.reshape(answer(each), (each, -1)).astype(float) for each in (rows, rows, min(rows, FEW_ROWS))
    )
    tolerance = TOLERANCE * whole.std(axis=0) + 4e-7 * np.abs(whole).max(axis=0)
    is_random, is_moved = (
        (np.abs(other - whole[: len(other)]) > tolerance).any(axis=1) for other in (again, few)
    )
    # Rounding can take a single row across a tree's split.
    if is_moved.sum() > 1 and not is_random.any():
        raise InputError(
            f"{subject} gives a row another answer among other rows, so its sets would not cover. "
            "It may not use a batch's own mean, spread or extremes: scale by fixed numbers"
        )
