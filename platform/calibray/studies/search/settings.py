"""What a job's `search` block may say, and the settings that it makes its trials try."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, JsonValue, ValidationError, model_validator

from calibray.errors import first_fault
from calibray.runs.jobs import leaves
from calibray.training.settings import Settings

MOST_TRIALS = 2000
# Trials that are drawn at random before a sampler learns, or a time budget is looked at.
FIRST_BATCH = 8


class Range(Settings):
    """Numbers from `low` to `high`, drawn uniformly, or with `log` uniformly in their logarithm."""

    low: float = Field(ge=-1e15)
    high: float = Field(le=1e15)
    log: bool = False

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError(f"low must be below high{', and above 0' * self.log}")
        return self

    def is_whole(self, current: Any) -> bool:
        """Whole ends give whole numbers, unless the job's `current` value is a real one."""
        return self.low.is_integer() and self.high.is_integer() and not isinstance(current, float)

    def rounded(self, value: float) -> float:
        """A whole number as it is, and any other to four significant digits."""
        return value if isinstance(value, int) else min(max(float(f"{value:.4g}"), self.low), self.high)

    def draw(self, rng: np.random.Generator, whole: bool) -> float:
        low, high = (math.ceil(self.low), math.floor(self.high) + 1) if whole else (self.low, self.high)
        value = low * (high / low) ** rng.random() if self.log else rng.uniform(low, high)
        return self.rounded(math.floor(value) if whole else value)


def _dotted(space: Any) -> Any:
    """Keys may be dotted or nested, as `--set` makes them. A key's last value counts; null removes it."""
    if not isinstance(space, Mapping):
        return space
    axes: dict[str, Any] = {}
    for key, value in leaves(space):
        parent, _, part = key.rpartition(".")
        if part in Range.model_fields:
            axes[parent] = (axes[parent] if isinstance(axes.get(parent), dict) else {}) | {part: value}
        elif value is None:
            axes.pop(key, None)
        else:
            axes[key] = value
    return {key: _axis(key, value) for key, value in axes.items()}


def _axis(key: str, value: Any) -> Any:
    if isinstance(value, Range | dict):
        try:
            return Range.model_validate(value)
        except ValidationError as error:
            raise ValueError(f"{key}: {first_fault(error)}") from None
    if not isinstance(value, list) or not value:
        raise ValueError(
            f"{key}: give a list of values, or a range such as {{low: 0.001, high: 0.1, log: true}}"
        )
    return value


class EarlyStopping(Settings):
    """Successive halving: trials pause at rungs, and only the best go on.

    Attributes:
        first_epoch: trials are compared after this epoch, and again each time they have trained `reduction`
            times as long.
        reduction: a trial goes on if it is among the best 1 / `reduction` of those that have come as far.
    """

    first_epoch: int = Field(default=1, ge=1)
    reduction: int = Field(default=3, ge=2, le=100)

    def rungs(self, epochs: int) -> list[int]:
        """The epochs after which trials are compared. Past half way, stopping one would save little.

        >>> EarlyStopping().rungs(10), EarlyStopping(first_epoch=2, reduction=4).rungs(64)
        ([1, 3], [2, 8, 32])
        """
        every = (self.first_epoch * self.reduction**power for power in itertools.count())
        return list(itertools.takewhile(lambda epoch: 2 * epoch <= epochs, every))


class Search(Settings):
    """Turns a job into a campaign.

    Attributes:
        space: by the dotted key of a setting, the values to try.
        samples: the number of trials. Without it, every combination of lists is tried.
        sampler: `random`, or `tpe`, which learns from earlier trials.
        minutes: the trials end after about this time.
        batch: of trials, after each of which the sampler learns and the time is looked at.
        finalists: the best trials, which are ranked again over `seeds` trainings each.
        model: the one whose trials are ranked, where neither the job nor the space singles one out.
        measure: on the validation rows. Each problem has its own, and a default.
        early_stopping: null trains every trial to its end.
        concurrency: the most trials at a time. By default as many run as the cluster has room for.
    """

    space: Annotated[dict[str, Range | list[JsonValue]], BeforeValidator(_dotted)] = Field(min_length=1)
    samples: int | None = Field(default=None, ge=1, le=MOST_TRIALS)
    sampler: Literal["random", "tpe"] = "random"
    minutes: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    batch: int | None = Field(default=None, ge=4, le=MOST_TRIALS)
    finalists: int | None = Field(default=None, ge=1, le=100)
    seeds: int = Field(default=3, ge=2, le=100)
    model: str | None = None
    measure: str | None = None
    early_stopping: EarlyStopping | None = EarlyStopping()
    concurrency: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _is_finite(self) -> Self:
        if self.is_grid and self.most_trials > MOST_TRIALS:
            raise ValueError(
                f"the grid has {self.most_trials:,} points, and the limit is {MOST_TRIALS:,}; set samples"
            )
        if not (self.is_grid or self.samples or self.minutes):
            ranges = [key for key in self.space if key not in self.lists]
            cause = f"{ranges[0]} is a range" if ranges else "the sampler has no end"
            raise ValueError(f"{cause}, so say how many samples to draw, or for how many minutes")
        return self

    @property
    def is_grid(self) -> bool:
        return self.samples is None and self.sampler == "random" and len(self.lists) == len(self.space)

    @property
    def most_trials(self) -> int:
        return math.prod(map(len, self.lists.values())) if self.is_grid else self.samples or MOST_TRIALS

    def finalists_of(self, trials: int) -> int:
        """By default an eighth, but two to five.

        >>> [Search(space={"seed": [1, 2]}).finalists_of(trials) for trials in (12, 24, 500)]
        [2, 3, 5]
        """
        return self.finalists or min(max(trials // 8, 2), 5)

    def extends(self, earlier: Self) -> bool:
        """Whether this is the `earlier` search with at least its trials, at any pace and for any time."""
        free = self.model_dump(include={"samples", "minutes", "batch", "concurrency"})
        is_no_smaller = self.is_grid == earlier.is_grid and self.most_trials >= (earlier.samples or 0)
        return is_no_smaller and earlier.model_copy(update=free) == self

    @property
    def lists(self) -> dict[str, list[JsonValue]]:
        return {key: axis for key, axis in self.space.items() if isinstance(axis, list)}

    def choices(self, seed: int, current: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """The grid's points, or different random ones. More `samples` go on where fewer ended."""
        if self.is_grid:
            for each in itertools.product(*self.lists.values()):
                yield dict(zip(self.space, each, strict=True))
            return
        rng, seen = np.random.default_rng([seed, 1]), set()

        def draw(key: str, axis: Range | list[JsonValue]) -> Any:
            if isinstance(axis, list):
                return axis[rng.integers(len(axis))]
            return axis.draw(rng, axis.is_whole(current.get(key)))

        # A small space repeats itself, and may hold fewer points than were asked for.
        for _ in range(20 * self.most_trials):
            if repr(choice := {key: draw(key, axis) for key, axis in self.space.items()}) not in seen:
                seen.add(repr(choice))
                yield choice
