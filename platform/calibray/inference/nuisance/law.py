"""The law of the statistic as a smooth function of θ and the strict ν."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from itertools import count, takewhile

import numpy as np
from scipy import special

from calibray.errors import InputError
from calibray.inference.critical_values.ensemble.model import ascending
from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser
from calibray.inference.nuisance.indices import Index, extended
from calibray.inference.nuisance.terms import values_of
from calibray.inference.space import Space

# The margin is this many standard errors, less an allowance.
MULTIPLE = 2.5
# A smooth quantile can be half a step under an atom. For a count, that is this many spreads times the chance
# of a tie.
HALF_STEP = 2.4
# The last two quantiles are continued to this probit.
FAR_TAIL = 4.0
POINTS_AT_ONCE = 4096


@dataclass(frozen=True)
class NuisanceLaw:
    """Quantiles of the statistic over `space`, on the scale of the `stabiliser`, by probit and point.

    Attributes:
        indices: each gives the terms one more axis.
        shapes: those that `terms` are products of.
        coefficients: by probit and term, and `errors`, draws of their errors.
        allowances: by probit, how far the coverage may fall short, in probits.
        ties: at even steps along the first parameter, the chance that two draws give the same statistic.
    """

    space: Space
    stabiliser: Stabiliser
    indices: tuple[Index, ...]
    fitted_probits: np.ndarray
    shapes: np.ndarray
    terms: np.ndarray
    coefficients: np.ndarray
    errors: np.ndarray
    allowances: np.ndarray
    ties: np.ndarray

    @cached_property
    def interest(self) -> Space:
        return Space(tuple(each for each in self.space.parameters if not each.nuisance))

    @cached_property
    def nuisance(self) -> Space:
        return Space(self.space.parameters[len(self.interest) :])

    @property
    def nominal(self) -> np.ndarray:
        return np.array([each.nominal for each in self.nuisance.parameters], float)

    @cached_property
    def factors(self) -> np.ndarray:
        """Each pair of an axis and a shape's number that the law uses."""
        return np.unique(
            np.vstack([self.terms, *(each.terms for each in self.indices)]).reshape(-1, 2), axis=0
        )

    @cached_property
    def is_kept(self) -> np.ndarray:
        """By ν, whether the law depends on it."""
        return np.isin(range(len(self.interest), len(self.space)), self.factors[:, 0])

    @cached_property
    def probits(self) -> np.ndarray:
        return np.append(self.fitted_probits, FAR_TAIL)

    def weights(self, level: float) -> np.ndarray:
        """The combination of the quantiles that is this level's."""
        probit = special.ndtri(level)
        return np.array([np.interp(probit, self.probits, each) for each in np.eye(len(self.probits))])

    def fitted(self, points: np.ndarray) -> np.ndarray:
        return self.estimate(points, draws=0)[0]

    def upper(self, points: np.ndarray) -> np.ndarray:
        """With a margin for the error of the fit, and for atoms."""
        (fitted, error), slack = self.estimate(points), self.allowances[[*range(len(self.allowances)), -1]]
        unit = self.space.parameters[0].to_unit(points[:, 0])
        ties = np.interp(unit, np.linspace(0, 1, len(self.ties)), self.ties)
        slopes = np.gradient(fitted, self.probits, axis=0)
        margin = np.maximum(MULTIPLE * error - slack[:, None] * slopes, 0) + HALF_STEP * ties * slopes
        margin[-1] = margin[-2]
        return ascending(fitted + margin, self.probits)

    def estimate(self, points: np.ndarray, draws: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The quantiles and their standard errors. The far tail has the error of the quantile before it."""
        errors, parts = self.errors[:draws], []
        matrix = np.asarray(np.vstack([self.coefficients, *errors]), np.float32)
        for start in range(0, max(len(points), 1), POINTS_AT_ONCE):
            unit = self.space.to_unit(points[start : start + POINTS_AT_ONCE])
            found = (matrix @ self._values(unit)).reshape(len(errors) + 1, len(self.coefficients), len(unit))
            squares = np.einsum("dqn,dqn->qn", found[1:], found[1:]) / max(len(errors), 1)
            if len(errors) and any(each.errors is not None for each in self.indices):
                # The law is flat where a bias is zero, so one standard error can understate a whole margin.
                rises = [
                    (matrix[: len(self.coefficients)] @ self._values(unit, raised) - found[0]) / raised
                    for raised in (1, MULTIPLE)
                ]
                squares += np.maximum(np.abs(rises[0]), rises[1]) ** 2
            parts.append([found[0].copy(), squares])
        quantiles, squares = np.concatenate(parts, axis=-1)
        quantiles, steps = ascending(quantiles, self.fitted_probits), np.diff(self.probits[-3:])
        far = quantiles[-1] + (quantiles[-1] - quantiles[-2]) * steps[1] / steps[0]
        return np.vstack([quantiles, far]), np.sqrt(np.vstack([squares, squares[-1]]))

    def _values(self, unit: np.ndarray, raised: float = 0) -> np.ndarray:
        return values_of(self.terms, extended(unit, self.indices, self.shapes, raised=raised), self.shapes)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = asdict(self.stabiliser) | {each.name: getattr(self, each.name) for each in fields(self)[3:]}
        for prefix, index in zip(_index_prefixes(), self.indices, strict=False):
            arrays |= {prefix + name: array for name, array in asdict(index).items() if array is not None}
        return arrays

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray], space: Space) -> NuisanceLaw:
        stabiliser = Stabiliser(arrays["statistic"], arrays["stabilised"])
        prefixes = takewhile(lambda prefix: f"{prefix}terms" in arrays, _index_prefixes())
        indices = tuple(
            Index(arrays[f"{each}terms"], arrays[f"{each}coefficients"], arrays.get(f"{each}errors"))
            for each in prefixes
        )
        law = NuisanceLaw(
            space, stabiliser, indices, *(arrays[each.name] for each in fields(NuisanceLaw)[3:])
        )
        try:
            is_whole = np.isfinite(stabiliser.undo(law.upper(space.bounds.T))).all() and len(law.nuisance)
        except (IndexError, TypeError, ValueError):
            is_whole = False
        if not is_whole:
            raise InputError("is damaged: its law over the nuisance parameters is not whole")
        return law


def _index_prefixes() -> Iterator[str]:
    return (f"index{number or ''}_" for number in count())
