"""What a job on any problem may say."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.stored import Method
from calibray.pipeline.splits import SplitSizes
from calibray.runs.jobs import Job, Paths
from calibray.training.settings import Settings


class Data(Settings):
    """`path` takes the place of the built-in source."""

    path: Paths = Field(default_factory=list)


# `--set` leaves a plain word as text.
Column = Annotated[
    Annotated[str, Field(min_length=1)] | Literal[False] | None,
    BeforeValidator(lambda name: False if name in ("false", "False") else name),
]


class WeightingColumns(Settings):
    """The columns of a user's tables with each row's `weight`, and a `group` label that related rows share.

    False says that there is none. Until `weight` says either, a column that is named like one is refused.
    """

    weight: Column = None
    group: Column = None


class WeightedData(WeightingColumns, Data):
    """`path` takes the place of the built-in source."""


class CalibrationSettings(WeightedData):
    """`path` supplies T′ and T″, which leaves all of the usual source to T. Columns default to `data`'s."""

    method: Method = "adaptive"


class ProblemJob(Job):
    """Each problem's job adds its own settings.

    Attributes:
        task_keys: those that state the task. Variants that differed in them could not be ranked.
        learning_keys: those that change what is learnt from the rows, and never the rows.
    """

    task_keys: ClassVar[tuple[str, ...]] = ()
    learning_keys: ClassVar[tuple[str, ...]] = ("models", "training", "calibration.method")

    @property
    def data_paths(self) -> list[str]:
        """The user's own files that it reads."""
        return []

    @property
    def reused_run(self) -> str | None:
        return None

    @property
    def needs_installed_simulator(self) -> bool:
        """Whether it calls a program that a cluster may have, though the machine that submits it has not."""
        return False

    @property
    def own_module(self) -> str | None:
        """The module that holds the problem, if that is a user's own."""
        module, is_own, _ = self.problem.partition(":")
        return module if is_own else None


class CalibratingJob(ProblemJob):
    """A job that runs Algorithm 1 of the WALDO paper.

    Attributes:
        reuse: a finished run whose trained models are calibrated anew, on `calibration.path`.
    """

    data: WeightedData = WeightedData()
    level: float = Field(default=DEFAULT_LEVEL, gt=0, lt=1)
    split: SplitSizes = SplitSizes()
    calibration: CalibrationSettings = CalibrationSettings()
    reuse: Paths = Field(default_factory=list, max_length=1)

    @property
    def data_paths(self) -> list[str]:
        return [*self.data.path, *self.calibration.path]

    @property
    def reused_run(self) -> str | None:
        return next(iter(self.reuse), None)

    def weighting(self, key: str) -> WeightingColumns | None:
        """Of the tables under "data" or "calibration", if the job gives any."""
        own: WeightedData = getattr(self, key)
        named = self.data.model_dump() | own.model_dump(exclude_none=True)
        return WeightingColumns(weight=named["weight"], group=named["group"]) if own.path else None

    @model_validator(mode="after")
    def _columns_need_tables(self) -> Self:
        for key, own, paths in (
            ("data", self.data, self.data_paths),
            ("calibration", self.calibration, self.calibration.path),
        ):
            if (own.weight or own.group) and not paths:
                raise ValueError(f"{key}.{'weight' if own.weight else 'group'}: is a column of {key}.path")
        return self

    @model_validator(mode="after")
    def _reuse_needs_data(self) -> Self:
        if self.reuse and not self.calibration.path:
            raise ValueError("reuse: needs calibration.path, the data to calibrate on")
        return self
