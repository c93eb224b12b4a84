"""A job on a user's own problem: Algorithm 1 on their simulator or their table."""

import sys
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from calibray.cluster.pool import ActorPool
from calibray.cluster.resources import provide
from calibray.cluster.session import send_with_tasks
from calibray.errors import InputError
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.datasets import Dataset, is_data_set
from calibray.storage.locations import Location
from calibray.storage.tables import read_table, write_table
from calibray.studies.algorithm import run_algorithm
from calibray.studies.job_report import job_report
from calibray.studies.job_settings import OwnJob
from calibray.studies.own_problem import Module, OwnProblem, OwnSettings, Problem, import_problem
from calibray.studies.sets_report import sets_section
from calibray.studies.sources import Source, Sources
from calibray.studies.splits import Role
from calibray.studies.study import Findings


class OwnStudy:
    def __init__(self, job: OwnJob) -> None:
        self.job, self.problem = job, import_problem(job.problem)
        send_with_tasks(sys.modules[job.problem.partition(":")[0]])
        self.names = job.models or list(self.problem.models)
        for name in set(self.names) - set(self.problem.models):
            raise InputError(
                f"models: {job.problem} has no model {name}; it has {', '.join(self.problem.models)}"
            )
        calibration = _given("calibration", job.calibration.path) if job.calibration.path else None
        if job.data.path:
            usual = _given("data", job.data.path)
        elif self.problem.simulate is None and not job.reuse:
            raise InputError(f"{job.problem} has no simulator, so the job needs data.path")
        else:
            sizes = job.split.sizes(job.simulation.rows, "simulation.rows", calibrates=calibration is None)
            trained = sizes[Role.TRAIN] + sizes[Role.VALIDATION]
            usual = self._simulated("data", trained, from_prior=True)
            calibration = calibration or self._simulated(
                "calibration", job.simulation.rows - trained, from_prior=False
            )
        self.sources = Sources(job, usual, calibration)

    def problem_in(self, run: Run) -> OwnProblem:
        """The user's problem, with the shape of its observations fixed by this run's data."""
        networks = [name for name in self.names if isinstance(self.problem.models[name], Module)]
        if not self.job.reuse and not all(run.is_done(f"train-{name}") for name in networks):
            # The shape needs a simulation, which is wasted on a cluster that can never train.
            provide(self.job.training)
        first = next((self.sources.calibration or self.sources.usual).open(run).batches(1))
        settings = OwnSettings(shape=self.problem.observations(first).shape[1:], training=self.job.training)
        return OwnProblem(self.problem, settings, self.names)

    def run(self, run: Run) -> Findings:
        outcome = run_algorithm(run, self.problem_in(run), self.sources)
        report = job_report(f"Confidence sets for {self.job.problem}", outcome, [sets_section(outcome)])
        return Findings(outcome.metrics(), outcome.table(), report)

    def _simulated(self, name: str, rows: int, from_prior: bool) -> Source:
        # Two rows now show a fault in the user's functions before a cluster starts.
        self.problem.simulated(2, from_prior, np.random.default_rng(0))

        @cache
        def open_data(run: Run) -> Dataset:
            def work(folder: Location, advance: Advance) -> Done:
                write = partial(_write_shard, self.problem, self.job, rows, from_prior, folder)
                with ActorPool() as pool:
                    pool.map(write, range(0, rows, self.job.simulation.shard_rows), advance)
                return Done()

            run.stage(f"simulate-{name}", Done, work)
            return Dataset.open(run.stage_folder(f"simulate-{name}") / "rows")

        return Source("simulation.rows", rows, open_data)


def _write_shard(
    problem: Problem, job: OwnJob, rows: int, from_prior: bool, folder: Location, start: int
) -> None:
    file = folder / f"rows/part-{start:010d}.parquet"
    if not file.is_file():
        rng = np.random.default_rng([job.seed, from_prior, start])
        # A simulator that draws from NumPy's global stream must not repeat itself in every worker.
        np.random.seed(rng.integers(2**32))  # noqa: NPY002
        table = problem.simulated(min(job.simulation.shard_rows, rows - start), from_prior, rng)
        write_table(table.replace_schema_metadata({"simulator": job.problem}), file)


def _given(name: str, paths: Sequence[str]) -> Source:
    """A user's tables. Text files are copied into the run as Parquet, for workers to share."""
    locations = [Location.of(path) for path in paths]
    if all(map(is_data_set, locations)):
        return Source.at(paths)
    tables = [read_table(location) for location in locations]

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
