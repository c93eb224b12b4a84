"""What its job's diagnosis found of a model. The model keeps it, and whatever uses the model repeats it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ValidationError

from calibray.errors import InputError, first_fault
from calibray.inference import waldo
from calibray.storage.commits import MANIFEST, annotate, read_manifest
from calibray.storage.locations import Location, Place

if TYPE_CHECKING:
    from calibray.inference.diagnostics.diagnosis import Diagnosis
    from calibray.inference.neyman import Neyman
    from calibray.inference.statistics.protocol import Statistic


class KeptVerdict(BaseModel):
    """The fields are those of a `Diagnosis`."""

    verdict: Literal["pass", "fail", "inconclusive"]
    level: float
    explanation: str
    is_unsafe: bool

    @staticmethod
    def keep(diagnosis: Diagnosis, model: Place) -> None:
        annotate(model, "model", diagnosis.model_dump(mode="json", include=set(KeptVerdict.model_fields)))

    @staticmethod
    def read(model: Place) -> KeptVerdict | None:
        findings = read_manifest(model, "model").findings
        try:
            return None if findings is None else KeptVerdict.model_validate(findings)
        except ValidationError as error:
            raise InputError(f"{Location.of(model) / MANIFEST}: is damaged: {first_fault(error)}") from None

    def __str__(self) -> str:
        return f"The model's verdict at {100 * self.level:g}% is {self.verdict}. {self.explanation}"

    def check(self, model: Place, insist: bool, how_to_insist: str) -> None:
        if self.is_unsafe and not insist:
            raise InputError(
                f"{model}: its sets broke the safety bound in its diagnosis. {self.explanation} "
                f"Calibrate it again, on more rows or by the default method; or {how_to_insist}"
            )


def load(path: Place, statistic: Statistic | None = None, *, insist: bool = False) -> waldo.Waldo | Neyman:
    """The calibration in a model folder. A statistic of your own is not stored, so pass it again.

    One whose diagnosis broke the safety bound is refused, unless you `insist`.
    """
    calibration = waldo.load(path, statistic)
    if verdict := KeptVerdict.read(path):
        verdict.check(path, insist, "pass insist=True")
    return calibration
