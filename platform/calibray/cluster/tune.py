"""Running a search on Ray Tune. Each of Tune's trials is one leg: one of our trials, up to its next rung.

Trials keep their own state, wherever they like. Tune's is scratch on the driver's disk, so no pickle of it
reaches a run folder, and any process on any node can take a trial's next leg.

The plan is a searcher to Tune, and not a scheduler. As a scheduler it saves the same steps, but takes more
code and a private call, since Tune starts a new trial without asking its scheduler. It is slower too: a trial
that a scheduler pauses loses its process, so that every leg imports its libraries again.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol

import ray
from ray import tune
from ray.tune.search import Searcher

from calibray.cluster.resources import suitable
from calibray.errors import CalibrayError

# A leg whose process dies is run again: it may only have lost its node.
RETRIES = 3
_DIED = f"its process died {RETRIES + 1} times, as one does that runs out of memory"

_log = logging.getLogger(__name__)


class Leg(NamedTuple):
    """A trial's training up to one of its rungs. Both count from 0."""

    trial: int
    rung: int


class TrialPlan(Protocol):
    def next(self, running: Collection[Leg]) -> Leg | None:
        """A leg to start now, if any. With none to start and none running, the search is over."""

    def ended(self, leg: Leg, failure: str | None) -> None: ...


@dataclass(frozen=True)
class Room:
    """At most `legs` are asked for at once, and each one's own process holds this much.

    One that only waits for Ray Train holds no CPU, so it never keeps its own workers from starting.
    """

    legs: int
    cpus: int
    gpus: float


def run_plan(plan: TrialPlan, work: Callable[[Leg], object], room: Room) -> None:
    """Call `work` on each leg that the plan asks for. If it raises, or keeps dying, that leg has failed."""
    if room.cpus:
        held = tune.PlacementGroupFactory(
            [{"CPU": room.cpus, "GPU": room.gpus}], bundle_label_selector=[suitable(room.gpus > 0)]
        )
    else:
        # Ray Tune refuses a trial that holds nothing at all.
        held = tune.PlacementGroupFactory([{"memory": 1 << 20}])
    runner, searcher = tune.with_parameters(_Runner, shared=[ray.put(work)]), _Planned(plan, room.legs)
    with TemporaryDirectory() as scratch:
        tune.Tuner(
            tune.with_resources(runner, held),
            tune_config=tune.TuneConfig(search_alg=searcher, num_samples=-1, reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if searcher.running or plan.next(()):
        raise CalibrayError("the search broke off before all its trials had ended; run it again to go on")


class _Planned(Searcher):
    def __init__(self, plan: TrialPlan, most: int) -> None:
        super().__init__()
        self.plan, self.most = plan, most
        self.running: dict[str, Leg] = {}
        self.losses = Counter[Leg]()

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher, and a plan may hold anything."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        if len(self.running) < self.most and (leg := self.plan.next(self.running.values())):
            self.running[trial_id] = leg
            return leg._asdict()
        return None if self.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        leg, result = self.running.pop(trial_id), result or {}
        if error or result.get("may_pass"):
            self.losses[leg] += 1
            if self.losses[leg] <= RETRIES:
                _log.info("a trial was cut short; it goes on from its latest checkpoint")
                return
        self.plan.ended(leg, _DIED if error else result.get("failure"))


class _Runner(tune.Trainable):
    """A process takes one leg after another, which spares each the import of its libraries."""

    def setup(self, config: dict[str, Any], shared: list[ray.ObjectRef]) -> None:  # type: ignore[override]
        self.shared = shared

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    @cached_property
    def work(self) -> Callable[[Leg], object]:
        """Unpacked within a step, where a missing library is a failure with a message, and not a death."""
        return ray.get(self.shared[0])

    def step(self) -> dict[str, Any]:
        try:
            self.work(Leg(self.config["trial"], self.config["rung"]))
        except Exception as error:
            # Storage may answer the next time. Anything else would happen again.
            return {"done": True, "failure": _in_words(error), "may_pass": isinstance(error, OSError)}
        return {"done": True}


def _in_words(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0][:300]
    if isinstance(error, CalibrayError):
        return first_line
    kind = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
    return f"{kind}: {first_line}".removesuffix(": ")
