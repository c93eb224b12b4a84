"""What searches and comparisons rank models by. No measure is a loss, so none depends on a loss's weights."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.inference.critical_values.protocol import check_rows_serve
from calibray.inference.gaps import check_covered
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.pipeline.assessment import Predicted
from calibray.pipeline.related.population import Population
from calibray.pipeline.splits import Role
from calibray.reports.numbers import with_error


class Value(BaseModel):
    """A measure on some rows, with its standard error over those rows."""

    value: float
    error: float


@dataclass(frozen=True)
class Measure(ABC):
    """`name` is for job files and `label` for reports, which show a value times the `factor`.

    Attributes:
        statistic: the one whose coverage must hold for the measure to mean anything.
    """

    is_higher_better: ClassVar[bool] = False
    factor: ClassVar[float] = 1

    name: str
    label: str
    statistic: str = field(default="waldo", kw_only=True)

    @abstractmethod
    def by_row(self, predicted: Predicted) -> NDArray[np.float64]:
        """A number for each test row."""

    def summary(self, rows: NDArray[np.float64], population: Population) -> Value:
        value, error = population.mean(rows)
        return Value(value=value, error=error)

    def check(self, theta: NDArray[np.float64]) -> None:  # noqa: B027 (most measures take any rows)
        """Refuse validation rows on which alone this measure cannot be taken."""

    def score(self, value: float) -> float:
        """Higher is better."""
        return value if self.is_higher_better else -value

    def text(self, found: Value) -> str:
        return with_error(self.factor * found.value, self.factor * found.error)


@dataclass(frozen=True)
class Length(Measure):
    """The mean size of the sets of one statistic."""

    parameters: Sequence[Parameter]
    level: float

    @classmethod
    def of(cls, parameters: Sequence[Parameter], level: float, statistic: str) -> Self:
        size = "volume" if len(parameters) > 1 else f"length{_unit(parameters)}"
        if statistic == "waldo":
            return cls("length", f"mean set {size}", parameters, level)
        return cls(
            f"{statistic}_length", f"mean {statistic} set {size}", parameters, level, statistic=statistic
        )

    def by_row(self, predicted: Predicted) -> NDArray[np.float64]:
        neyman = predicted.calibrate(self.statistic)
        return neyman.confidence_sets(predicted.data(Role.TEST, neyman.statistic), self.level).length

    def check(self, theta: NDArray[np.float64]) -> None:
        try:
            check_rows_serve(self.level, len(theta))
            check_covered(theta, Space.of(self.parameters, theta))
        except InputError as error:
            raise InputError(
                f"sets cannot be calibrated on the {len(theta):,} validation rows ({error}); "
                "give T more rows, or rank by rmse"
            ) from None


@dataclass(frozen=True)
class Rmse(Measure):
    """Of the predicted mean. With several parameters, each counts as a share of its range."""

    @classmethod
    def of(cls, parameters: Sequence[Parameter]) -> Self:
        return cls("rmse", "RMSE (share of the range)" if len(parameters) > 1 else f"RMSE{_unit(parameters)}")

    def by_row(self, predicted: Predicted) -> NDArray[np.float64]:
        ranges = np.ptp([each.bounds for each in predicted.parameters], axis=1)
        return np.square(predicted.residuals() / (ranges if len(ranges) > 1 else 1)).mean(axis=1)

    def summary(self, rows: NDArray[np.float64], population: Population) -> Value:
        squared = super().summary(rows, population)
        root = np.sqrt(np.maximum(squared.value, 0))
        return Value(value=root, error=squared.error / (2 * root) if root else 0.0)


def _unit(parameters: Sequence[Parameter]) -> str:
    return f" ({parameters[0].unit})" if parameters[0].unit else ""
