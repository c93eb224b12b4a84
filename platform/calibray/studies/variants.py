"""The variants of a job that a search or a comparison tries. All are checked before any runs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from calibray.errors import InputError
from calibray.runs.jobs import JobFile
from calibray.studies.jobs import ComparisonJob, StudyJob

# Of a search that only time ends, this many trials are checked beforehand.
CHECKED_TRIALS = 100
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
    """A job that has no `search`, and the values that were `given` to some of its keys.

    `values` are those in the job's own spelling, such as 0.001 for "1e-3".
    """

    name: str
    given: dict[str, Any]
    values: dict[str, Any]
    job: StudyJob


def searched_variants(job: StudyJob, source: str = "the job") -> list[Variant]:
    """Each trial's, as far as the search does not learn."""
    search, distinct = job.search, dict[str, Variant]()
    assert search is not None
    count = search.most_trials if search.is_grid or search.samples else CHECKED_TRIALS
    for values in islice(search.choices(job.seed, job.settings), count):
        variant = searched_variant(job, _trial_name(len(distinct)), values, source)
        distinct.setdefault(variant.job.model_dump_json(), variant)
    if len(distinct) < 2:
        raise InputError(f"{source}: search.space: makes only one trial; a search needs two or more")
    return list(distinct.values())


def further_variants(
    job: StudyJob, earlier: Sequence[Variant], choices: Iterable[Mapping[str, Any]]
) -> Iterator[Variant]:
    """Those of the choices that are new. One whose values do not go together ends no running search."""
    given, jobs = {repr(each.given) for each in earlier}, {each.job.model_dump_json() for each in earlier}
    for values in (each for each in choices if repr(each) not in given):
        with suppress(InputError):
            variant = searched_variant(job, _trial_name(len(jobs)), values)
            if (text := variant.job.model_dump_json()) not in jobs:
                jobs.add(text)
                yield variant


def searched_variant(job: StudyJob, name: str, values: Mapping[str, Any], source: str = "the job") -> Variant:
    return _variant(job, name, values, f"{source}: search.space", "searched")


def compared_variants(job: ComparisonJob, source: str = "the job") -> list[Variant]:
    return [
        _variant(job, name, values, f"{source}: variants.{name}", "compared", "seed")
        for name, values in job.variant_values.items()
    ]


def source_key(job: StudyJob) -> str:
    """Equal for jobs that have the same rows in the same roles."""
    others = tuple(f"{key}." for key in (*job.learning_keys, "search", "variants"))
    return repr([each for each in job.settings.items() if not f"{each[0]}.".startswith(others)])


def _trial_name(earlier: int) -> str:
    """It starts with a word, so that no spreadsheet takes it for a number."""
    return f"trial-{earlier + 1:03d}"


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
    spelt = varied.settings
    return Variant(name, dict(values), {key: spelt.get(key, value) for key, value in values.items()}, varied)
