"""A run's model, applied to observations for limits or for a picture, with the guards of `predict`."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from calibray.errors import InputError, naming
from calibray.guards.limits import ScreenedLimits
from calibray.guards.sets import has_reason
from calibray.inference.checks import LIMIT_LEVEL, check_level
from calibray.inference.neyman import Neyman
from calibray.pipeline.problems import ProblemDefinition
from calibray.pipeline.saved.calibrated_model import CalibratedModel
from calibray.pipeline.saved.prediction import read_model
from calibray.storage.columns import to_array, to_column
from calibray.storage.locations import Location, Place
from calibray.tables.limits import LimitSummary, limit_table
from calibray.training.predictions import Predictions


def read_calibrated(folder: Place, problem: ProblemDefinition | str | None) -> CalibratedModel:
    model = read_model(Location.of(folder), problem)
    if not isinstance(model, CalibratedModel):
        raise InputError(f"{folder}: gives no confidence sets; apply it with `predict`")
    return model


def screened_limits(
    model: CalibratedModel, found: Predictions, measured: np.ndarray, level: float, cls: bool
) -> ScreenedLimits:
    reason = model.reasons(measured, level)
    data = found.take(~has_reason(reason)).data_for(model.calibration.statistic)
    return ScreenedLimits.of(model.calibration.limits(data, level, cls=cls), reason)


def write_model_limits(
    folder: Place, source: Place, out: Place, level: float, cls: bool, problem: str | None, insist: bool
) -> list[str]:
    """Write each row's scalar columns, then its results. Returns what to tell the user."""
    check_level(level)
    model = read_calibrated(folder, problem)
    with naming(folder):
        summary = LimitSummary(model.calibration, level, cls)
    with summary.writing(source, out) as write:
        remarks = model.stream(Location.of(source), partial(_limit_columns, model, level, cls), insist, write)
    return summary.lines(out) + remarks


def observed_row(
    folder: Place, source: Place, row: int, problem: str | None, insist: bool
) -> tuple[Neyman, np.ndarray, list[str]]:
    """The calibration, what it reads of one row (counted from 0), and how far that can be trusted."""
    model, seen, chosen = read_calibrated(folder, problem), 0, []

    def keep(table: pa.Table) -> None:
        nonlocal seen
        chosen.extend([table[row - seen :][:1]] if 0 <= row - seen < len(table) else [])
        seen += len(table)

    remarks = model.stream(Location.of(source), partial(_predictions, model), insist, keep)
    if not chosen:
        raise InputError(f"{source}: has no row {row + 1}, but only {seen:,}")
    if reason := chosen[0]["reason"][0].as_py():
        raise InputError(f"{source}: row {row + 1} is {reason}")
    return model.calibration, to_array(chosen[0]["data"]), remarks


def _limit_columns(
    model: CalibratedModel, level: float, cls: bool, found: Predictions, measured: np.ndarray
) -> pa.Table:
    """A row that is unlike T′ keeps its significance, since a large signal is such a row."""
    assert found.covariance is not None
    limits, (data, is_usable) = screened_limits(model, found, measured, level, cls), _usable(model, found)
    excess = model.calibration.significance(data[is_usable])
    p, is_floor = np.full(len(data), np.nan), np.zeros(len(data), bool)
    p[is_usable], is_floor[is_usable] = excess.p, excess.is_floor
    table = limit_table(found.mean, found.covariance, limits, replace(excess, p=p, is_floor=is_floor))
    return table.append_column("reason", pa.array(limits.reason, pa.string()))


def _predictions(model: CalibratedModel, found: Predictions, measured: np.ndarray) -> pa.Table:
    reason = pa.array(model.reasons(measured, LIMIT_LEVEL), pa.string())
    return pa.table({"data": to_column(_usable(model, found)[0]), "reason": reason})


def _usable(model: CalibratedModel, found: Predictions) -> tuple[np.ndarray, np.ndarray]:
    """The calibration's rows, which are NaN where wild data broke the predictor, and which are not."""
    assert found.covariance is not None
    variances = np.diagonal(found.covariance, axis1=1, axis2=2)
    is_usable = np.all(np.isfinite(found.mean + variances) & (variances > 0), axis=1)
    data = np.full((len(is_usable), *model.calibration.settings.data_shape), np.nan)
    data[is_usable] = found.take(is_usable).data_for(model.calibration.statistic)
    return data, is_usable
