"""What `calibray limits` writes and says, and that command for a table of predictions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from calibray.errors import InputError, naming
from calibray.guards.verdicts import KeptVerdict
from calibray.inference.checks import check_level
from calibray.inference.limits.results import BAND_NAMES, Limits, Significance
from calibray.inference.neyman import Neyman
from calibray.inference.sets.results import column_names
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.inference.waldo import Waldo
from calibray.storage.locations import Place
from calibray.storage.tables import beside, refuse_overwriting, table_writer
from calibray.tables.columns import Columns, Reader
from calibray.tables.commands import read_layout, read_rows
from calibray.tables.moments import TableMoments, read_moments

FLAGS = {
    "limit_is_conservative": "conservative: such data lie past the tail that the calibration resolves",
    "at_upper_bound": "at the upper bound, which is then no measured limit",
    "sigma_is_floor": "with a significance that is only a floor: the simulations run out there",
    "reason": "without a limit, and the column `reason` says why; nor may their significance hold",
}


def limit_table(mean: np.ndarray, variance: np.ndarray, limits: Limits, found: Significance) -> pa.Table:
    """Each row's prediction, limit and significance. NaN becomes null."""
    bands = {name: np.full(len(mean), band) for name, band in zip(BAND_NAMES, limits.expected, strict=True)}
    columns = {"mean": mean.ravel(), "variance": variance.ravel(), "limit": limits.observed, **bands}
    columns |= {"p": found.p, "sigma": found.sigma, "sigma_is_floor": found.is_floor}
    columns |= {"sigma_scope": np.full(len(mean), found.scope)}
    columns |= {"limit_is_conservative": limits.is_conservative, "at_upper_bound": limits.at_upper_bound}
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})


@dataclass
class LimitSummary:
    """What has been written, for the user to read. Making one refuses a calibration that cannot serve."""

    calibration: Neyman
    level: float
    cls: bool
    rows: int = 0
    first: dict[str, Any] = field(default_factory=dict)
    flagged: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        nothing = np.empty((0, *self.calibration.settings.data_shape))
        self._limits = self.calibration.limits(nothing, self.level, cls=self.cls)
        self._found = self.calibration.significance(nothing)

    @contextmanager
    def writing(self, source: Place, out: Place) -> Iterator[Callable[[pa.Table], None]]:
        refuse_overwriting(source, out)
        with table_writer(out) as write:
            yield lambda table: write(self._counted(table))
            if not self.rows:
                raise InputError(f"{source}: has no rows")

    def lines(self, out: Place) -> list[str]:
        limits, (parameter,) = self._limits, self.calibration.space.parameters
        kind, unit = f"{100 * self.level:g}%{' CLs' * self.cls}", f" {parameter.unit}".rstrip()
        background = f"{parameter.name} = {limits.bounds[0]:.4g}"
        given = self.rows - self.flagged["reason"]
        lines = [f"Wrote {given:,} upper {'limit' if given == 1 else 'limits'} at {kind} to {out}."]
        lines += [f"  {count:,} {FLAGS[name]}" for name, count in self.flagged.items() if count]
        if self.rows == given == 1:
            limit = f"{parameter.name} ≤ {self.first['limit']:.4g}{unit}"
            sigma = f"{'at least ' * self.first['sigma_is_floor']}{self.first['sigma']:.2f}σ"
            lines += [f"Observed: {limit}, with an excess of {sigma} over {background}."]
        bands = ", ".join(f"{band:.4g}" for band in limits.expected)
        lines += [f"Expected at {background}, from −2σ to +2σ: {bands}{unit}."]
        if count := limits.expected_is_conservative.sum():
            lines += [f"  {count} of those conservative: more calibration rows near there would lower them"]
        if count := np.sum(limits.expected >= limits.bounds[1]):
            lines += [f"  {count} of those at the upper bound: calibrate over a wider range"]
        return [*lines, self._found.explanation]

    def _counted(self, table: pa.Table) -> pa.Table:
        self.first = self.first or table.select(["limit", "sigma", "sigma_is_floor"])[:1].to_pylist()[0]
        self.rows += len(table)
        self.flagged.update({name: int(table[name].to_numpy().sum()) for name in FLAGS if name != "reason"})
        self.flagged["reason"] += table["limit"].null_count
        return table


@dataclass(frozen=True)
class TablePredictions:
    """A table's predictions, with the calibration that reads them as `data`."""

    calibration: Neyman
    reader: Reader
    read: TableMoments
    data: np.ndarray
    remarks: list[str]

    @staticmethod
    def of(model: Place, source: Place, columns: Columns, insist: bool) -> TablePredictions:
        waldo = Waldo.load(model)
        if verdict := KeptVerdict.read(model):
            verdict.check(model, insist, "add --insist")
        names = column_names(waldo.space)
        reader = Reader(read_rows(source, columns, names), names, columns, read_layout(model))
        with naming(source):
            read = read_moments(reader)
            data = WaldoRoot.pack(*read.moments, len(names))
        return TablePredictions(
            waldo.neyman, reader, read, data, [str(each) for each in (read.remark, verdict) if each]
        )


def write_table_limits(
    model: Place, source: Place, out: Place, columns: Columns, level: float, cls: bool, insist: bool
) -> list[str]:
    """Write each row's other scalar columns, then its results. Returns what to tell the user."""
    check_level(level)
    rows = TablePredictions.of(model, source, columns, insist)
    with naming(model):
        summary = LimitSummary(rows.calibration, level, cls)
    with summary.writing(source, out) as write:
        found = rows.calibration.limits(rows.data, level, cls=cls), rows.calibration.significance(rows.data)
        write(beside(rows.reader.table, limit_table(*rows.read.moments, *found), without=rows.reader.taken))
    return summary.lines(out) + rows.remarks
