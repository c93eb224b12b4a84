"""The parameters of a table, from its columns of true values and what a command says of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from calibray.errors import InputError
from calibray.inference.checks import as_rows
from calibray.inference.parameters import Parameter, Scale
from calibray.inference.sets.results import column_names
from calibray.inference.space import Space
from calibray.storage.arrays import array_column
from calibray.storage.tables import find_column
from calibray.tables.columns import has_arrays, split_names


def name_parameters(table: pa.Table, theta: str | None) -> Space:
    """Parameters named after their columns, unless that is `theta` or one of lists. Bounds come later."""
    names = ["theta"] if theta is None else split_names(table, theta)
    if len(names) == 1 and has_arrays(table, names[0]):
        shape = array_column(table, find_column(table, names[0]) or names[0]).shape
        return Space.between([(0, 1)] * int(np.prod(shape[1:])))
    if [name.casefold() for name in names] == ["theta"]:
        return Space.between((0, 1))
    return Space(tuple(Parameter(name, (0, 1)) for name in names))


@dataclass(frozen=True)
class Ranges:
    """What a command says of the values that θ can take.

    Attributes:
        bounds: for each parameter in order, where those with `values` may be left out.
        scales: each `NAME=log` or `NAME=linear`. One parameter needs no `NAME=`.
        values: each `NAME=0,0.5,2`, or `NAME=1..50` for whole numbers.

    >>> named = Space((Parameter("mass", (0, 1)), Parameter("planets", (0, 1))))
    >>> ranges = Ranges([(1, 100)], ["Mass=log"], ["planets=0..2"])
    >>> [(each.bounds, each.scale, each.values) for each in ranges.parameters(named, np.ones((1, 2)))]
    [((1.0, 100.0), 'log', None), ((0.0, 2.0), None, (0.0, 1.0, 2.0))]
    """

    bounds: Sequence[tuple[float, float]] = ()
    scales: Sequence[str] = ()
    values: Sequence[str] = ()

    def parameters(self, named: Space, theta: np.ndarray) -> list[Parameter]:
        """Without `bounds`, each parameter has the range of its rows."""
        scales, values = _by_name("--scale", self.scales, named), _by_name("--values", self.values, named)
        names, rows = named.names, as_rows(theta, "theta")
        continuous = [name for name in names if name not in values]
        if not self.bounds:
            bounds = {name: _range_of(name, rows[:, names.index(name)]) for name in continuous}
        elif len(self.bounds) in (len(names), len(continuous)):
            bounds = dict(
                zip(names if len(self.bounds) == len(names) else continuous, self.bounds, strict=True)
            )
        else:
            raise InputError(
                f"give --bounds LOW HIGH once for each of {', '.join(continuous or names)}, in order"
            )
        return [
            Parameter(
                name,
                bounds.get(name),
                scale=cast(Scale | None, scales.get(name)),
                values=_listed(values[name]) if name in values else None,
            )
            for name in names
        ]

    def fix(self, parameters: Sequence[Parameter]) -> bool:
        """Whether no bound of these parameters had to be read off the rows."""
        return bool(self.bounds) or all(parameter.values for parameter in parameters)


def _range_of(name: str, column: np.ndarray) -> tuple[float, float]:
    if column.min() == column.max():
        raise InputError(f"{name} has the same value in every row, but must vary")
    return column.min(), column.max()


def _by_name(option: str, entries: Sequence[str], space: Space) -> dict[str, str]:
    spellings = zip([*space.names, *column_names(space)], 2 * space.names, strict=True)
    names = {spelling.casefold(): name for spelling, name in spellings}
    if len(space) == 1:
        names[""] = space.names[0]
    found: dict[str, str] = {}
    for entry in entries:
        spelling, _, value = (part.strip() for part in entry.rpartition("="))
        name = names.get(spelling.casefold())
        if name is None or name in found:
            among = ", ".join(column_names(space))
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
