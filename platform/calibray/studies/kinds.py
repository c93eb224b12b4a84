"""The kinds of job, and which of them a job file is."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from calibray.runs.jobs import Job, JobFile
from calibray.studies.job_settings import SearchableJob
from calibray.studies.search.candidates import candidates_of

if TYPE_CHECKING:
    from calibray.studies.study import Study


class Kind(NamedTuple):
    """The classes of a kind of job, as `module:name` below this package. Each loads only when needed."""

    job: str
    study: str


MUONS = Kind("job_settings:MuonJob", "muon_job:MuonStudy")
SEGMENTATION = Kind("segmentation.settings:SegmentationJob", "segmentation.study:SegmentationStudy")
CICY = Kind("hodge.settings:HodgeJob", "hodge.study:HodgeStudy")
OWN = Kind("job_settings:OwnJob", "own_job:OwnStudy")
SEARCH = "search.study:SearchStudy"


def job_of(file: JobFile) -> SearchableJob:
    """The checked settings, with those of every trial of a search. This touches no data."""
    job = file.as_job(_load(_kind_of(file.content).job))
    if job.search is not None:
        candidates_of(job, file.source)
    return job


def study_of(file: JobFile) -> tuple[Job, Study]:
    """The job is checked before its study is imported, so that a slip in it is reported at once."""
    job = job_of(file)
    return job, study_for(job)


def study_for(job: SearchableJob) -> Any:
    """The study of this job's kind, or a search over it."""
    return _load(SEARCH if job.search else _kind_of(dict(job)).study)(job)


def _kind_of(content: Mapping[str, Any]) -> Kind:
    if "study" in content or "designs" in content:
        return SEGMENTATION
    return {"muons": MUONS, "cicy": CICY}.get(str(content.get("problem")).lower(), OWN)


def _load(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), name)
