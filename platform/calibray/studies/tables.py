"""Calibration, sets and diagnostics for a table of predictions. Neither Ray nor PyTorch is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from calibray.errors import InputError, naming
from calibray.inference.checks import check_level, refuse_rows
from calibray.inference.space import Space
from calibray.inference.stored import SETTINGS, Method
from calibray.inference.waldo import Waldo
from calibray.storage.commits import committing
from calibray.storage.locations import Location, Place
from calibray.storage.tables import (
    beside,
    find_column,
    numeric_column,
    read_table,
    refuse_overwriting,
    table_writer,
)

if TYPE_CHECKING:
    from calibray.inference.critical_values.precision import Precision
    from calibray.inference.diagnostics.diagnosis import Diagnosis

ROWS_PER_WRITE = 200_000
# Below this size of T′ its own error matters, and the bootstrap costs next to nothing.
BOOTSTRAP_BELOW = 50_000
SIMULATOR_CAVEAT = (
    "Coverage holds for the simulator that made these rows: for real data, only as far as it is right."
)


@dataclass(frozen=True)
class Columns:
    """What a table calls each quantity. Letter case does not matter."""

    theta: str = "theta"
    mean: str = "mean"
    variance: str = "variance"
    lower: str = "lower"
    upper: str = "upper"


@dataclass(frozen=True)
class Calibrated:
    waldo: Waldo
    precision: Precision | None


@dataclass(frozen=True)
class SetCounts:
    """How many sets were written, and how many of them are not one measured interval."""

    rows: int
    empty: int
    in_pieces: int
    at_a_bound: int


def calibrate_table(
    source: Place,
    out: Place,
    columns: Columns,
    bounds: tuple[float, float] | None,
    method: Method,
    levels: Sequence[float] | None,
    seed: int,
    bootstrap: bool | None,
) -> Calibrated:
    """Calibrate on a table and save the model. The bootstrap is at the first of `levels`, or the default."""
    if bounds is not None:
        Space.between(bounds)
    table = _read(source)
    with committing(out, "model") as folder, naming(source):
        theta, mean, variance = _numbers(table, columns.theta, columns.mean, columns.variance)
        waldo = Waldo.calibrate(theta, mean, variance, bounds, method=method, levels=levels, seed=seed)
        if bootstrap is None:
            bootstrap = method == "adaptive" and len(table) < BOOTSTRAP_BELOW
        precision = waldo.precision(theta, mean, variance, *(levels or ())[:1]) if bootstrap else None
        waldo.write(folder)
    return Calibrated(waldo, precision)


def write_intervals(model: Place, source: Place, out: Place, columns: Columns, level: float) -> SetCounts:
    """Write a set for each row, after the row's other scalar columns and its prediction."""
    waldo = _load(model, level)
    refuse_overwriting(source, out)
    with table_writer(out) as write:
        table = _read(source)
        with naming(source):
            mean, variance = _numbers(table, columns.mean, columns.variance)
            sets = waldo.confidence_sets(mean, variance, level)
        results = (
            sets.to_table()
            .add_column(0, "variance", pa.array(variance))
            .add_column(0, "mean", pa.array(mean))
        )
        joined = beside(table, results, without=(columns.mean, columns.variance))
        for start in range(0, len(joined), ROWS_PER_WRITE):
            write(joined.slice(start, ROWS_PER_WRITE))
    pieces = results["pieces"].combine_chunks().value_lengths().to_numpy()
    at_a_bound = sets.at_lower_bound | sets.at_upper_bound
    return SetCounts(len(sets), int(np.sum(pieces == 0)), int(np.sum(pieces > 1)), int(at_a_bound.sum()))


def diagnose_table(model: Place, source: Place, columns: Columns, level: float) -> Diagnosis:
    """Diagnose a model's sets, or the table's own intervals if those are named or it has no predictions."""
    waldo, table = _load(model, level), _read(source)
    with naming(source):
        names_ends = (columns.lower, columns.upper) != (Columns.lower, Columns.upper)
        if names_ends or (find_column(table, columns.lower) and not find_column(table, columns.mean)):
            return _diagnose_columns(table, columns, waldo.bounds, level)
        theta, mean, variance = _numbers(table, columns.theta, columns.mean, columns.variance)
        return waldo.diagnose(theta, mean, variance, level)


def diagnose_interval_table(
    source: Place, columns: Columns, bounds: tuple[float, float] | np.ndarray | None, level: float
) -> Diagnosis:
    """Diagnose anyone's intervals."""
    check_level(level)
    if (Location.of(source) / SETTINGS).is_file():
        raise InputError(f"{source}: is a model; name the table to diagnose after it")
    table = _read(source)
    with naming(source):
        return _diagnose_columns(table, columns, bounds, level)


def _diagnose_columns(
    table: pa.Table, columns: Columns, bounds: tuple[float, float] | np.ndarray | None, level: float
) -> Diagnosis:
    from calibray.inference.diagnostics.diagnosis import diagnose_intervals

    theta, lower, upper = _numbers(table, columns.theta, columns.lower, columns.upper)
    if all(find_column(table, name) for name in ("pieces", "length")) and columns.lower == Columns.lower:
        is_split = upper - lower > numeric_column(table, "length") * (1 + 1e-6)
        refuse_rows(
            is_split, "the set is in pieces, and its hull would overstate coverage: name the model too"
        )
    return diagnose_intervals(theta, lower, upper, bounds, level)


def _load(model: Place, level: float) -> Waldo:
    check_level(level)
    waldo = Waldo.load(model)
    with naming(model):
        if len(waldo.bounds) > 1:
            raise InputError(f"has {len(waldo.bounds)} parameters, and tables hold one: use it from Python")
        waldo.critical_values(waldo.bounds[0, 0], level)
    return waldo


def _read(source: Place) -> pa.Table:
    table = read_table(source)
    if not len(table):
        raise InputError(f"{source}: has no rows")
    return table


def _numbers(table: pa.Table, *names: str) -> list[np.ndarray]:
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"the columns {', '.join(names)} must all differ")
    return [numeric_column(table, name) for name in names]
