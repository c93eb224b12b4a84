"""Streaming tables through Ray Data."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa
import ray
import ray.data

from calibray.cluster import resources
from calibray.cluster.pool import unwrapped

Item = TypeVar("Item")

# Ray Data looks for finished tasks ten times a second, so many short items must share a task.
TASKS_PER_CPU = 24


def stream(function: Callable[[Item], pa.Table], items: Sequence[Item]) -> Iterator[pa.Table]:
    """The tables that `function` makes of the items, in order, on all the cluster's CPUs.

    Each item names its own rows, so neither their order nor the place that an error names depends on the
    cluster. Ray Data may cut tables apart, or join them.
    """
    if items:
        with unwrapped():
            tables = _mapped(function, items, cpus=1)
            yield from tables.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)


def feed(function: Callable[[Item], pa.Table], items: Sequence[Item], ahead: int) -> Iterator[pa.Table]:
    """The same tables for a slow reader that holds its CPUs, made a round of `ahead` items before their use.

    Ray Data's scheduler spins on a core whenever it waits for its reader, so each round is a pipeline of its
    own, which runs to its end. The tasks reserve no CPU: training workers may hold them all. The reader
    makes the first round itself, since their processes take seconds to start.
    """

    def make(start: int) -> list[ray.ObjectRef]:
        with unwrapped():
            return _mapped(function, items[start : start + ahead], cpus=0).to_arrow_refs()

    with ThreadPoolExecutor(1) as background:
        tables: Iterator[pa.Table] = map(function, items[:ahead])
        for start in range(ahead, len(items), ahead):
            coming = background.submit(make, start)
            yield from tables
            tables = map(ray.get, coming.result())
        yield from tables


def _mapped(function: Callable[[Item], pa.Table], items: Sequence[Item], cpus: int) -> ray.data.Dataset:
    def run(indices: pa.Table) -> Iterator[pa.Table]:
        for index in indices["item"].to_pylist():
            yield function(items[index])

    tasks = min(len(items), TASKS_PER_CPU * resources.cpus())
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    if cpus:
        context.execution_options.label_selector = resources.suitable(gpu=False)
    with ray.data.DataContext.current(context):
        indices = ray.data.from_items(list(range(len(items))), override_num_blocks=tasks)
        return indices.map_batches(run, batch_format="pyarrow", batch_size=None, num_cpus=cpus)
