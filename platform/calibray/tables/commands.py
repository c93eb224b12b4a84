"""Calibration and sets for a table of predictions. Neither Ray nor PyTorch is loaded."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from calibray.errors import InputError, naming
from calibray.guards.verdicts import KeptVerdict
from calibray.inference.checks import DEFAULT_LEVEL, check_level
from calibray.inference.neyman import Neyman
from calibray.inference.parameters import Parameter
from calibray.inference.sets.results import Intervals, column_names
from calibray.inference.space import Space
from calibray.inference.stored import Method
from calibray.inference.waldo import Waldo
from calibray.storage.commits import committing, read_record, write_record
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside, find_column, read_table, refuse_overwriting, table_writer
from calibray.tables.columns import ColumnLayout, Columns, Quantity, Reader
from calibray.tables.moments import read_moments
from calibray.tables.nuisance import NuisanceRows, nuisance_names, read_columns
from calibray.tables.set_columns import set_table
from calibray.tables.space import Ranges, name_parameters
from calibray.tables.weights import read_weighting

if TYPE_CHECKING:
    from calibray.inference.critical_values.precision import Precision

LAYOUT = "columns.json"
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
    start_from: Place | None = None,
) -> Calibrated:
    """Calibrate on a table and save the model. The bootstrap is at the first of `levels`, or the default."""
    if ranges.bounds:
        Space.between(ranges.bounds)
    table, cheap = read_rows(source, columns), Waldo.load(start_from) if start_from else None
    with committing(out, "model", replace=replace_model) as folder, naming(source):
        reader, theta, parameters, nuisance = true_values(table, columns, ranges)
        is_fixed, is_all_fixed = (
            ranges.fix(parameters),
            ranges.fix([*parameters, *nuisance.get("nuisance_bounds", ())]),
        )
        if cheap and cheap.settings.bounds_given and not is_fixed and len(parameters) == len(cheap.space):
            parameters, is_fixed = list(map(_within, parameters, cheap.space.parameters)), True
        read = read_moments(reader, theta)
        weighting = read_weighting(reader)
        waldo = Waldo.calibrate(
            theta,
            *read.moments,
            parameters,
            **weighting,
            **nuisance,
            start_from=cheap,
            method=method,
            levels=levels,
            seed=seed,
        )
        # The parameters come with bounds even where those are only the range of the rows.
        settings = waldo.settings.model_copy(
            update={"bounds_given": is_fixed, "nuisance_bounds_given": is_all_fixed}
        )
        waldo = Waldo(replace(waldo.neyman, calibration=replace(waldo.neyman.calibration, settings=settings)))
        if bootstrap is None:
            bootstrap = method == "adaptive" and settings.effective_rows < BOOTSTRAP_BELOW
        level = levels[0] if levels else DEFAULT_LEVEL
        precision = (
            waldo.precision(theta, *read.moments, level, nuisance=nuisance.get("nuisance"), **weighting)
            if bootstrap
            else None
        )
        waldo.write(folder)
        if len(parameters) > 1 or read.spread.kind != "variance":
            quantities: tuple[Quantity, ...] = "theta", "mean", "variance"
            layout = ColumnLayout(
                columns={quantity: reader.columns(quantity) for quantity in quantities},
                covariances=[(*pair, name) for pair, name in read.covariances.items()],
                spread=read.spread,
            )
            write_record(layout, folder / LAYOUT)
    return Calibrated(waldo, precision, read.remark)


def _within(parameter: Parameter, cheap: Parameter) -> Parameter:
    """With the cheap calibration's bounds or values, and its scale, unless the command gave its own."""
    if parameter.values:
        return parameter
    scale = parameter.scale or cheap.scale
    return Parameter(parameter.name, cheap.bounds, cheap.unit, scale=scale, values=cheap.values)


def write_intervals(
    model: Place, source: Place, out: Place, columns: Columns, level: float, insist: bool = False
) -> SetCounts:
    """Write a set for each row, after the row's other scalar columns and its prediction."""
    check_level(level)
    waldo = Waldo.load(model)
    check_serves(waldo, level, model)
    if verdict := KeptVerdict.read(model):
        verdict.check(model, insist, "add --insist")
    refuse_overwriting(source, out)
    with table_writer(out) as write:
        names = column_names(waldo.space)
        reader = Reader(read_rows(source, columns, names), names, columns, read_layout(model))
        with naming(source):
            read = read_moments(reader)
            sets = waldo.confidence_sets(*read.moments, level)
        results = set_table(*read.moments, sets, reader.names)
        if not read.spread.is_variance:
            results = results.drop_columns("variance")
        quantiles = [
            find_column(reader.table, name) for name in read.spread.columns if not read.spread.is_variance
        ]
        joined = beside(
            reader.table, results, without=[name for name in reader.taken if name not in quantiles]
        )
        write(joined)
    at_a_bound = (sets.at_lower_bound | sets.at_upper_bound).reshape(len(sets), -1).any(axis=1)
    in_pieces = int(np.sum(np.diff(sets.offsets) > 1)) if isinstance(sets, Intervals) else 0
    remark = "\n".join(str(each) for each in (read.remark, verdict) if each)
    return SetCounts(len(sets), int(sets.is_empty.sum()), in_pieces, int(at_a_bound.sum()), remark)


def true_values(
    table: pa.Table, columns: Columns, ranges: Ranges
) -> tuple[Reader, np.ndarray, list[Parameter], NuisanceRows]:
    named = name_parameters(table, columns.theta)
    reader = Reader(table, column_names(named), columns)
    theta = reader.read("theta")
    names = list(
        dict.fromkeys(
            nuisance_names(reader) + [each.partition("=")[0].strip() for each in ranges.constraints]
        )
    )
    nu = read_columns(reader, names)
    found = ranges.parameters(named, np.column_stack([theta, nu]), names)
    nuisance = NuisanceRows(nuisance=nu, nuisance_bounds=found[len(named) :]) if names else NuisanceRows()
    return reader, theta, found[: len(named)], nuisance


def check_serves(calibration: Waldo | Neyman, level: float, model: Place) -> None:
    with naming(model):
        calibration.critical_values(calibration.bounds[None, :, 0], level)


def read_layout(model: Place) -> ColumnLayout | None:
    file = Location.of(model) / LAYOUT
    return read_record(ColumnLayout, file) if file.is_file() else None


def read_rows(source: Place, columns: Columns, names: Sequence[str] = ()) -> pa.Table:
    table = read_table(source, columns.expected(names))
    if not len(table):
        raise InputError(f"{source}: has no rows")
    return table
