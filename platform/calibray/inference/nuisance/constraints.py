"""What is known of a nuisance parameter that is covered on average (Cousins and Highland, 1992)."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from calibray.errors import InputError

# Unless a parameter has bounds of its own, they are this many standard deviations from the centre.
REACH = 6.0


class Normal(BaseModel, frozen=True):
    """A Gaussian constraint.

    >>> Normal(1, 0.1).at(np.array([-2.0, 0]))
    array([0.8, 1. ])
    """

    law: Literal["normal"]
    mean: float
    sd: float

    def __init__(self, mean: float, sd: float, *, law: str = "normal") -> None:
        if not (math.isfinite(mean) and 0 < sd < math.inf):
            raise InputError(f"Normal needs a finite mean and a positive sd, not {mean} and {sd}")
        super().__init__(law=law, mean=mean, sd=sd)

    def at(self, pulls: np.ndarray) -> np.ndarray:
        """The values that are so many standard deviations from the centre. `pulls` is the inverse."""
        return self.mean + self.sd * pulls

    def pulls(self, values: np.ndarray) -> np.ndarray:
        return (values - self.mean) / self.sd


class LogNormal(BaseModel, frozen=True):
    """A constraint on a positive number, which one standard deviation multiplies or divides by `factor`.

    >>> LogNormal(10, 2).at(np.array([-1.0, 2]))
    array([ 5., 40.])
    """

    law: Literal["lognormal"]
    median: float
    factor: float

    def __init__(self, median: float, factor: float, *, law: str = "lognormal") -> None:
        if not (0 < median < math.inf and 1 < factor < math.inf):
            raise InputError(
                f"LogNormal needs a positive median and a factor above 1, not {median} and {factor}"
            )
        super().__init__(law=law, median=median, factor=factor)

    def at(self, pulls: np.ndarray) -> np.ndarray:
        return self.median * self.factor**pulls

    def pulls(self, values: np.ndarray) -> np.ndarray:
        return np.log(values / self.median) / math.log(self.factor)


Constraint = Annotated[Normal | LogNormal, Field(discriminator="law")]
