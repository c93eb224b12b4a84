"""Running trials on Ray Tune, with asynchronous successive halving (ASHA).

Trials keep their own state, wherever they like. Tune's is scratch on the driver's disk, so no pickle of it
reaches a run folder, and a search resumes by telling a new scheduler the scores of the finished trials.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar
from unittest import mock

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from calibray.errors import CalibrayError

# A trial whose process dies starts again: it may only have lost its node.
RETRIES = 3
_ENVIRONMENT = {
    # Only Tune's older reporter can be silenced.
    "RAY_AIR_NEW_OUTPUT": "0",
    # A trial that has failed has no score.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    # Tune would turn Ctrl-C into a successful end.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
}
_DIED = f"its process died {RETRIES + 1} times, as one does that runs out of memory"


class Climber(Protocol):
    def climb(self, rung: int) -> float:
        """Train up to a rung, counted from 0, and return the score there. Higher is better."""


Trial = TypeVar("Trial", bound=Climber)


@dataclass(frozen=True)
class Halving:
    """At each of the `rungs` but the last, only the best 1 / `reduction` of the trials go on.

    Attributes:
        earlier: the scores, rung by rung, of trials that have already ended.
    """

    rungs: int
    reduction: int
    earlier: Sequence[Sequence[float]] = ()

    def result(self, rung: int, score: float) -> dict[str, float]:
        return {"budget": self.reduction**rung, "score": score}

    def scheduler(self) -> ASHAScheduler:
        scheduler = ASHAScheduler(
            "budget", "score", "max", self.reduction ** (self.rungs - 1), reduction_factor=self.reduction
        )
        for index, scores in enumerate(self.earlier):
            trial: Any = SimpleNamespace(trial_id=f"earlier-{index}")
            scheduler.on_trial_add(None, trial)  # type: ignore[arg-type]
            for rung, score in enumerate(scores):
                scheduler.on_trial_result(None, trial, self.result(rung, score))  # type: ignore[arg-type]
        return scheduler


@dataclass(frozen=True)
class Room:
    """At most `trials` run at once, and each one's own process holds this much.

    One that only waits for Ray Train holds no CPU, so it never keeps its own workers from starting.
    """

    trials: int
    cpus: int
    gpus: float


def climb_all(
    trials: Sequence[Trial], halving: Halving, room: Room, ended: Callable[[Trial, str | None], None]
) -> None:
    """Start the trials in order. As each ends, `ended` gets it, and its failure if it failed."""
    # Ray Tune refuses a trial that holds nothing at all.
    held = {"CPU": room.cpus, "GPU": room.gpus} if room.cpus else {"memory": 1 << 20}
    trainable = tune.with_parameters(_Climbing, shared=[ray.put(trials)], halving=halving)
    endings = _Endings(lambda index, failure: ended(trials[index], failure))
    with TemporaryDirectory() as scratch, mock.patch.dict(os.environ, _ENVIRONMENT):
        tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([held])),
            param_space={"index": tune.grid_search(list(range(len(trials))))},
            tune_config=tune.TuneConfig(
                scheduler=halving.scheduler(), max_concurrent_trials=room.trials, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[endings],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                failure_config=tune.FailureConfig(max_failures=RETRIES),
            ),
        ).fit()
    if endings.count < len(trials):
        raise CalibrayError("the search broke off before all its trials had ended; run it again to go on")


class _Climbing(tune.Trainable):
    """A process takes one trial after another, which spares each the import of its libraries."""

    def setup(self, config: dict[str, Any], shared: list[ray.ObjectRef], halving: Halving) -> None:  # type: ignore[override]
        self.shared, self.halving = shared, halving

    @cached_property
    def trials(self) -> Sequence[Climber]:
        """Unpacked within a step, where a missing library is a failure with a message, and not a death."""
        return ray.get(self.shared[0])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        try:
            score = self.trials[self.config["index"]].climb(self.iteration)
        except OSError:
            # Storage may answer the next time.
            raise
        except Exception as error:
            # The same settings would fail in the same way again.
            return {"failure": _in_words(error), "done": True}
        return self.halving.result(self.iteration, score)


class _Endings(tune.Callback):
    def __init__(self, ended: Callable[[int, str | None], None]) -> None:
        self.ended, self.count = ended, 0

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks, and the caller's function may hold anything."""
        return {}

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._end(trial, trial.last_result.get("failure"))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        cause = getattr(trial.get_pickled_error(), "cause", None)
        self._end(trial, _in_words(cause) if isinstance(cause, OSError) else _DIED)

    def _end(self, trial: Any, failure: str | None) -> None:
        self.ended(trial.config["index"], failure)
        self.count += 1


def _in_words(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0][:300]
    if isinstance(error, CalibrayError):
        return first_line
    kind = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    return f"{kind}: {first_line}".removesuffix(": ")
