"""What a job's `search` block may say, and the settings that it makes its trials try."""

import itertools
import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, JsonValue, ValidationError, model_validator

from calibray.errors import first_fault
from calibray.runs.jobs import leaves
from calibray.training.settings import Settings

MOST_TRIALS = 2000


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

    def draw(self, rng: np.random.Generator, whole: bool) -> float:
        """A whole number, or one of four significant digits."""
        low, high = (math.ceil(self.low), math.floor(self.high) + 1) if whole else (self.low, self.high)
        value = low * (high / low) ** rng.random() if self.log else rng.uniform(low, high)
        return math.floor(value) if whole else min(max(float(f"{value:.4g}"), low), high)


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
        samples: draw this many trials at random. Without it, every combination is tried.
        model: the one whose trials are ranked, where neither the job nor the space singles one out.
        measure: on the validation rows. Each problem has its own, and a default.
        early_stopping: null trains every trial to its end.
        concurrency: the most trials at a time. By default as many run as the cluster has room for.
    """

    space: Annotated[dict[str, Range | list[JsonValue]], BeforeValidator(_dotted)] = Field(min_length=1)
    samples: int | None = Field(default=None, ge=1, le=MOST_TRIALS)
    model: str | None = None
    measure: str | None = None
    early_stopping: EarlyStopping | None = EarlyStopping()
    concurrency: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _is_finite(self) -> Self:
        if self.samples is None:
            for key in (key for key, axis in self.space.items() if isinstance(axis, Range)):
                raise ValueError(f"{key} is a range, so say how many samples to draw")
            if (size := math.prod(map(len, self.lists.values()))) > MOST_TRIALS:
                raise ValueError(
                    f"the grid has {size:,} points, and the limit is {MOST_TRIALS:,}; set samples"
                )
        return self

    @property
    def lists(self) -> dict[str, list[JsonValue]]:
        return {key: axis for key, axis in self.space.items() if isinstance(axis, list)}

    def choices(self, seed: int, current: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Each trial's values. Whole ends give whole numbers unless the `current` setting is a float."""
        if self.samples is None:
            return [
                dict(zip(self.space, each, strict=True)) for each in itertools.product(*self.lists.values())
            ]
        rng = np.random.default_rng([seed, 1])

        def draw(key: str, axis: Range | list[JsonValue]) -> Any:
            if isinstance(axis, list):
                return axis[rng.integers(len(axis))]
            has_whole_ends = axis.low.is_integer() and axis.high.is_integer()
            return axis.draw(rng, whole=has_whole_ends and not isinstance(current.get(key), float))

        # A small space repeats itself, and may hold fewer points than were asked for.
        drawn = ({key: draw(key, axis) for key, axis in self.space.items()} for _ in range(20 * self.samples))
        return list({repr(choice): choice for choice in drawn}.values())[: self.samples]
