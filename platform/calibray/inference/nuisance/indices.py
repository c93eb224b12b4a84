"""Axes that are fitted to the rows. Shapes along them bend a fit, as in projection pursuit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibray.inference.grids import grid_points
from calibray.inference.nuisance.terms import SHAPES, values_of

PROBES = 4000


@dataclass(frozen=True)
class Index:
    """The length of a vector whose components are sums of `terms` in the axes before it.

    Attributes:
        coefficients: by component and term.
        errors: by draw and term, of a component, unless the fit along the index has them in its own.
    """

    terms: np.ndarray
    coefficients: np.ndarray
    errors: np.ndarray | None = None

    def at(self, unit: np.ndarray, shapes: np.ndarray = SHAPES, *, raised: float = 0) -> np.ndarray:
        """It is `raised` by so many standard errors."""
        values = values_of(self.terms, unit, shapes)
        length = np.linalg.norm(np.asarray(np.atleast_2d(self.coefficients), np.float32) @ values, axis=0)
        if raised and self.errors is not None:
            length += raised * np.sqrt(np.mean((np.asarray(self.errors, np.float32) @ values) ** 2, axis=0))
        return length

    def over(self, top: float) -> Index:
        return Index(self.terms, self.coefficients / top, None if self.errors is None else self.errors / top)

    def from_zero_to_one(self, reached: np.ndarray) -> Index:
        """For one component, whose first term is the constant."""
        shifted = self.coefficients.copy()
        shifted[0] -= np.min(values := self.coefficients @ values_of(self.terms, reached))
        return replace(self, coefficients=shifted).over(np.ptp(values) or 1)


def extended(
    unit: np.ndarray, indices: Sequence[Index], shapes: np.ndarray = SHAPES, *, raised: float = 0
) -> np.ndarray:
    for index in indices:
        unit = np.column_stack([unit, index.at(unit, shapes, raised=raised)])
    return unit


def reach(unit: np.ndarray, indices: Sequence[Index]) -> np.ndarray:
    """Points that the range of the next index must hold: some rows, and faces and corners that they miss."""
    size = unit.shape[1] - len(indices)
    probes = np.random.default_rng(0).uniform(-1, 2, (PROBES, size))
    return np.vstack([unit, extended(np.vstack([probes, grid_points([np.arange(2.0)] * size)]), indices)])
