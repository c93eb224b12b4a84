"""A pool of Ray actors that share out a list of work."""

from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar

import ray

from calibray.cluster.failures import unwrapped

Item = TypeVar("Item")
Result = TypeVar("Result")

_RETRIES = 3


class _Worker:
    def call(self, function: Callable[[Item], Result], item: Item) -> Result:
        return function(item)


class ActorPool:
    """One actor for each CPU, started when there is work for it and ended with the `with` block.

    An actor keeps its process between items, so what a function caches is set up once. An item
    whose actor dies is given to a new one.
    """

    def __init__(self, size: int | None = None) -> None:
        self.size = size or max(1, int(ray.cluster_resources().get("CPU", 0)))
        self._actors: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._actors:
            ray.kill(self._actors.pop())

    def map(
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[Result]:
        """`function` of each item, in order. The function, with all that it holds, is sent only once."""
        waiting = list(enumerate(items))[::-1]
        total = len(waiting)
        actor = ray.remote(num_cpus=1, max_restarts=_RETRIES, max_task_retries=_RETRIES)(_Worker)
        self._actors += [actor.remote() for _ in range(min(self.size, total) - len(self._actors))]
        shared = ray.put(function)
        idle = list(self._actors)
        running: dict[Any, tuple[int, Any]] = {}
        results: dict[int, Result] = {}
        while waiting or running:
            while waiting and idle:
                (index, item), worker = waiting.pop(), idle.pop()
                running[worker.call.remote(shared, item)] = index, worker
            progress(len(results), total)
            [finished], _ = ray.wait(list(running))
            index, worker = running.pop(finished)
            idle.append(worker)
            with unwrapped():
                results[index] = ray.get(finished)
        progress(total, total)
        return [results[index] for index in range(total)]
