"""Where a job's rows come from, and the checks that they can serve, made before anything is trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from calibray.errors import InputError
from calibray.inference.critical_values.protocol import check_rows_serve
from calibray.inference.gaps import check_covered
from calibray.inference.space import Space
from calibray.runs.stages import Run
from calibray.storage.commits import read_manifest, read_record
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.inputs import Inputs, Origin, prepare
from calibray.studies.job_settings import CalibratingJob
from calibray.studies.splits import Role
from calibray.training.problems import Problem

TRAINING_STAGE, CALIBRATION_STAGE = "inputs", "calibration-inputs"


@dataclass(frozen=True)
class Source:
    """Rows that may not exist yet: `open` simulates them if need be."""

    label: str
    rows: int
    open: Callable[[Run], Dataset]

    @staticmethod
    def at(paths: Sequence[str]) -> "Source":
        data = Dataset.open(*paths)
        return Source(", ".join(paths), data.rows, lambda run: data)


@dataclass(frozen=True)
class Sources:
    """`usual` supplies T, and also T′ and T″ unless `calibration` does."""

    job: CalibratingJob
    usual: Source
    calibration: Source | None

    def __post_init__(self) -> None:
        for _, sizes in self._plan().values():
            if Role.CALIBRATION in sizes:
                check_rows_serve(self.job.level, sizes[Role.CALIBRATION])

    def prepare(self, run: Run, problem: Problem, suffix: str = "") -> Inputs:
        """Run the input stages. T′ comes first, so that its faults show before a long simulation of T."""
        inputs = (
            _reused(Location.of(self.job.reuse[0]), TRAINING_STAGE + suffix)
            if self.job.reuse
            else Inputs({}, {})
        )
        for stage, (source, sizes) in self._plan().items():
            inputs |= prepare(run, stage + suffix, problem, source.open(run), sizes, self.job.seed)
            if Role.CALIBRATION in sizes:
                try:
                    theta = inputs.theta(Role.CALIBRATION)
                    check_covered(theta, Space.of(problem.parameters, theta))
                except InputError as error:
                    raise InputError(f"{source.label}: in the calibration rows, {error}") from None
        inputs.check_disjoint()
        return inputs

    def _plan(self) -> Mapping[str, tuple[Source, Mapping[Role, int]]]:
        split, usual, plan = self.job.split, self.usual, {}
        if (other := self.calibration) is not None:
            plan[CALIBRATION_STAGE] = other, split.sizes(other.rows, other.label, trains=False)
        if not self.job.reuse:
            plan[TRAINING_STAGE] = usual, split.sizes(usual.rows, usual.label, calibrates=other is None)
        return plan


def _reused(earlier: Location, name: str) -> Inputs:
    """The T of an earlier run, against which new calibration data is checked for overlap."""
    stage = earlier / "stages" / name
    read_manifest(stage, "stage")
    origin = read_record(Origin, stage / "record.json")
    roles = Role.TRAIN, Role.VALIDATION
    origin.rows = {str(role): origin.rows[str(role)] for role in roles}
    return Inputs({role: Dataset.open(stage / str(role)) for role in roles}, {name: origin})
