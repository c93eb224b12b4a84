"""Background-only toys from a user's simulator, streamed through a model. Only their summary is kept."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import safetensors.numpy

from calibray.inference.limits.toys import BackgroundToys, ToyPlan
from calibray.inference.sharing import Mapper
from calibray.inference.statistics.protocol import Statistic
from calibray.pipeline.own.simulator import Simulator
from calibray.pipeline.tasks import Task
from calibray.runs.progress import Advance
from calibray.runs.replays import seeded
from calibray.storage.datasets import Batch
from calibray.storage.locations import Location
from calibray.training.predictions import Predictor

# A wave of tasks grows until it takes this long, which is also about what an interruption loses.
WAVE_SECONDS = 10.0
TASKS_PER_WORKER = 4
# So many toys are summarised at once.
SUMMARISED_TOYS = 200_000


@dataclass(frozen=True)
class ToyStream:
    """Each of the plan's points has its own sequence of shards, of `shard_rows` toys each.

    A shard follows from the seed, its point and its number, and summaries add exactly. So the result depends
    neither on the workers nor on how often the stream was interrupted.
    """

    simulator: Simulator
    task: Task
    model: str
    predictor: Predictor
    statistic: Statistic
    plan: ToyPlan
    seed: int
    shard_rows: int

    def summary(
        self, toys: int, checkpoint: Location, mapper: Mapper, workers: Callable[[], int], advance: Advance
    ) -> BackgroundToys:
        """Of at least this many toys over all points, going on from those in the checkpoint."""
        points, total = len(self.plan.points), self._read(checkpoint)
        shards, size = -(-toys // (points * self.shard_rows)), 1
        done = 0 if total is None else int(total.count[0]) // self.shard_rows
        while total is None or done < shards:
            advance(done, shards)
            tasks = -(-TASKS_PER_WORKER * workers() // points)
            wave, start = range(done, min(shards, done + tasks * size)), time.monotonic()
            work = [
                (point, wave[first::tasks])
                for first in range(min(tasks, len(wave)))
                for point in range(points)
            ]
            part = reduce(add, map(BackgroundToys.from_arrays, mapper(self._summarise, work)))
            total, done = part if total is None else total + part, wave.stop
            checkpoint.write_bytes(safetensors.numpy.save(total.to_arrays()))
            size = max(1, min(4 * size, round(size * WAVE_SECONDS / (time.monotonic() - start))))
        return total

    def _read(self, checkpoint: Location) -> BackgroundToys | None:
        """Toys at other points, which an earlier calibration chose, are of no use."""
        if not checkpoint.is_file():
            return None
        found = BackgroundToys.from_arrays(safetensors.numpy.load(checkpoint.read_bytes()))
        is_planned = np.array_equal(found.points, self.plan.points)
        return replace(found, searched=self.plan.searched) if is_planned else None

    def _summarise(self, work: tuple[int, range]) -> dict[str, np.ndarray]:
        """As arrays, which are far smaller than the summary while they wait to be added."""
        (point, shards), step = work, max(1, SUMMARISED_TOYS // self.shard_rows)
        groups = (shards[at : at + step] for at in range(0, len(shards), step))
        data = (np.concatenate([self._data(point, shard) for shard in group]) for group in groups)
        return reduce(add, (self.plan.summarise(each, point) for each in data)).to_arrays()

    def _data(self, point: int, shard: int) -> np.ndarray:
        """What the statistic reads of each toy. None is screened: the tail is made of outliers."""
        rng, simulator = np.random.default_rng([self.seed, point, shard]), self.simulator
        theta = simulator.space.completed(np.tile(self.plan.points[point], (self.shard_rows, 1)), rng)
        with seeded(int(rng.integers(2**32))):
            table = simulator.table(simulator.as_listed(theta), rng)
            inputs = self.task.model(self.model).encode(self.task.observe(Batch(table, Location("toys"), 0)))
            return self.predictor.on("cpu").predict(inputs).data_for(self.statistic)
