"""Where a job's rows come from: files that the user has, or a simulator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from calibray.cluster.pool import ActorPool
from calibray.inference.sharing import Mapper
from calibray.runs.progress import Advance
from calibray.runs.stages import Done, Run
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location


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

    @staticmethod
    def simulated(
        label: str, rows: int, stage: str, folder: str, simulate: Callable[[Location, Mapper], object]
    ) -> "Source":
        """`simulate` writes the shards that this folder of the run lacks, through the mapper's workers."""

        @cache
        def open_data(run: Run) -> Dataset:
            def work(_: Location, advance: Advance) -> Done:
                with ActorPool() as pool:
                    simulate(run.folder / folder, partial(pool.map, progress=advance))
                return Done()

            run.stage(stage, Done, work)
            return Dataset.open(run.folder / folder)

        return Source(label, rows, open_data)
