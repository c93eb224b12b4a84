"""The kinds of job, and which of them a job file is."""

from __future__ import annotations

from typing import TYPE_CHECKING

from calibray.runs.jobs import Job, JobFile
from calibray.studies.job_settings import MuonJob, OwnJob

if TYPE_CHECKING:
    from calibray.studies.study import Study


def study_of(file: JobFile) -> tuple[Job, Study]:
    """The job is checked before its study is imported, so that a slip in it is reported at once."""
    if "study" in file.content or "designs" in file.content:
        from calibray.studies.segmentation.settings import SegmentationJob

        segmentation_job = file.as_job(SegmentationJob)
        from calibray.studies.segmentation.study import SegmentationStudy

        return segmentation_job, SegmentationStudy(segmentation_job)
    if file.content.get("problem") == "muons":
        muon_job = file.as_job(MuonJob)
        from calibray.studies.muon_job import MuonStudy

        return muon_job, MuonStudy(muon_job)
    own_job = file.as_job(OwnJob)
    from calibray.studies.own_job import OwnStudy

    return own_job, OwnStudy(own_job)
