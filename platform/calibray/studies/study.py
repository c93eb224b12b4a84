"""Running a job: from its file to its metrics and report."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from calibray.runs.jobs import JobFile
from calibray.runs.progress import progress_bars
from calibray.runs.report import Report, Table
from calibray.runs.stages import Run, running, versions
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
    folder = Location.of(f"runs/{file.name}" if out is None else out)

    from calibray.cluster.session import connect

    with progress_bars() as bars, running(settings, folder, bars) as run:
        with connect(folder / "ray.log", address):
            findings = study.run(run)
        record = {"seed": settings.seed, "stage_seconds": run.seconds, "versions": versions()}
        (folder / "metrics.json").write_text(json.dumps(findings.metrics | record, indent=2) + "\n")
        findings.report.write(folder)
    return Finished(folder, findings)
