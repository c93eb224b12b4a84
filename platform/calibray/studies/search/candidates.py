"""The jobs that a search tries. All are checked before any runs."""

import json
from dataclasses import dataclass
from typing import Any

from calibray.errors import InputError
from calibray.runs.jobs import JobFile
from calibray.studies.job_settings import SearchableJob
from calibray.studies.search.settings import leaves

LEARNING_KEYS = ("models.", "training.", "calibration.method")
# Of the settings under `models`, these alone change what a model sees of a row.
ENCODING_KEYS = (".true_entry", ".learn_from_truth")


@dataclass(frozen=True)
class Candidate:
    """One trial's job, which has no `search`, and the searched `values` in it.

    The `name` starts with a word, so that no spreadsheet takes it for a number.
    """

    name: str
    values: dict[str, Any]
    job: SearchableJob

    @property
    def data_key(self) -> str:
        """Equal for candidates that can share their prepared data."""
        settings = leaves(self.job.model_dump(mode="json"))
        return json.dumps(
            [
                each
                for each in settings
                if not each[0].startswith(LEARNING_KEYS) or each[0].endswith(ENCODING_KEYS)
            ]
        )


def candidates_of(job: SearchableJob, source: str = "the job") -> list[Candidate]:
    assert job.search is not None
    content = job.model_dump(mode="json") | {"search": None}
    file = JobFile("", f"{source}: search.space", content)
    distinct: dict[str, tuple[dict[str, Any], SearchableJob]] = {}
    for values in job.search.choices(job.seed, dict(leaves(content))):
        trial = file.with_values(values).as_job(type(job))
        # The job's own spelling of a value, such as 0.001 for "1e-3", is the one to report.
        resolved = dict(leaves(trial.model_dump(mode="json")))
        values = {key: resolved.get(key, value) for key, value in values.items()}
        distinct.setdefault(trial.model_dump_json(), (values, trial))
    if len(distinct) < 2:
        raise InputError(f"{source}: search.space: makes only one trial; a search needs two or more")
    return [Candidate(f"trial-{number:03d}", *each) for number, each in enumerate(distinct.values(), 1)]
