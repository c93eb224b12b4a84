"""What a job on any problem may say."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.stored import Method
from calibray.pipeline.splits import SplitSizes
from calibray.runs.jobs import Job, Paths, leaves, listed
from calibray.training.settings import Settings

# What the `calibration` of a job.yaml means if it lacks these keys.
_NO_ROUNDS = {"rounds": 0, "cheap_rows": 0}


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
    """`path` supplies T′ and T″, which leaves all of the usual source to T. Columns default to `data`'s.

    Attributes:
        rounds: in which the job chooses the θ of T′. With 0, T′ and T″ are spread as the source is.
        precision: an error of the coverage, as a fraction, at which the rounds stop early.
        extra_rows: for each, T′ gets so many more. A finished run goes on when one is added.
        sized_for: the level by which the rows are shared out. A run keeps it when its `level` changes.
        cheap_rows: of the job's own simulator, from which the calibration on `path` starts.
    """

    method: Method = "adaptive"
    rounds: int = Field(default=3, ge=0, le=100)
    precision: float | None = Field(default=None, gt=0, lt=0.5)
    extra_rows: Annotated[list[Annotated[int, Field(ge=2, le=100_000_000)]], BeforeValidator(listed)] = Field(
        default_factory=list
    )
    sized_for: float | None = Field(default=None, gt=0, lt=1)
    cheap_rows: int | None = Field(default=None, ge=0, le=100_000_000)


class ProblemJob(Job):
    """Each problem's job adds its own settings.

    Attributes:
        task_keys: those that state the task. Variants that differed in them could not be ranked.
        learning_keys: those that change what is learnt from the rows, and never the rows.
        adapts: whether later rows may depend on the models. They may not where variants share them.
        later_keys: those that only add to a single study's trained models, and so may change in its run.
    """

    task_keys: ClassVar[tuple[str, ...]] = ()
    learning_keys: ClassVar[tuple[str, ...]] = ("models", "training", "calibration.method")
    adapts: ClassVar[bool] = True
    later_keys: ClassVar[tuple[str, ...]] = ()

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
        statistics: under which models are also calibrated: likelihood ratios, or the problem's own.
    """

    later_keys: ClassVar[tuple[str, ...]] = ("statistics",)

    data: WeightedData = WeightedData()
    level: float = Field(default=DEFAULT_LEVEL, gt=0, lt=1)
    split: SplitSizes = SplitSizes()
    calibration: CalibrationSettings = CalibrationSettings()
    reuse: Paths = Field(default_factory=list, max_length=1)
    statistics: Annotated[list[str], BeforeValidator(listed)] = Field(default_factory=list)

    @property
    def data_paths(self) -> list[str]:
        return [*self.data.path, *self.calibration.path]

    @property
    def reused_run(self) -> str | None:
        return next(iter(self.reuse), None)

    @property
    def chooses_theta(self) -> bool:
        """Whether it simulates T′ and T″ at θ of its own choice."""
        return self.calibration.rounds > 0 and not self.data_paths

    @property
    def sizing_level(self) -> float:
        return self.calibration.sized_for or self.level

    def continues(self, earlier: dict[str, Any]) -> bool:
        """No round depends on a later one, so more may follow."""
        then = type(self).model_validate(earlier).calibration
        done, now = then.extra_rows, self.calibration.extra_rows
        added = _NO_ROUNDS | earlier.get("calibration", {}) | {"extra_rows": now}
        added["sized_for"] = then.sized_for or self.calibration.sized_for
        return now[: len(done)] == done and super().continues(earlier | {"calibration": added})

    def earlier_design(self, earlier: dict[str, Any]) -> dict[str, Any]:
        """Rows stay as they were shared out. A run that began before jobs had rounds goes on without."""
        settings, design = dict(leaves(earlier)), dict(leaves({"calibration": _NO_ROUNDS}))
        if any(settings.get(key, 0) != 0 for key in design):
            key, level = "calibration.sized_for", settings.get("level")
            return {key: settings.get(key) or (None if level == self.level else level)}
        sizes = "split.", "simulation.rows", "simulation.events"
        return {key: value for key, value in settings.items() if key.startswith(sizes)} | design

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
    def _rounds_need_a_choice(self) -> Self:
        own = self.calibration
        if (own.precision or own.extra_rows) and not (self.chooses_theta and self.adapts):
            raise ValueError(
                f"calibration.{'precision' if own.precision else 'extra_rows'}: needs a job that simulates "
                "T′ in rounds: no data.path, calibration.path or comparison, and rounds above 0"
            )
        if own.cheap_rows and (self.data.path or not own.path or own.method != "adaptive"):
            raise ValueError(
                "calibration.cheap_rows: needs calibration.path, the adaptive method, and no data.path"
            )
        return self

    @model_validator(mode="after")
    def _reuse_needs_data(self) -> Self:
        if self.reuse and not self.calibration.path:
            raise ValueError("reuse: needs calibration.path, the data to calibrate on")
        return self
