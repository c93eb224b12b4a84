"""The nuisance parameters ν of a calibration, and the space of θ with the strict ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibray.errors import InputError
from calibray.inference.critical_values.design import first_theta
from calibray.inference.parameters import Parameter
from calibray.inference.space import MOST_PARAMETERS, Space

MOST_CONSTRAINED = 100


@dataclass(frozen=True)
class JointSpace:
    """Every (θ, ν). Arrays of ν have a column for each of `nuisance`, strict or constrained, in that order.

    >>> from calibray import Normal
    >>> tilt, gain = Parameter("tilt", (-1, 1), nuisance=True), Parameter("gain", constraint=Normal(1, 0.1))
    >>> joint = JointSpace.of([gain, Parameter("energy", (0, 9)), tilt])
    >>> joint.strict.names, joint.nominal, joint.first_points(5, np.random.default_rng(0)).shape
    (['energy', 'tilt'], array([1., 0.]), (5, 3))
    """

    interest: Space
    nuisance: tuple[Parameter, ...] = ()

    def __post_init__(self) -> None:
        names = [each.name for each in self.parameters]
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(f"the parameters {', '.join(names)} need names that all differ")
        if (strict := len(self.interest) + self.is_strict.sum()) > MOST_PARAMETERS:
            raise InputError(
                f"there are {strict} parameters of interest and strict nuisance parameters, but the limit is "
                f"{MOST_PARAMETERS}: give the best known ones a constraint, to cover them on average"
            )
        if (count := np.sum(~self.is_strict)) > MOST_CONSTRAINED:
            raise InputError(f"{count} parameters have a constraint, but the limit is {MOST_CONSTRAINED}")

    @staticmethod
    def of(parameters: Sequence[Parameter]) -> JointSpace:
        """From parameters of both kinds, in any order."""
        if all(each.nuisance for each in parameters):
            raise InputError("every parameter is a nuisance parameter, but one must be of interest")
        interest = Space(tuple(each for each in parameters if not each.nuisance))
        return JointSpace(interest, tuple(each for each in parameters if each.nuisance))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.interest.parameters + self.nuisance

    @property
    def is_strict(self) -> np.ndarray:
        """By column of ν."""
        return np.array([each.is_strict for each in self.nuisance], bool)

    @property
    def nominal(self) -> np.ndarray:
        return np.array([each.nominal for each in self.nuisance], float)

    @cached_property
    def strict(self) -> Space:
        """Of θ and the strict nuisance parameters: sets must cover at each of its points."""
        return Space(self.interest.parameters + tuple(each for each in self.nuisance if each.is_strict))

    def completed(self, strict: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows of (θ, ν) from points of `strict`, with the other parameters drawn from their constraints."""
        columns = iter(strict.T)
        return np.column_stack(
            [
                each.spread(rng.random(len(strict))) if each.constraint else next(columns)
                for each in self.parameters
            ]
        )

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of (θ, ν) to train on: even on each scale, or by each constraint."""
        return self.completed(self.strict.draw(rows, rng), rng)

    def first_points(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of (θ, ν) for T′ or T″, with many on the bounds."""
        return self.completed(first_theta(self.strict, rows, rng), rng)
