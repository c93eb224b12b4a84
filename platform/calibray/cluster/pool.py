"""A pool of Ray actors that share out a list of work."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayError, RayTaskError

from calibray.cluster.resources import cpus, is_private, open_cpus, suitable
from calibray.errors import CalibrayError

Item = TypeVar("Item")
Output = TypeVar("Output")

RETRIES = 3
# Work that is over sooner than this is not worth a new machine.
GROW_AFTER_SECONDS = 30.0
_LOOK_SECONDS = 1.0
_LOSSES = RayActorError, OutOfMemoryError, ObjectLostError

_log = logging.getLogger(__name__)


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raise a worker's refusal or disk error without Ray's wrapping, so that its message stands alone."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, CalibrayError | OSError) and not isinstance(cause, RayError):
                vars(cause).pop("__notes__", None)
                raise cause from None
            cause = cause.cause if isinstance(cause, RayTaskError) else cause.__cause__
        raise


class _Worker:
    def call(self, function: Callable[[Item], Output], item: Item) -> Output:
        return function(item)


class ActorPool:
    """Actors that are started when there is work for them, and ended with the `with` block.

    An actor keeps its process between items, so what a function caches is set up once. Only actors that
    are up get items, so none waits on a node that has gone or is yet to come. An item whose actor dies
    is given to another.

    Args:
        size: the most actors. By default there is one for each CPU, as the cluster grows and shrinks.
        gpus: each actor's share of a GPU.
    """

    def __init__(self, size: int | None = None, gpus: float = 0.0) -> None:
        self._size = size
        self._kind = ray.remote(num_cpus=1, num_gpus=gpus, label_selector=suitable(gpus > 0))(_Worker)
        self._idle: list[Any] = []
        self._starting: dict[ray.ObjectRef, Any] = {}
        self._running: dict[ray.ObjectRef, tuple[int, Any]] = {}
        self._failed_starts = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        """End the actors, and so free their CPUs. More work starts new ones."""
        for actor in (*self._idle, *self._starting.values()):
            ray.kill(actor)
        self._idle, self._starting = [], {}

    def map(
        self,
        function: Callable[[Item], Output],
        items: Iterable[Item],
        progress: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[Output]:
        """`function` of each item, in order. The function, with all that it holds, is sent only once."""
        items, shared = list(items), ray.put(function)
        waiting, deaths = deque(range(len(items))), Counter[int]()
        results: dict[int, Output] = {}
        start = looked = time.monotonic()
        most, has_warned = self._size or cpus(), False
        try:
            while len(results) < len(items):
                if time.monotonic() - looked > _LOOK_SECONDS:
                    looked = time.monotonic()
                    is_long = looked - start > GROW_AFTER_SECONDS and not is_private()
                    # Actors that find no CPU are what makes an autoscaler add nodes.
                    most = self._size or open_cpus() * (1 + is_long)
                    if is_long and not (self._idle or self._running or has_warned):
                        _log.info("waiting for the cluster to have a free CPU")
                        has_warned = True
                self._start(min(most, len(items) - len(results)))
                while waiting and self._idle:
                    index, actor = waiting.popleft(), self._idle.pop()
                    self._running[actor.call.remote(shared, items[index])] = index, actor
                progress(len(results), len(items))
                for answer in ray.wait([*self._running, *self._starting], timeout=_LOOK_SECONDS)[0]:
                    if answer in self._starting:
                        self._admit(answer, most)
                    elif (lost := self._collect(answer, results, deaths)) is not None:
                        waiting.appendleft(lost)
        finally:
            while self._running:
                ray.kill(self._running.popitem()[1][1])
        progress(len(items), len(items))
        return [results[index] for index in range(len(items))]

    def _start(self, wanted: int) -> None:
        for _ in range(wanted - len(self._idle) - len(self._starting) - len(self._running)):
            self._await(self._kind.remote())

    def _await(self, actor: Any) -> None:
        """Any answer shows that the actor is up."""
        self._starting[actor.call.remote(bool, None)] = actor

    def _admit(self, answer: ray.ObjectRef, most: int) -> None:
        actor = self._starting.pop(answer)
        try:
            ray.get(answer)
        except _LOSSES as error:
            ray.kill(actor)
            self._failed_starts += 1
            if self._failed_starts > RETRIES * most:
                raise CalibrayError(f"the cluster's workers die as they start: {error}") from None
            _log.info("a worker died as it started; another takes its place")
        else:
            self._idle.append(actor)
            self._failed_starts = 0

    def _collect(self, answer: ray.ObjectRef, results: dict[int, Any], deaths: Counter[int]) -> int | None:
        """Store a result, or return the index of an item that must be done again."""
        index, actor = self._running.pop(answer)
        self._idle.append(actor)
        try:
            with unwrapped():
                results[index] = ray.get(answer)
        except _LOSSES:
            ray.kill(self._idle.pop())
            deaths[index] += 1
            if deaths[index] > RETRIES:
                raise CalibrayError(
                    f"{deaths[index]} workers died on the same piece of work, which may need more memory"
                ) from None
            _log.info("a worker died; its work goes to another")
            # Idle actors may have died with it, and must not use up the item's retries.
            while self._idle:
                self._await(self._idle.pop())
            return index
        return None
