"""Refusals of input that would give a wrong set. Messages count rows from 1."""

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference.arrays import unwrapped

DEFAULT_LEVEL, LIMIT_LEVEL = 0.683, 0.95


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Floats, with NaN where an array is masked."""
    try:
        return np.asarray(unwrapped(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def as_rows(values: ArrayLike, name: str, parameters: int | None = None) -> np.ndarray:
    """Finite values shaped `(n, p)`, from that shape, from `(n,)` for one parameter, or from one row."""
    array = given = as_numbers(values, name)
    if array.ndim < 2:
        array = array.reshape(-1, 1) if parameters in (None, 1) else array.reshape(1, -1)
    if array.ndim > 2 or parameters not in (None, array.shape[1]):
        wanted = "(n,)" if parameters == 1 else f"(n, {parameters or 'p'})"
        raise InputError(f"{name} has shape {given.shape}, but needs {wanted}")
    refuse_rows(~np.isfinite(array), f"{name} is {{}}, not a finite number", array)
    return array


def as_weights(weights: ArrayLike | None, rows: int) -> np.ndarray:
    """A finite number for each row, by default 1. Some may be negative, but not all."""
    if weights is None:
        return np.ones(rows)
    array = _one_for_each(as_numbers(weights, "weights"), "weights", rows)
    refuse_rows(~np.isfinite(array), "the weight is {}, not a finite number", array)
    if rows and not array.max() > 0:
        raise InputError("no row has a positive weight: all are zero or negative")
    return array


def as_groups(groups: ArrayLike | None, rows: int) -> np.ndarray:
    """Labels of any kind as numbers, counted from 0 by first appearance. By default each row has its own.

    >>> as_groups(["b", "a", "b"], 3)
    array([0, 1, 0])
    """
    if groups is None:
        return np.arange(rows)
    import pandas as pd

    # NumPy would turn a NaN among strings into a word.
    array = np.array(groups, object) if isinstance(groups, list | tuple) else np.asanyarray(groups)
    array = _one_for_each(array, "groups", rows)
    labels = pd.factorize(np.asarray(array))[0]
    refuse_rows((labels < 0) | np.ma.getmaskarray(array), "the group is missing")
    return labels


def _one_for_each(array: np.ndarray, name: str, rows: int) -> np.ndarray:
    if array.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{name} has shape {array.shape}, but needs one for each of the {rows:,} rows")
    return array.ravel()


def refuse_rows(wrong: np.ndarray, cause: str, values: np.ndarray | None = None) -> None:
    """Name the first row with a wrong entry. The entry's value fills `{}` in the cause."""
    if not wrong.any():
        return
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    if values is not None:
        cause = cause.format("missing or NaN" if np.isnan(values[first]) else repr(float(values[first])))
    count = np.count_nonzero(wrong.reshape(len(wrong), -1).any(axis=1))
    raise InputError(f"row {first[0] + 1}: {cause}" + (f" ({count:,} rows in all)" if count > 1 else ""))


def check_paired(theta: np.ndarray, data: np.ndarray) -> None:
    if len(theta) != len(data):
        raise InputError(f"theta has {len(theta):,} rows, but the predictions have {len(data):,}")


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level is {level:g}, but must lie between 0 and 1, such as {DEFAULT_LEVEL}")
