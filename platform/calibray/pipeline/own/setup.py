"""The rows of a job on a user's problem: from their simulator, or their tables."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import cast

from calibray.cluster.session import send_with_tasks
from calibray.errors import InputError
from calibray.pipeline.inputs import Inputs
from calibray.pipeline.own.jobs import OwnJob
from calibray.pipeline.own.models import with_settings
from calibray.pipeline.own.shards import OwnForwardModel
from calibray.pipeline.own.simulator import Simulator
from calibray.pipeline.own.task import OwnTask
from calibray.pipeline.rounds.design import Design
from calibray.pipeline.setups import CalibratingSetup, StoredTask
from calibray.pipeline.sources import Source
from calibray.pipeline.splits import Role
from calibray.runs.stages import Run
from calibray.storage.datasets import Dataset, is_data_set
from calibray.storage.locations import Location
from calibray.storage.tables import read_table, write_table

EXAMPLE_CHUNKS, EXAMPLE_ROWS = 8, 128


class OwnSetup(CalibratingSetup[OwnJob]):
    """`default` is the task under the problem's own settings."""

    def __init__(
        self, job: OwnJob, default: OwnTask, simulator: Simulator | None, stored_task: StoredTask
    ) -> None:
        send_with_tasks(sys.modules[str(job.own_module)])
        columns = [*(each.name for each in (*default.parameters, *default.nuisance)), *default.columns]
        calibration = _given("calibration", job.calibration.path, columns) if job.calibration.path else None
        design = None
        if simulator is not None and not job.data.path:
            forward = OwnForwardModel.of(job, simulator)
            design = Design.of(job, simulator.space, forward, job.simulation.rows, "simulation.rows")
        if job.data.path:
            source = _given("data", job.data.path, columns)
        elif job.reuse:
            assert calibration is not None
            source = calibration
        elif simulator is None or design is None:
            raise InputError(f"{job.problem} has no simulator, so the job needs data.path")
        else:
            rows = design.budget.source
            if calibration is None and not job.chooses_theta:
                sizes = job.split.sizes(rows, "simulation.rows")
                held_out = sizes[Role.CALIBRATION] + sizes[Role.TEST]
                rows, calibration = rows - held_out, forward.drawn(held_out, job.seed)
            source = OwnForwardModel.of(job, simulator, from_prior=True).drawn(rows, job.seed)
        self.default, self.simulator = default, simulator
        if job.toys.count and (job.data_paths or len(default.parameters) > 1):
            raise InputError(
                "toys: need one parameter of interest, and a job whose simulator makes all its rows"
            )
        super().__init__(job, source, calibration, stored_task, design)

    @property
    def task(self) -> OwnTask:
        models = {
            name: with_settings(self.default.models[name], settings)
            for name, settings in self.job.models.items()
            if settings is not None
        }
        return replace(self.default, models=models, training=self.job.training)

    @property
    def observed_columns(self) -> Sequence[str]:
        return self.default.columns

    @property
    def own_statistics(self) -> Collection[str]:
        return self.default.statistics

    @property
    def search_measure(self) -> str:
        """A prior may leave part of the bounds without validation rows to calibrate on."""
        return "rmse"

    def prepare(self, run: Run, suffix: str = "") -> Inputs:
        data = cast(Dataset, self.held_out_source.open(run))
        # Files are often sorted by θ, so the examples come from all along them.
        chunks = data.chunks(EXAMPLE_ROWS)
        spread = chunks[:: -(-len(chunks) // EXAMPLE_CHUNKS)]
        self.default = self.default.shaped_by([next(chunk.batches(EXAMPLE_ROWS)) for chunk in spread])
        return super().prepare(run, suffix)


def _given(name: str, paths: Sequence[str], columns: Sequence[str]) -> Source:
    """A user's tables. Text files are copied into the run as Parquet, for workers to share."""
    locations = [Location.of(path) for path in paths]
    if all(map(is_data_set, locations)):
        return Source.at(paths)
    tables = [read_table(location, columns) for location in locations]

    @cache
    def open_data(run: Run) -> Dataset:
        files = [
            run.folder / name / f"{index}-{location.name}.parquet" for index, location in enumerate(locations)
        ]
        # Written anew each time, so that the fingerprint notices a table that has changed.
        for table, file in zip(tables, files, strict=True):
            write_table(table, file)
        return Dataset.open(*files)

    return Source(", ".join(paths), sum(map(len, tables)), open_data)
