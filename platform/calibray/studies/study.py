"""Running a job: from its file to its metrics and report."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from calibray.reports.page import Report, Table
from calibray.runs.jobs import Job, JobFile
from calibray.runs.progress import progress_bars
from calibray.runs.stages import Run, running, versions
from calibray.storage.datasets import is_data_set
from calibray.storage.locations import Location, Place
from calibray.studies.kinds import study_of


@dataclass(frozen=True)
class Findings:
    """What a job found: for `metrics.json`, for the terminal and for `report.html`."""

    metrics: dict[str, Any]
    table: Table
    report: Report


class Study(Protocol):
    """One kind of job. Making one checks all that can be checked without a cluster."""

    def run(self, run: Run) -> Findings: ...


@dataclass(frozen=True)
class Finished:
    folder: Location
    findings: Findings


def run_job(
    job: str, overrides: Sequence[str] = (), out: Place | None = None, address: str | None = None
) -> Finished:
    """Run a job, or go on with it, as `calibray run` does.

    Args:
        job: a YAML file, or the name of a built-in job.
        overrides: settings of the form `KEY=VALUE`.
        out: the run folder; by default `runs/JOB`.
        address: a Ray cluster to use, in place of a private Ray on this machine.
    """
    file = JobFile.read(str(job), overrides)
    settings, study = study_of(file)
    folder = run_folder(file, out)

    from calibray.cluster.session import connect
    from calibray.cluster.visibility import check_shared

    with progress_bars() as bars, running(settings, folder, bars) as run:
        with connect(folder / "ray.log", address, own_module(settings)):
            # Text tables are read here, and reach the workers through the run folder.
            check_shared(run.folder, list(filter(is_data_set, given_data(settings))))
            findings = study.run(run)
        record = {"seed": settings.seed, "stage_seconds": run.seconds, "versions": versions()}
        (folder / "metrics.json").write_text(json.dumps(findings.metrics | record, indent=2) + "\n")
        findings.report.write(folder)
    return Finished(folder, findings)


def run_folder(file: JobFile, out: Place | None) -> Location:
    return Location.of(f"runs/{file.name}" if out is None else out)


def given_data(job: Job) -> list[Location]:
    """What the job names as `data.path` and `calibration.path`."""
    blocks = (getattr(job, name) for name in ("data", "calibration") if hasattr(job, name))
    return [Location.of(path) for block in blocks for path in block.path]


def own_module(job: Job) -> str | None:
    """The module that holds the job's problem, if that is a user's own."""
    module, is_own, _ = job.problem.partition(":")
    return module if is_own else None
