"""Running a job: from its file to its metrics and report."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from calibray.runs.jobs import JobFile, read_yaml
from calibray.runs.progress import progress_bars
from calibray.runs.stages import running, versions
from calibray.storage.datasets import is_data_set
from calibray.storage.locations import Location, Place
from calibray.studies.findings import Findings
from calibray.studies.loading import job_of


@dataclass(frozen=True)
class Finished:
    """`metrics` are those of `metrics.json`."""

    folder: Location
    findings: Findings
    metrics: dict[str, Any]


def run_job(
    job: str,
    overrides: Sequence[str] = (),
    out: Place | None = None,
    address: str | None = None,
    redo: bool = False,
) -> Finished:
    """Run a job, or go on with it, as `calibray run` does.

    Args:
        job: a YAML file, or the name of a built-in job.
        overrides: settings of the form `KEY=VALUE`.
        out: the run folder; by default `runs/JOB`.
        address: a Ray cluster to use, in place of a private Ray on this machine.
        redo: let a change in your problem's code replace the results of a finished run.
    """
    return run_file(JobFile.read(str(job), overrides), out, address, redo)


def run_file(
    file: JobFile, out: Place | None, address: str | None, redo: bool, statements: str | None = None
) -> Finished:
    """`statements` is as for a `Run`."""
    settings, folder = job_of(file), run_folder(file, out)
    defaults = settings.implied()
    if (folder / "job.yaml").is_file():
        defaults |= settings.earlier_design(read_yaml(folder / "job.yaml"))
    if unstated := {key: value for key, value in defaults.items() if key not in file.stated}:
        settings = job_of(file.with_values(unstated))
    study = settings.start()

    from calibray.cluster.session import connect
    from calibray.cluster.visibility import check_shared

    with progress_bars() as bars, running(settings, folder, bars, settings.own_module, redo) as run:
        run.statements = statements
        with connect(folder / "ray.log", address, settings.own_module):
            # Text tables are read here, and reach the workers through the run folder.
            check_shared(run.folder, list(filter(is_data_set, map(Location.of, settings.data_paths))))
            findings = study.run(run)
        record = {"seed": settings.seed, "stage_seconds": run.seconds, "versions": versions()}
        (folder / "metrics.json").write_text(json.dumps(findings.metrics | record, indent=2) + "\n")
        findings.report.write(folder)
    return Finished(folder, findings, findings.metrics | record)


def run_folder(file: JobFile, out: Place | None) -> Location:
    return Location.of(f"runs/{file.name}" if out is None else out)
