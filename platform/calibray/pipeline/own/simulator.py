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
from calibray.pipeline.own.models import Lists
from calibray.storage.columns import to_column
from calibray.storage.event_lists import EventLists

UNLESS = "unless every model is a SetModule or has an `encode`"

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
    lists: Lists = "never"

    @property
    def space(self) -> JointSpace:
        return JointSpace.of(self.parameters)

    def as_listed(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """From rows that have the parameters of interest first."""
        return points[:, [self.space.parameters.index(each) for each in self.parameters]]

    def table(self, theta: NDArray[np.float64], rng: np.random.Generator) -> pa.Table:
        """New rows, in the layout of a user's table."""
        x = self.observations(theta, rng)
        if isinstance(x, EventLists):
            observed = x.to_columns()
        elif len(self.columns) > 1 and x.shape[1:] != (len(self.columns),):
            raise InputError(
                f"simulate returned shape {x.shape}, but the problem names {len(self.columns)} columns"
            )
        else:
            observed = [to_column(x)] if len(self.columns) == 1 else list(x.T)
        return pa.table(
            [*theta.T, *observed], [*(parameter.name for parameter in self.parameters), *self.columns]
        )

    def draw(self, rows: int, from_prior: bool, rng: np.random.Generator) -> NDArray[np.float64]:
        if not (from_prior and self.prior):
            return self.as_listed(self.space.draw(rows, rng))
        space, theta = self.space.interest, _one_per_row(self.prior(rows, rng), rows, "prior")
        size, whole = len(space), len(self.parameters)
        if theta.shape[1:] not in ((size,), (whole,)):
            also = f", or (n, {whole}) with the nuisance parameters" * (whole > size)
            raise InputError(f"prior must return an array of shape (n, {size}){also}, not {theta.shape}")
        if theta.shape[1] == size:
            nu = [each.spread(rng.random(rows)) for each in self.space.nuisance]
        else:
            columns = theta[:, list(map(list(self.parameters).index, self.space.parameters))]
            theta, nu = columns[:, :size], list(columns[:, size:].T)
        if not np.isfinite(nu).all():
            raise InputError("prior returned a nuisance parameter that is not a finite number")
        with naming("prior"):
            return self.as_listed(np.column_stack([space.check_inside(theta), *nu]))

    def observations(self, theta: NDArray[np.float64], rng: np.random.Generator) -> NDArray | EventLists:
        try:
            returned = self.simulate(theta.copy(), rng)
        except Exception as error:
            raise InputError(
                f"simulate raised {error!r}{self._where_it_raises(theta, rng, type(error))}"
            ) from error
        if isinstance(returned, EventLists) or self.lists == "always":
            return self._event_lists(returned, theta, rng)
        if isinstance(returned, list | tuple) or getattr(returned, "dtype", None) == np.dtype(object):
            shapes = [np.shape(each) for each in returned][: len(theta)]
            odd = next((row for row, shape in enumerate(shapes) if shape != shapes[0]), None)
            if self.lists == "if ragged" and (odd or any(0 in shape for shape in shapes)):
                return self._event_lists(returned, theta, rng)
            if odd:
                raise InputError(
                    f"simulate returned shape {shapes[0]} at {self._at(theta[0])}, but {shapes[odd]} at "
                    f"{self._at(theta[odd])}; all observations must have one shape, {UNLESS}"
                )
            returned = list(returned)
        x = _one_per_row(returned, len(theta), "simulate")
        for row in np.flatnonzero(~np.isfinite(x.reshape(len(x), -1)).all(1))[:1]:
            raise InputError(f"simulate returned {x[row][~np.isfinite(x[row])][0]} at {self._at(theta[row])}")
        if self.auxiliary and x.ndim != 2:
            raise InputError(
                f"auxiliary measurements follow a row of numbers, not one of shape {x.shape[1:]}"
            )
        return np.hstack([x, self._measured(theta, rng)]) if self.auxiliary else x

    def _event_lists(self, returned: Any, theta: NDArray[np.float64], rng: np.random.Generator) -> EventLists:
        if self.lists == "never":
            raise InputError(f"simulate returned lists of events, but must return an array, {UNLESS}")
        if self.auxiliary and self.lists != "always":
            raise InputError("auxiliary: without a SetModule, simulate must give them as its lists' context")
        with naming("simulate"):
            lists = EventLists.of(returned)
        if len(lists) != len(theta):
            raise InputError(f"simulate must return {len(theta)} rows; it returned {len(lists)}")
        for row in np.flatnonzero(~lists.is_finite())[:1]:
            raise InputError(f"simulate returned a missing or infinite value at {self._at(theta[row])}")
        context = np.hstack([lists.context, self._measured(theta, rng)])
        if 1 + context.shape[1] != len(self.columns):
            raise InputError(
                f"simulate returned {lists.context.shape[1]} numbers of context, so `columns` must name "
                f"{1 + lists.context.shape[1]}: that of the events, and one for each of those"
            )
        return EventLists(lists.values, lists.counts, context)

    def _measured(self, theta: NDArray[np.float64], rng: np.random.Generator) -> NDArray[np.float64]:
        """The auxiliary measurements."""
        names = [each.name for each in self.parameters]
        true = theta[:, [names.index(name) for name in self.auxiliary]]
        return rng.normal(true, list(self.auxiliary.values()))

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
