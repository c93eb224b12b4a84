"""What a diagnosis says of the nuisance parameters."""

from pydantic import BaseModel

from calibray.inference.diagnostics.regions import Bin
from calibray.inference.parameters import Parameter


class Impact(BaseModel):
    """Of one nuisance parameter.

    Attributes:
        cost: the share by which sets are longer than if it alone were known to be nominal, with the same
            predictor. It is zero unless the parameter `matters`.
        matters: a strict one does if the calibration allows for it at some cost, and a constrained one if T″
            shows that it changes the statistic's law.
        worst: of a strict one that matters, the lowest and the highest of its worst values over θ.
        tails: of a constrained one, the rows over one standard deviation below its centre, and above.
    """

    parameter: Parameter
    cost: float = 0
    matters: bool = False
    worst: tuple[float, float] | None = None
    tails: list[Bin] = []


class Systematics(BaseModel):
    """Attributes:
    impacts: from the costliest down.
    length_without: the sets' mean length if all those that matter were known to be nominal.
    at_worst: the rows that are nearest the worst ν for their θ, if any strict one matters.
    """

    impacts: list[Impact]
    length_without: float
    at_worst: Bin | None = None
