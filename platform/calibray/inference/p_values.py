"""P-values that say which of them are only upper limits."""

from __future__ import annotations

from typing import Any

import numpy as np


class PValues(np.ndarray):
    """An array of p-values. What is computed or sliced from it is a plain array.

    Attributes:
        is_floor: whether each is the least that T′ can show at its θ, so that the true one may be far less.

    >>> PValues.of(np.array([0.32, 6e-5]), np.array([False, True]))
    PValues([0.32, <6e-05])
    """

    is_floor: np.ndarray

    @staticmethod
    def of(values: np.ndarray, is_floor: np.ndarray) -> PValues:
        marked = values.view(PValues)
        marked.is_floor = is_floor
        return marked

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def __reduce__(self) -> tuple[Any, ...]:
        values = np.asarray(self)
        return (PValues.of, (values, self.is_floor)) if self._is_marked else (np.array, (values,))

    def __str__(self) -> str:
        if not self._is_marked:
            return str(np.asarray(self))
        show = {"int": lambda row: f"{'<' * bool(self.is_floor[row])}{self[row]:.4g}"}
        return np.array2string(np.arange(len(self)), separator=", ", formatter=show)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"PValues({self})"

    @property
    def _is_marked(self) -> bool:
        """NumPy's own copies and views are not."""
        return hasattr(self, "is_floor")
