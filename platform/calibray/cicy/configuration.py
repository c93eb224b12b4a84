"""One configuration, for use from Python."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from calibray.cicy import canonical
from calibray.cicy.enumeration import closure as enumeration
from calibray.cicy.geometry import euler, graph
from calibray.cicy.hodge import HodgeNumbers, hodge_numbers
from calibray.cicy.kernels import Matrix
from calibray.cicy.reading.validation import valid_batch


@dataclass(frozen=True, init=False)
class Configuration:
    """A valid three- or four-fold. Two are equal when their rows and columns are in the same order.

    >>> split_quintic = Configuration([[4, 1], [1, 1]])
    >>> split_quintic.ambient, split_quintic.dimension, split_quintic.euler_number
    ((4, 1), 3, -168)
    >>> split_quintic.canonical()
    Configuration(matrix=((1, 1), (4, 1)))
    """

    matrix: tuple[tuple[int, ...], ...]
    _degrees: Matrix = field(repr=False, compare=False)

    def __init__(self, matrix: Any) -> None:
        degrees = valid_batch([matrix])[0]
        object.__setattr__(self, "matrix", tuple(map(tuple, degrees.tolist())))
        object.__setattr__(self, "_degrees", degrees)

    @property
    def ambient(self) -> tuple[int, ...]:
        """The dimensions of the projective spaces."""
        return tuple(graph.ambient_dimensions(self._degrees).tolist())

    @property
    def dimension(self) -> int:
        return graph.dimension(self._degrees)

    @property
    def is_direct_product(self) -> bool:
        return graph.smallest_factor(self._degrees) < self.dimension

    @property
    def is_listed(self) -> bool:
        """Whether some permutation of the matrix is a connected member of the published list."""
        return enumeration.is_listed(self._degrees)

    @property
    def euler_number(self) -> int:
        return euler.euler_number(graph.without_hyperplanes(self._degrees))

    @property
    def hodge_numbers(self) -> HodgeNumbers:
        return hodge_numbers(self._degrees)

    @property
    def is_favourable(self) -> bool | None:
        """Whether h11 equals the number of rows; None where h11 is withheld."""
        return self.hodge_numbers.favourable

    def canonical(self) -> Configuration:
        """The arrangement that all permutations of this matrix share."""
        return Configuration(canonical.canonical_form(self._degrees))
