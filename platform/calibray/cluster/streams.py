"""Streaming tables through Ray Data."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import pyarrow as pa
import ray
import ray.data

from calibray.cluster.failures import unwrapped

Item = TypeVar("Item")


def stream(
    function: Callable[[Item], pa.Table], items: Sequence[Item], cpus: float = 1, tasks: int | None = None
) -> Iterator[pa.Table]:
    """The tables that `function` makes of the items, in order. Workers run only a little ahead of the reader.

    Each item names its own rows, so the order of rows, and the place that an error names, do not depend on
    the cluster. Ray Data may cut a table in several.

    Args:
        cpus: what each task reserves.
        tasks: the most tasks at once; by default, as many as fit.
    """
    if not items:
        return

    def run(indices: pa.Table) -> Iterator[pa.Table]:
        for index in indices["item"].to_pylist():
            yield function(items[index])

    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    with ray.data.DataContext.current(context):
        indices = ray.data.from_items(list(range(len(items))), override_num_blocks=len(items))
        compute = ray.data.TaskPoolStrategy(size=tasks)
        tables = indices.map_batches(
            run, batch_format="pyarrow", batch_size=None, num_cpus=cpus, compute=compute
        )
    with unwrapped():
        yield from tables.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
