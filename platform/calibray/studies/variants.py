"""The variants of a job that a search or a comparison tries. All are checked before any runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calibray.errors import InputError
from calibray.runs.jobs import JobFile, leaves
from calibray.studies.jobs import ComparisonJob, StudyJob

# These say what the task is, and how it is judged.
FIXED_KEYS = (
    "problem",
    "study",
    "search",
    "reuse",
    "level",
    "variants",
    "measure",
    "training_seeds",
    "resamples",
    "data.weight",
    "data.group",
    "calibration.weight",
    "calibration.group",
)


@dataclass(frozen=True)
class Variant:
    """A job that has no `search`, and the `values` that were given to some of its keys."""

    name: str
    values: dict[str, Any]
    job: StudyJob


def searched_variants(job: StudyJob, source: str = "the job") -> list[Variant]:
    """Each trial's. A name starts with a word, so that no spreadsheet takes it for a number."""
    assert job.search is not None
    distinct: dict[str, Variant] = {}
    for values in job.search.choices(job.seed, dict(leaves(job.model_dump(mode="json")))):
        variant = _variant(
            job, f"trial-{len(distinct) + 1:03d}", values, f"{source}: search.space", "searched"
        )
        distinct.setdefault(variant.job.model_dump_json(), variant)
    if len(distinct) < 2:
        raise InputError(f"{source}: search.space: makes only one trial; a search needs two or more")
    return list(distinct.values())


def compared_variants(job: ComparisonJob, source: str = "the job") -> list[Variant]:
    return [
        _variant(job, name, values, f"{source}: variants.{name}", "compared", "seed")
        for name, values in job.variant_values.items()
    ]


def source_key(job: StudyJob) -> str:
    """Equal for jobs that have the same rows in the same roles."""
    others = tuple(f"{key}." for key in (*job.learning_keys, "search", "variants"))
    return repr(
        [each for each in leaves(job.model_dump(mode="json")) if not f"{each[0]}.".startswith(others)]
    )


def _variant(
    job: StudyJob, name: str, values: Mapping[str, Any], source: str, use: str, *fixed: str
) -> Variant:
    for key in values:
        if {key, key.partition(".")[0]} & {*FIXED_KEYS, *job.task_keys, *job.later_keys, *fixed}:
            raise InputError(
                f"{source}: {key} cannot be {use}: results that differ in it would not be comparable"
            )
    file = JobFile("", source, job.model_dump(mode="json") | {"search": None})
    varied = file.with_values(values).as_job(type(job))
    # The job's own spelling of a value, such as 0.001 for "1e-3", is the one to report.
    resolved = dict(leaves(varied.model_dump(mode="json")))
    return Variant(name, {key: resolved.get(key, value) for key, value in values.items()}, varied)
