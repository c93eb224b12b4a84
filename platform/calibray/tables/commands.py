"""Calibration, sets and diagnostics for a table of predictions. Neither Ray nor PyTorch is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calibray.errors import InputError, naming
from calibray.inference.checks import check_level, refuse_rows
from calibray.inference.parameters import Parameter
from calibray.inference.sets.results import column_names
from calibray.inference.space import Space
from calibray.inference.stored import SETTINGS, Method
from calibray.inference.waldo import Waldo
from calibray.storage.commits import committing, read_record, write_record
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside, find_column, read_table, refuse_overwriting, table_writer
from calibray.tables.columns import ColumnLayout, Columns, Quantity, Reader, has_arrays
from calibray.tables.moments import read_moments
from calibray.tables.set_columns import set_table
from calibray.tables.space import Ranges, name_parameters

if TYPE_CHECKING:
    from calibray.inference.critical_values.precision import Precision
    from calibray.inference.diagnostics.diagnosis import Diagnosis

LAYOUT = "columns.json"
ROWS_PER_WRITE = 200_000
# Below this size of T′ its own error matters, and the bootstrap costs next to nothing.
BOOTSTRAP_BELOW = 50_000
SIMULATOR_CAVEAT = (
    "This verdict holds for the simulator that made these rows: for real data, only as far as it is right."
)


@dataclass(frozen=True)
class Calibrated:
    """Here and below, a `remark` tells of covariances that are missing or not used."""

    waldo: Waldo
    precision: Precision | None
    remark: str | None


@dataclass(frozen=True)
class SetCounts:
    """How many sets were written, and how many of them are not one measured interval."""

    rows: int
    empty: int
    in_pieces: int
    at_a_bound: int
    remark: str | None


@dataclass(frozen=True)
class Diagnosed:
    diagnosis: Diagnosis
    remark: str | None = None


def calibrate_table(
    source: Place,
    out: Place,
    columns: Columns,
    ranges: Ranges,
    method: Method,
    levels: Sequence[float] | None,
    seed: int,
    bootstrap: bool | None,
    replace_model: bool = False,
) -> Calibrated:
    """Calibrate on a table and save the model. The bootstrap is at the first of `levels`, or the default."""
    if ranges.bounds:
        Space.between(ranges.bounds)
    table = _read(source, columns)
    with committing(out, "model", replace=replace_model) as folder, naming(source):
        reader, theta, parameters = _true_values(table, columns, ranges)
        read = read_moments(reader, is_calibration=True)
        waldo = Waldo.calibrate(theta, *read.moments, parameters, method=method, levels=levels, seed=seed)
        # The parameters come with bounds even where those are only the range of the rows.
        settings = waldo.settings.model_copy(update={"bounds_given": ranges.fix(parameters)})
        waldo = Waldo(replace(waldo.neyman, calibration=replace(waldo.neyman.calibration, settings=settings)))
        if bootstrap is None:
            bootstrap = method == "adaptive" and len(table) < BOOTSTRAP_BELOW
        precision = waldo.precision(theta, *read.moments, *(levels or ())[:1]) if bootstrap else None
        waldo.write(folder)
        if len(parameters) > 1:
            quantities: tuple[Quantity, ...] = "theta", "mean", "variance"
            layout = ColumnLayout(
                columns={quantity: reader.columns(quantity) for quantity in quantities},
                covariances=[(*pair, name) for pair, name in read.covariances.items()],
            )
            write_record(layout, folder / LAYOUT)
    return Calibrated(waldo, precision, read.remark)


def write_intervals(model: Place, source: Place, out: Place, columns: Columns, level: float) -> SetCounts:
    """Write a set for each row, after the row's other scalar columns and its prediction."""
    waldo, layout = _load(model, level)
    refuse_overwriting(source, out)
    with table_writer(out) as write:
        reader = _reader(source, waldo.space, columns, layout)
        with naming(source):
            read = read_moments(reader)
            sets = waldo.confidence_sets(*read.moments, level)
        results = set_table(*read.moments, sets, reader.names)
        joined = beside(reader.table, results, without=reader.taken)
        for start in range(0, len(joined), ROWS_PER_WRITE):
            write(joined.slice(start, ROWS_PER_WRITE))
    at_a_bound = (sets.at_lower_bound | sets.at_upper_bound).reshape(len(sets), -1).any(axis=1)
    empty, in_pieces, bounded = (
        int(np.sum(rows)) for rows in (sets.is_empty, _is_in_pieces(results), at_a_bound)
    )
    return SetCounts(len(sets), empty, in_pieces, bounded, read.remark)


def diagnose_table(model: Place, source: Place, columns: Columns, level: float) -> Diagnosed:
    """Diagnose a model's sets, or the table's own intervals if those are named or it has no predictions."""
    waldo, layout = _load(model, level)
    reader = _reader(source, waldo.space, columns, layout)
    with naming(source):
        theta = reader.read("theta")
        wants_mean = columns.mean not in (None, "mean") or reader.has(reader.columns("mean")[0])
        if _names_ends(columns) or (reader.has(reader.columns("lower")[0]) and not wants_mean):
            return _diagnose_ends(reader, theta, waldo.space.parameters, level)
        read = read_moments(reader)
        return Diagnosed(waldo.diagnose(theta, *read.moments, level), read.remark)


def diagnose_interval_table(source: Place, columns: Columns, ranges: Ranges, level: float) -> Diagnosed:
    """Diagnose anyone's intervals, or boxes."""
    check_level(level)
    if (Location.of(source) / SETTINGS).is_file():
        raise InputError(f"{source}: is a model; name the table to diagnose after it")
    table = _read(source, columns)
    with naming(source):
        return _diagnose_ends(*_true_values(table, columns, ranges), level)


def _diagnose_ends(
    reader: Reader, theta: np.ndarray, parameters: Sequence[Parameter], level: float
) -> Diagnosed:
    from calibray.inference.diagnostics.diagnosis import diagnose_intervals

    if reader.given.covariance is not None:
        raise InputError("--covariance is for a model's sets, but these are the table's own limits")
    lower, upper = reader.read("lower"), reader.read("upper")
    if not _names_ends(reader.given):
        overstates = "would overstate coverage: name the model too"
        if len(parameters) > 1 and reader.has("length") and reader.has("at_lower_bound"):
            raise InputError(f"these limits are projections of sets, and the box around a set {overstates}")
        refuse_rows(_is_in_pieces(reader.table), f"the set is in pieces, and its hull {overstates}")
    return Diagnosed(diagnose_intervals(theta, lower, upper, parameters, level))


def _is_in_pieces(table: pa.Table) -> np.ndarray:
    if not has_arrays(table, "pieces"):
        return np.zeros(len(table), bool)
    pieces = table[find_column(table, "pieces")]
    is_nested = pa.types.is_nested(pieces.type)
    # As text, each piece opens a bracket, and so does the list of them.
    counts = pc.list_value_length(pieces) if is_nested else pc.subtract(pc.count_substring(pieces, "["), 1)
    return counts.fill_null(0).to_numpy() > 1


def _names_ends(columns: Columns) -> bool:
    return (columns.lower or "lower", columns.upper or "upper") != ("lower", "upper")


def _true_values(
    table: pa.Table, columns: Columns, ranges: Ranges
) -> tuple[Reader, np.ndarray, list[Parameter]]:
    named = name_parameters(table, columns.theta)
    reader = Reader(table, column_names(named), columns)
    theta = reader.read("theta")
    return reader, theta, ranges.parameters(named, theta)


def _load(model: Place, level: float) -> tuple[Waldo, ColumnLayout | None]:
    check_level(level)
    waldo, layout = Waldo.load(model), Location.of(model) / LAYOUT
    with naming(model):
        waldo.critical_values(waldo.bounds[None, :, 0], level)
    return waldo, read_record(ColumnLayout, layout) if layout.is_file() else None


def _reader(source: Place, space: Space, columns: Columns, layout: ColumnLayout | None) -> Reader:
    names = column_names(space)
    return Reader(_read(source, columns, names), names, columns, layout)


def _read(source: Place, columns: Columns, names: Sequence[str] = ()) -> pa.Table:
    table = read_table(source, columns.expected(names))
    if not len(table):
        raise InputError(f"{source}: has no rows")
    return table
