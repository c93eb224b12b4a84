"""Where a job's rows come from: files that the user has, or a simulator."""

import zlib
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol, Self

import numpy as np

from calibray.cluster.pool import ActorPool
from calibray.inference.sharing import Mapper
from calibray.pipeline.transient import TransientRows
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

Rows = Dataset | TransientRows


class ForwardModel(Protocol):
    """A problem's simulator, to be run at chosen *points*: rows of θ, and then of any nuisance parameters."""

    @property
    def settings(self) -> dict[str, Any]:
        """As JSON, all that its problem needs to make it again."""

    @property
    def shard_rows(self) -> int:
        """How many rows are worth a task."""

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Points from the problem's own distribution, over which mean lengths are taken."""

    def write(self, points: np.ndarray, seed: int, folder: Location, mapper: Mapper) -> object:
        """Fill a data set with a row for each point, in order. The same call goes on with a partial one."""

    def transient(self, points: np.ndarray, seed: int, folder: Location) -> TransientRows | None:
        """The rows that `write` would store, if they are not worth keeping."""

    def within(self, run: Run) -> Self:
        """Itself, for this run. What an earlier version of its code made there is deleted."""


@dataclass(frozen=True)
class Source:
    """Rows that may not exist yet: `open` simulates them if need be."""

    label: str
    rows: int
    open: Callable[[Run], Rows]

    @staticmethod
    def at(paths: Sequence[str]) -> "Source":
        data = Dataset.open(*paths)
        return Source(", ".join(paths), data.rows, lambda run: data)

    @staticmethod
    def simulated(
        label: str,
        rows: int,
        stage: str,
        folder: str,
        simulate: Callable[[Location, Mapper], object],
        actors: ActorPool | None = None,
        transient: Callable[[Location], TransientRows | None] = lambda folder: None,
    ) -> "Source":
        """`simulate` writes the shards that this folder of the run lacks, on these actors or on new ones.

        `transient` rows take their place, unless the run has begun to store them.
        """

        @cache
        def open_data(run: Run) -> Rows:
            if not run.stage_folder(stage).exists() and (unstored := transient(run.folder / folder)):
                return unstored

            def work(_: Location, advance: Advance) -> Done:
                with nullcontext(actors) if actors else ActorPool() as pool:
                    simulate(run.folder / folder, partial(pool.map, progress=advance))
                return Done()

            run.stage(stage, Done, work)
            return Dataset.open(run.folder / folder)

        return Source(label, rows, open_data)

    @staticmethod
    def chosen(
        label: str,
        name: str,
        forward: ForwardModel,
        points: np.ndarray,
        seed: int,
        actors: ActorPool | None = None,
    ) -> "Source":
        """The rows at these points, in the stage `simulate-NAME`, with noise that no other name has."""
        stage, folder = f"simulate-{name}", f"stages/simulate-{name}/rows"

        def open_data(run: Run) -> Rows:
            own, asked = forward.within(run), (points, stream_seed(seed, name))
            write, transient = partial(own.write, *asked), partial(own.transient, *asked)
            return Source.simulated(label, len(points), stage, folder, write, actors, transient).open(run)

        return Source(label, len(points), cache(open_data))


def stream_seed(seed: int, name: str) -> int:
    """Users test on what a simulator gives for a small seed, so no job has one of those."""
    return (seed << 32) + zlib.crc32(name.encode())
