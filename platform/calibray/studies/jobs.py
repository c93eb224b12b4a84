"""What a job may say about its study, whatever its problem."""

import math
import re
from collections.abc import Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, create_model, model_validator

from calibray.pipeline.jobs import CalibratingJob, ProblemJob
from calibray.runs.jobs import leaves
from calibray.studies.search.settings import Search

if TYPE_CHECKING:
    from calibray.studies.findings import Study

MOST_VARIANTS = 200
FOLDER_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,59}"


class StudyJob(ProblemJob):
    """`study_class` runs it, and is imported only then, so that a slip in a job is reported at once."""

    study_class: ClassVar[str] = "calibray.studies.single.study:SingleStudy"

    search: Search | None = None

    @model_validator(mode="after")
    def _later_keys_need_a_single_study(self) -> Self:
        if self.search or isinstance(self, ComparisonJob):
            for key in self.model_dump(include=set(self.later_keys), exclude_defaults=True):
                raise ValueError(f"{key}: is not for a search or a comparison; give it to a job of the best")
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """By dotted key."""
        return dict(leaves(self.model_dump(mode="json")))

    def start(self) -> "Study":
        """Its study, or a search over it. This checks all that can be checked without a cluster."""
        return resolve_name("calibray.studies.search.study:SearchStudy" if self.search else self.study_class)(
            self
        )

    def continues(self, earlier: dict[str, Any]) -> bool:
        """A search may be extended, or go on with fewer trials at a time, as when memory has run out.

        A single study may go on with another level or `later_keys`, which its training does not depend on.
        """
        if isinstance(self, CalibratingJob) and not self.search and not isinstance(self, ComparisonJob):
            earlier = earlier | self.model_dump(include={"level", *self.later_keys})
        if self.search and (search := earlier.get("search")) and self.search.extends(Search(**search)):
            earlier = earlier | {"search": self.search}
        return super().continues(earlier)


class ComparisonJob(StudyJob):
    """A job whose variants are each trained with several seeds, and tested on the same rows.

    Attributes:
        measure: what ranks them on the test rows; by default the problem's first.
        training_seeds: how many times each is trained.
        resamples: of the paired bootstrap, each of which calibrates every model again.
    """

    study_class = "calibray.studies.compare.study:CompareStudy"
    adapts = False

    measure: str | None = None
    training_seeds: int = Field(default=2, ge=2, le=100)
    resamples: int = Field(default=20, ge=10, le=10_000)

    @property
    def variant_values(self) -> Mapping[str, Mapping[str, Any]]:
        """By each variant's name, the values that it gives to dotted keys."""
        raise NotImplementedError

    @property
    def ranges(self) -> list[tuple[float, float]]:
        """Of the first parameter, in each of which the measure is taken. The whole range comes first."""
        return [(-math.inf, math.inf)]


def _named_settings(variants: Any) -> Any:
    """Keys may be dotted or nested, as `--set` makes them. A variant that is null is left out."""
    if not isinstance(variants, Mapping):
        return variants
    for name in variants:
        if not re.fullmatch(FOLDER_NAME, str(name)):
            raise ValueError(
                f"{name!r} cannot name a folder; use up to 60 letters, digits, hyphens and underscores"
            )
    return {
        str(name): dict(leaves(values)) if isinstance(values, Mapping) else values
        for name, values in variants.items()
        if values is not None
    }


class VariantsJob(ComparisonJob):
    """`study: compare`. Without `variants`, the job's own models are compared."""

    study: Literal["compare"]
    variants: Annotated[dict[str, dict[str, JsonValue]], BeforeValidator(_named_settings)] = Field(
        default={}, max_length=MOST_VARIANTS
    )

    @property
    def variant_values(self) -> Mapping[str, Mapping[str, Any]]:
        return self.variants or {"": {}}

    def continues(self, earlier: dict[str, Any]) -> bool:
        """No variant or seed depends on another, so more may be added."""
        return super().continues(earlier | self.model_dump(include={"variants", "training_seeds"}))


@cache
def with_study(problem_job: type[ProblemJob], compares: bool) -> type[StudyJob]:
    """A problem's job with the keys of a study, unless it has them."""
    study = VariantsJob if compares and not issubclass(problem_job, ComparisonJob) else StudyJob
    if issubclass(problem_job, study):
        return problem_job
    bases: Any = study, problem_job
    return create_model(problem_job.__name__, __base__=bases)
