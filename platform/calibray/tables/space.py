"""The parameters of a table, from its columns of true values and what a command says of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from calibray.errors import InputError
from calibray.inference.checks import as_rows
from calibray.inference.nuisance.constraints import Normal
from calibray.inference.parameters import Parameter, Scale
from calibray.inference.sets.results import column_names
from calibray.inference.space import Space
from calibray.storage.arrays import array_column
from calibray.storage.tables import find_column
from calibray.tables.columns import has_arrays, split_names

OPTIONS = "--scale", "--values", "--nominal", "--constraint"


def name_parameters(table: pa.Table, theta: str | None) -> Space:
    """Parameters named after their columns, unless that is `theta` or one of lists. Bounds come later."""
    names = _usual_names(table) if theta is None else split_names(table, theta)
    if len(names) == 1 and has_arrays(table, names[0]):
        shape = array_column(table, find_column(table, names[0]) or names[0]).shape
        return Space.between([(0, 1)] * int(np.prod(shape[1:])))
    if [name.casefold() for name in names] == ["theta"]:
        return Space.between((0, 1))
    return Space(tuple(Parameter(name, (0, 1)) for name in names))


def _usual_names(table: pa.Table) -> list[str]:
    """`theta`, or else every NAME that has a `NAME_mean`."""
    paired = [name for name in table.column_names if find_column(table, f"{name}_mean")]
    return paired if paired and not find_column(table, "theta") else ["theta"]


@dataclass(frozen=True)
class Ranges:
    """What a command says of the values that θ can take.

    Attributes:
        bounds: for each parameter in order, where those with `values` may be left out. Those of the strict
            nuisance parameters may follow.
        scales: each `NAME=log` or `NAME=linear`. One parameter needs no `NAME=`.
        values: each `NAME=0,0.5,2`, or `NAME=1..50` for whole numbers.
        nominals: each `NAME=VALUE`, and `constraints`, each `NAME=MEAN,SD`.

    >>> named = Space((Parameter("mass", (0, 1)), Parameter("planets", (0, 1))))
    >>> ranges = Ranges([(1, 100)], ["Mass=log"], ["planets=0..2"])
    >>> [(each.bounds, each.scale, each.values) for each in ranges.parameters(named, np.ones((1, 2)))]
    [((1.0, 100.0), 'log', None), ((0.0, 2.0), None, (0.0, 1.0, 2.0))]
    """

    bounds: Sequence[tuple[float, float]] = ()
    scales: Sequence[str] = ()
    values: Sequence[str] = ()
    nominals: Sequence[str] = ()
    constraints: Sequence[str] = ()

    def parameters(self, named: Space, rows: np.ndarray, nuisance: Sequence[str] = ()) -> list[Parameter]:
        """Those of interest, then the `nuisance` ones. Without `bounds`, each has the range of its `rows`."""
        names, rows = [*named.names, *nuisance], as_rows(rows, "theta")
        scales, values, nominals, constraints = (
            _by_name(*each, named, nuisance)
            for each in zip(OPTIONS, (self.scales, self.values, self.nominals, self.constraints), strict=True)
        )
        strict = [name for name in names if name not in constraints]
        continuous = [name for name in strict if name not in values]
        choices = named.names, [name for name in continuous if name not in nuisance], continuous, strict
        bounded = next((each for each in choices if len(each) == len(self.bounds)), [])
        if self.bounds and not bounded:
            raise InputError(
                f"give --bounds LOW HIGH once for each of {', '.join(continuous or names)}, in order"
            )
        bounds = dict(zip(bounded, self.bounds, strict=True))
        bounds |= {
            name: _range_of(name, rows[:, names.index(name)]) for name in continuous if name not in bounds
        }
        return [
            Parameter(
                name,
                bounds.get(name),
                scale=cast(Scale | None, scales.get(name)),
                values=_listed(values[name]) if name in values else None,
                nuisance=name in nuisance,
                nominal=_numbers("--nominal", nominals[name], 1)[0] if name in nominals else None,
                constraint=Normal(*_numbers("--constraint", constraints[name], 2))
                if name in constraints
                else None,
            )
            for name in names
        ]

    def fix(self, parameters: Sequence[Parameter]) -> bool:
        """Whether none of these parameters, from the first on, has the range of its rows."""
        return len(self.bounds) >= sum(not (each.values or each.constraint) for each in parameters)


def _numbers(option: str, text: str, count: int) -> list[float]:
    try:
        if len(numbers := [float(each) for each in text.split(",")]) == count:
            return numbers
    except ValueError:
        pass
    raise InputError(f"{option} {text}: needs {'NAME=VALUE' if count == 1 else 'NAME=MEAN,SD'}")


def _range_of(name: str, column: np.ndarray) -> tuple[float, float]:
    if column.min() == column.max():
        raise InputError(f"{name} has the same value in every row, but must vary")
    return column.min(), column.max()


def _by_name(option: str, entries: Sequence[str], space: Space, nuisance: Sequence[str]) -> dict[str, str]:
    spellings = zip([*space.names, *column_names(space)], 2 * space.names, strict=True)
    names = {
        spelling.casefold(): name for spelling, name in [*spellings, *zip(nuisance, nuisance, strict=True)]
    }
    if len(space) == 1:
        names[""] = space.names[0]
    found: dict[str, str] = {}
    for entry in entries:
        spelling, _, value = (part.strip() for part in entry.rpartition("="))
        name = names.get(spelling.casefold())
        if name is None or name in found:
            among = ", ".join([*column_names(space), *nuisance])
            raise InputError(f"{option} {entry}: needs NAME=…, at most once for each of {among}")
        found[name] = value
    return found


def _listed(text: str) -> Iterable[float]:
    if whole := re.fullmatch(r"(-?\d{1,15})\.\.(-?\d{1,15})", text):
        return range(int(whole[1]), int(whole[2]) + 1)
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f"--values {text}: needs numbers, as in 0,0.5,2 or 1..50") from None
