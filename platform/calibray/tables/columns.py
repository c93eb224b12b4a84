"""Which columns of a user's table hold each quantity, for one parameter or several."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, get_args

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat

from calibray.errors import InputError
from calibray.inference.checks import refuse_rows
from calibray.storage.arrays import array_column, holds_arrays
from calibray.storage.tables import find_column, numeric_column

Quantity = Literal["theta", "mean", "variance", "lower", "upper"]


@dataclass(frozen=True)
class Columns:
    """What a command calls each quantity: one column, or several between commas. Case does not matter."""

    theta: str | None = None
    mean: str | None = None
    variance: str | None = None
    lower: str | None = None
    upper: str | None = None
    covariance: str | None = None
    no_covariance: bool = False
    weight: str | None = None
    no_weight: bool = False
    group: str | None = None
    sd: str | None = None
    quantiles: str | None = None
    no_variance: bool = False
    nuisance: str | None = None

    def expected(self, names: Sequence[str] = ()) -> list[str]:
        """Columns that a table for these parameters is likely to have."""
        given = (getattr(self, quantity) or quantity for quantity in get_args(Quantity))
        return [*",".join(given).split(","), *names, *(f"{name}_mean" for name in names)]


class Spread(BaseModel):
    """What stands for the variance. Its `kind` is named as the option that asks for it is.

    Attributes:
        columns: of the standard deviations; or each parameter's low and high quantile.
        least: by parameter, the least deviation that quantiles give, or the one that stands in for none.
    """

    kind: Literal["variance", "sd", "quantiles", "no-variance"] = "variance"
    columns: list[str] = []
    least: list[PositiveFloat] = []

    @property
    def is_variance(self) -> bool:
        return self.kind in ("variance", "sd")


class ColumnLayout(BaseModel):
    """The columns of T′, which a model remembers if it has several parameters, or no column of variances.

    Attributes:
        covariances: each pair of parameters that had a covariance, by their numbers, and its column.
    """

    columns: dict[Quantity, Annotated[list[str], Field(min_length=1)]]
    covariances: list[tuple[NonNegativeInt, NonNegativeInt, str]]
    spread: Spread = Spread()


@dataclass(frozen=True)
class Reader:
    """Reads the quantities of the parameters with these `names`, and no column for two of them.

    Attributes:
        taken: the columns that it has read, in the table's spelling.
    """

    table: pa.Table
    names: Sequence[str]
    given: Columns
    layout: ColumnLayout | None = None
    taken: list[str] = field(default_factory=list)

    def has(self, name: str) -> bool:
        return find_column(self.table, name) is not None

    def is_free(self, name: str) -> bool:
        """Whether it has the column, and has not read it as something else."""
        return find_column(self.table, name) not in (None, *self.taken)

    def again(self) -> "Reader":
        """One that may read any column once more."""
        return replace(self, taken=[])

    def as_given(self, name: str) -> str:
        """Beside calibray's sets, a user's column with a result's name starts with `input_`."""
        is_result = name.casefold().rpartition("_")[2] in (
            "mean",
            "variance",
            "pieces",
            "lower",
            "upper",
            "length",
        )
        is_renamed = is_result and self.has("at_lower_bound") and self.has(f"input_{name}")
        return f"input_{name}" if is_renamed else name

    def columns(self, quantity: Quantity) -> list[str]:
        """Those that the command names, or else the first of the usual choices that the table has."""
        choices, option = self._choices(quantity), getattr(self.given, quantity)
        if option is None:
            return next((choice for choice in choices if all(map(self.has, choice))), choices[0])
        if len(self.names) == 1:
            return [option]
        named = split_names(self.table, option)
        given = [name.casefold() for name in named]
        for usual in ([name.casefold() for name in choice] for choice in choices):
            if given != usual and sorted(given) == sorted(usual):
                raise InputError(
                    f"--{quantity} must follow the order of the parameters: {', '.join(self.names)}"
                )
        return named

    def read(self, quantity: Quantity) -> np.ndarray:
        """Shaped `(n,)` for one parameter and `(n, p)` for several, whose variance may be `(n, p, p)`."""
        columns, count = self.columns(quantity), len(self.names)
        if len(columns) == count:
            values = [self.numbers(name, quantity) for name in columns]
            return values[0] if count == 1 else np.column_stack(values)
        wanted = f"there are {count} parameters ({', '.join(self.names)})"
        if len(columns) > 1:
            hint = "; --covariance names the covariances" if quantity == "variance" else ""
            raise InputError(f"--{quantity} names {len(columns)} columns, but {wanted}{hint}")
        if not has_arrays(self.table, columns[0]):
            self.numbers(columns[0], quantity)
            raise InputError(f"--{quantity} names one column of numbers, but {wanted}")
        arrays = array_column(self.table, self._take(columns[0]))
        if arrays.shape[1:] not in ((count,), (count, count))[: 1 + (quantity == "variance")]:
            raise InputError(f"column {columns[0]!r} holds arrays of shape {arrays.shape[1:]}, but {wanted}")
        return arrays

    def numbers(self, name: str, option: str) -> np.ndarray:
        """One column. With several parameters, a fault in it is refused here, where its name is known."""
        if not self.has(name):
            others = ", ".join(self.table.column_names)
            raise InputError(f"has no column {name!r} (--{option} names others); its columns are {others}")
        values = numeric_column(self.table, self._take(name))
        if len(self.names) == 1 and option != "nuisance":
            return values
        place = f"column {name!r}".replace("{", "{{").replace("}", "}}")
        if option not in ("lower", "upper"):
            refuse_rows(~np.isfinite(values), f"{place} is {{}}, not a finite number", values)
        if option == "variance":
            refuse_rows(values <= 0, f"{place} is {{}}, but must be positive", values)
        return values

    def unread(self) -> list[str]:
        """The columns that say nothing of a parameter. One may well be called rho, or w."""
        suffixes = "", "_mean", "_variance", "_lower", "_upper"
        own = {f"{name}{suffix}".casefold() for name in self.names for suffix in suffixes}
        return [
            name for name in self.table.column_names if name not in self.taken and name.casefold() not in own
        ]

    def _choices(self, quantity: Quantity) -> list[list[str]]:
        named = [name if quantity == "theta" else f"{name}_{quantity}" for name in self.names]
        choices: list[list[str]] = [[quantity], named]
        if len(self.names) > 1:
            lists = [quantity, "covariance"] if quantity == "variance" else [quantity]
            choices = [named, *([name] for name in lists if has_arrays(self.table, name))]
        if self.layout and quantity in self.layout.columns:
            choices.insert(0, self.layout.columns[quantity])
        return [list(map(self.as_given, choice)) for choice in choices] if quantity == "theta" else choices

    def _take(self, name: str) -> str:
        found = find_column(self.table, name) or name
        self.taken.append(found)
        if self.taken.count(found) > 1:
            raise InputError(f"the columns {', '.join(self.taken)} must all differ")
        return found


def has_arrays(table: pa.Table, name: str) -> bool:
    found = find_column(table, name)
    return found is not None and holds_arrays(table[found])


def split_names(table: pa.Table, option: str) -> list[str]:
    """The names between an option's commas, as in a CSV header, unless a column has that whole name.

    >>> table = pa.table({"m, GeV": [1], "w": [2]})
    >>> split_names(table, "m, GeV"), split_names(table, '"m, GeV", w')
    (['m, GeV'], ['m, GeV', 'w'])
    """
    if find_column(table, option) or "," not in option:
        return [option]
    return [name.strip() for name in next(csv.reader(option.splitlines(), skipinitialspace=True))]
