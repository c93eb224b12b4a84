"""New rows from a user's simulator. A fault in it is reported with the θ at which it shows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.errors import InputError, naming
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.parameters import Parameter
from calibray.storage.columns import to_column

Simulate = Callable[[NDArray[np.float64], np.random.Generator], Any]
Prior = Callable[[int, np.random.Generator], Any]


@dataclass(frozen=True)
class Simulator:
    """Its own arrays of θ have the `parameters` as the user lists them, nuisance parameters among them."""

    parameters: Sequence[Parameter]
    columns: Sequence[str]
    simulate: Simulate
    prior: Prior | None
    auxiliary: Mapping[str, float] = field(default_factory=dict)

    @property
    def space(self) -> JointSpace:
        return JointSpace.of(self.parameters)

    def as_listed(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """From rows that have the parameters of interest first."""
        return points[:, [self.space.parameters.index(each) for each in self.parameters]]

    def table(self, theta: NDArray[np.float64], rng: np.random.Generator) -> pa.Table:
        """New rows, in the layout of a user's table."""
        x = self.observations(theta, rng)
        if len(self.columns) > 1 and x.shape[1:] != (len(self.columns),):
            raise InputError(
                f"simulate returned shape {x.shape}, but the problem names {len(self.columns)} columns"
            )
        observed = [to_column(x)] if len(self.columns) == 1 else list(x.T)
        return pa.table(
            [*theta.T, *observed], [*(parameter.name for parameter in self.parameters), *self.columns]
        )

    def draw(self, rows: int, from_prior: bool, rng: np.random.Generator) -> NDArray[np.float64]:
        if not (from_prior and self.prior):
            return self.as_listed(self.space.draw(rows, rng))
        space, theta = self.space.interest, _one_per_row(self.prior(rows, rng), rows, "prior")
        if theta.shape[1:] != (len(space),):
            which = ", for the parameters of interest" * bool(self.space.nuisance)
            raise InputError(
                f"prior must return an array of shape (n, {len(space)}){which}, not {theta.shape}"
            )
        nu = [each.spread(rng.random(rows)) for each in self.space.nuisance]
        with naming("prior"):
            return self.as_listed(np.column_stack([space.check_inside(theta), *nu]))

    def observations(self, theta: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
        try:
            returned = self.simulate(theta.copy(), rng)
        except Exception as error:
            raise InputError(
                f"simulate raised {error!r}{self._where_it_raises(theta, rng, type(error))}"
            ) from error
        if isinstance(returned, list | tuple) or getattr(returned, "dtype", None) == np.dtype(object):
            shapes = [np.shape(each) for each in returned][: len(theta)]
            for row in (row for row, shape in enumerate(shapes) if shape != shapes[0]):
                raise InputError(
                    f"simulate returned shape {shapes[0]} at {self._at(theta[0])}, but {shapes[row]} at "
                    f"{self._at(theta[row])}; all observations must have one shape"
                )
            returned = list(returned)
        x = _one_per_row(returned, len(theta), "simulate")
        for row in np.flatnonzero(~np.isfinite(x.reshape(len(x), -1)).all(1))[:1]:
            raise InputError(f"simulate returned {x[row][~np.isfinite(x[row])][0]} at {self._at(theta[row])}")
        return self._with_auxiliary(x, theta, rng) if self.auxiliary else x

    def _with_auxiliary(
        self, x: NDArray[np.float64], theta: NDArray[np.float64], rng: np.random.Generator
    ) -> NDArray[np.float64]:
        if x.ndim != 2:
            raise InputError(
                f"auxiliary measurements follow a row of numbers, not one of shape {x.shape[1:]}"
            )
        names = [each.name for each in self.parameters]
        true = theta[:, [names.index(name) for name in self.auxiliary]]
        return np.hstack([x, rng.normal(true, list(self.auxiliary.values()))])

    def _where_it_raises(
        self, theta: NDArray[np.float64], rng: np.random.Generator, kind: type[Exception]
    ) -> str:
        """Rows are halved for as long as one half alone raises the same kind of error."""

        def raises(rows: NDArray[np.float64]) -> bool:
            try:
                self.simulate(rows.copy(), rng)
            except Exception as error:
                return isinstance(error, kind)
            return False

        while len(theta) > 1 and (half := next(filter(raises, np.array_split(theta, 2)), None)) is not None:
            theta = half
        return f" at {self._at(theta[0])}" + (f" or one of {len(theta) - 1:,} other rows" * (len(theta) > 1))

    def _at(self, theta: NDArray[np.float64]) -> str:
        return ", ".join(
            f"{each.name} = {value:g}" for each, value in zip(self.parameters, theta, strict=True)
        )


def _one_per_row(values: Any, rows: int, function: str) -> NDArray[np.float64]:
    try:
        array = np.ma.filled(np.ma.asarray(values, np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{function} must return an array of numbers: {error}") from None
    if array.shape[:1] != (rows,):
        raise InputError(f"{function} must return {rows} rows; it returned shape {array.shape}")
    return array[:, None] if array.ndim == 1 else array
