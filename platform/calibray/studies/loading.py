"""From a job file to its checked settings."""

from calibray.errors import InputError
from calibray.pipeline.problems import find_problem
from calibray.runs.jobs import JobFile
from calibray.studies.jobs import ComparisonJob, StudyJob, with_study
from calibray.studies.variants import compared_variants, searched_variants


def job_of(file: JobFile) -> StudyJob:
    """The checked settings, with those of all its variants. This touches no data."""
    if "problem" not in file.content:
        raise InputError(
            f"{file.source}: has no key `problem`; its keys are {', '.join(map(str, file.content))}"
        )
    problem_job = find_problem(str(file.content["problem"])).job_class(file.content)
    job = file.as_job(with_study(problem_job, "study" in file.content or "variants" in file.content))
    if job.search is not None:
        searched_variants(job, file.source)
    if isinstance(job, ComparisonJob):
        compared_variants(job, file.source)
    return job
