"""Diagnose a table: of predictions, of the sets that calibray wrote, or of anyone's intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calibray.errors import InputError, naming
from calibray.inference.checks import as_rows, check_level
from calibray.inference.diagnostics.diagnosis import Diagnosis, diagnose_sets
from calibray.inference.diagnostics.intervals import diagnose_intervals
from calibray.inference.parameters import Parameter
from calibray.inference.sets.results import column_names
from calibray.inference.space import Space
from calibray.inference.stored import SETTINGS
from calibray.inference.waldo import Waldo, load
from calibray.storage.locations import Location, Place
from calibray.storage.tables import required_column
from calibray.tables.columns import Columns, Reader, has_arrays
from calibray.tables.commands import check_serves, read_layout, read_rows, true_values
from calibray.tables.moments import read_moments
from calibray.tables.nuisance import NuisanceRows, read_nuisance
from calibray.tables.pieces import as_intervals, read_pieces
from calibray.tables.space import Ranges
from calibray.tables.weights import read_weighting

OWN_SETS = "These are the table's own sets, so --level must be the level at which they were written."


@dataclass(frozen=True)
class Diagnosed:
    """A `remark` tells what the diagnosis passed over, or took on trust."""

    diagnosis: Diagnosis
    remark: str | None = None


def diagnose_table(model: Place, source: Place, columns: Columns, level: float) -> Diagnosed:
    """Diagnose a model's sets, or the table's own if those are named or it has no predictions."""
    check_level(level)
    calibration = load(model)
    check_serves(calibration, level, model)
    names = column_names(calibration.space)
    reader = Reader(read_rows(source, columns, names), names, columns, read_layout(model))
    with naming(source):
        theta = reader.read("theta")
        nuisance = read_nuisance(reader, calibration.joint_space.nuisance)
        has_ends = reader.has(reader.columns("lower")[0])
        wants_mean = columns.mean not in (None, "mean") or reader.has(reader.columns("mean")[0])
        if isinstance(calibration, Waldo) and not _names_ends(columns) and (wants_mean or not has_ends):
            return _diagnose_predictions(calibration, reader, theta, nuisance.get("nuisance"), level)
        if (
            not isinstance(calibration, Waldo)
            and not _names_ends(columns)
            and (len(names) > 1 or not has_ends)
        ):
            raise InputError(
                f"does not hold the sets of {model}, and they come from a posterior density, not from a mean "
                "and a variance; its run's report has their diagnosis"
            )
        return _diagnose_own_sets(reader, theta, calibration.space.parameters, nuisance, level)


def diagnose_interval_table(source: Place, columns: Columns, ranges: Ranges, level: float) -> Diagnosed:
    """Diagnose anyone's intervals, or boxes."""
    check_level(level)
    if (Location.of(source) / SETTINGS).is_file():
        raise InputError(f"{source}: is a model; name the table to diagnose after it")
    table = read_rows(source, columns)
    with naming(source):
        return _diagnose_own_sets(*true_values(table, columns, ranges), level)


def _diagnose_predictions(
    waldo: Waldo, reader: Reader, theta: np.ndarray, nu: np.ndarray | None, level: float
) -> Diagnosed:
    withheld = _is_withheld(reader)
    if withheld.any():
        stand_ins = np.where(withheld, withheld.argmin(), np.arange(len(theta)))
        reader = replace(reader, table=reader.table.take(stand_ins))
    read = read_moments(reader)
    mean, variance = map(np.array, read.moments)
    # A withheld set is a miss, as is that of a prediction a million deviations beyond the bounds.
    width = np.ptp(waldo.bounds, axis=1)
    mean[withheld], variance[withheld] = (
        waldo.bounds[:, 1] + 1e3 * width,
        np.diag(1e-3 * width).squeeze() ** 2,
    )
    return Diagnosed(
        waldo.diagnose(theta, mean, variance, level, nuisance=nu, **read_weighting(reader)), read.remark
    )


def _is_withheld(reader: Reader) -> np.ndarray:
    """The rows for which `predict` gave a reason in place of a set."""
    if not (reader.has("reason") and reader.has("at_lower_bound") and reader.has("length")):
        return np.zeros(len(reader.table), bool)
    reason, length = (reader.table[required_column(reader.table, name)] for name in ("reason", "length"))
    has_no_set = pc.fill_null(pc.invert(pc.greater(length.cast(pa.float64()), 0)), True)
    return pc.and_(reason.is_valid(), has_no_set).to_numpy()


def _diagnose_own_sets(
    reader: Reader, theta: np.ndarray, parameters: Sequence[Parameter], nuisance: NuisanceRows, level: float
) -> Diagnosed:
    if reader.given.covariance is not None:
        raise InputError("--covariance is for a model's sets, but these are the table's own limits")
    is_ours = not _names_ends(reader.given)
    if is_ours and len(parameters) == 1 and has_arrays(reader.table, "pieces"):
        space = Space(tuple(parameters))
        points, pieces = space.check_inside(as_rows(theta, "theta")), read_pieces(reader.table)
        make_sets, weighting = partial(as_intervals, space), read_weighting(reader)
        return Diagnosed(
            diagnose_sets(make_sets, points, pieces, space, level, map, **weighting, **nuisance), OWN_SETS
        )
    lower, upper = reader.read("lower"), reader.read("upper")
    if is_ours and len(parameters) > 1 and reader.has("length") and reader.has("at_lower_bound"):
        raise InputError(
            "these limits are projections of sets, and the box around a set would overstate coverage: "
            "name the model too"
        )
    return Diagnosed(
        diagnose_intervals(theta, lower, upper, parameters, level, **read_weighting(reader), **nuisance)
    )


def _names_ends(columns: Columns) -> bool:
    return (columns.lower or "lower", columns.upper or "upper") != ("lower", "upper")
