"""Fitting work to the cluster: waiting for nodes that are on their way, and never for what cannot come."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray.exceptions import TaskUnschedulableError, WorkerCrashedError
from ray.util import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from calibray.cluster import internals
from calibray.errors import InputError
from calibray.training.settings import TrainingSettings

MOST_CPU_WORKERS = 4
MOST_THREADS = 8
# An autoscaler looks at the demand every 5 s. One that has launched nothing after this long never will.
PATIENCE_SECONDS = 12.0
# A node's label may say that it is one job's own, or that it is rented for its GPUs.
LABEL, PRIVATE, GPU_ONLY = "calibray", "private", "gpu-only"

Output = TypeVar("Output")

_log = logging.getLogger(__name__)
# By a node's ID, once its GPUs have been tried.
_gpu_faults: dict[str, str] = {}


@dataclass(frozen=True)
class Node:
    """`gpus` are those that PyTorch can use. If Ray counts some that it cannot, `gpu_fault` says why."""

    cpus: int
    gpus: int
    gpu_fault: str = ""


@dataclass(frozen=True)
class Placement:
    """How many workers train, how many cores each has, and whether each has a GPU."""

    workers: int
    cores: int
    gpu: bool


def live_nodes() -> list[Node]:
    """The cluster as it is now. The first call that meets a node with GPUs tries them."""
    nodes = _alive()
    if untried := [each for each in nodes if _count(each, "GPU") and each["NodeID"] not in _gpu_faults]:
        answers = on_every_node(_gpu_fault, untried)
        for each in untried:
            fault = answers.get(each["NodeID"], "trying them ended the process")
            if fault:
                fault = f"PyTorch cannot use the GPUs of {each['NodeManagerHostname']}: {fault}"
                _log.info("%s. They are left out", fault)
            _gpu_faults[each["NodeID"]] = fault
    faults = ((each, _gpu_faults.get(each["NodeID"], "")) for each in nodes)
    return [Node(_count(each, "CPU"), 0 if fault else _count(each, "GPU"), fault) for each, fault in faults]


def suitable(gpu: bool) -> dict[str, str]:
    """Ray's label selector for work with or without a GPU.

    The first keeps off GPUs that PyTorch cannot use. The second keeps off nodes that are rented for their
    GPUs, which an autoscaler would else add, or keep, for their CPUs.
    """
    if not gpu:
        return {LABEL: f"!{GPU_ONLY}"}
    live_nodes()
    unusable = ",".join(id for id, fault in _gpu_faults.items() if fault)
    return {"ray.io/node-id": f"!in({unusable})"} if unusable else {}


def is_private() -> bool:
    """Whether this Ray is one job's own, to which no node is ever added."""
    return any(node["Labels"].get(LABEL) == PRIVATE for node in ray.nodes())


def cpus() -> int:
    """`open_cpus`, once the cluster has any CPU."""
    if not any(_count(node, "CPU") for node in _alive()) and not _grows_to(1, gpu=False):
        raise InputError("the cluster has no CPU, and is adding none")
    return open_cpus()


def open_cpus() -> int:
    """The CPUs that work without a GPU may take. It is at least 1, so that such work asks for a node."""
    return max(1, sum(_count(node, "CPU") for node in _alive() if node["Labels"].get(LABEL) != GPU_ONLY))


def provide(settings: TrainingSettings) -> Placement:
    """`place` on this cluster, after waiting for any nodes that its autoscaler adds for these workers."""
    _grows_to(settings.workers or 1, _uses_gpus(settings, live_nodes()))
    return place(settings, live_nodes())


def place(settings: TrainingSettings, nodes: list[Node]) -> Placement:
    """The workers that the settings ask for, with as many cores each as fit.

    >>> place(TrainingSettings(workers=3), [Node(8, 0), Node(8, 0)])
    Placement(workers=3, cores=4, gpu=False)
    """
    gpu = _uses_gpus(settings, nodes)
    room = _room(nodes, 1, gpu)
    workers = settings.workers or max(1, min(room, room if gpu else MOST_CPU_WORKERS, settings.batch_size))
    if room < workers:
        each = "a GPU and a CPU" if gpu else "a CPU"
        cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
        refusal = (
            f"training needs {each} for each of its workers ({workers}), "
            f"but the cluster has {cpus} CPUs and {gpus} GPUs; change training.workers or training.device"
        )
        faults = [node.gpu_fault for node in nodes if gpu and node.gpu_fault]
        raise InputError(". ".join([refusal, *faults[:1]]))
    return _widest(Placement(workers, MOST_THREADS, gpu), nodes)


def after_losses(placement: Placement) -> Placement:
    """The same placement if the cluster has room for it, or is growing back; else as much of it as fits."""
    # Ray takes a while to notice a dead node, and a question to one is answered only by that notice.
    on_every_node(lambda: None)
    _grows_to(placement.workers, placement.gpu)
    nodes = live_nodes()
    workers = min(placement.workers, _room(nodes, 1, placement.gpu))
    # With no room at all, Ray waits for a node to come back.
    return _widest(Placement(workers, placement.cores, placement.gpu), nodes) if workers else placement


def on_every_node(function: Callable[[], Output], nodes: list[dict] | None = None) -> dict[str, Output]:
    """What the function returns on each node, or each of these, that lives to answer, by the node's ID."""
    # Each process then ends, and frees what the function has taken, such as a GPU's memory.
    task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(lambda: function())
    asked = {
        id: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(id, False)).remote()
        for id in (node["NodeID"] for node in nodes or _alive())
    }
    answers = {}
    for id, answer in asked.items():
        with suppress(TaskUnschedulableError, WorkerCrashedError, ray.exceptions.NodeDiedError):
            answers[id] = ray.get(answer)
    return answers


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _count(node: dict[str, Any], resource: str) -> int:
    return int(node["Resources"].get(resource, 0))


def _gpu_fault() -> str:
    # Only a node with GPUs loads PyTorch for this.
    from calibray.training.networks.gpus import lasting_fault

    return lasting_fault()


def _uses_gpus(settings: TrainingSettings, nodes: list[Node]) -> bool:
    return settings.device == "gpu" or (settings.device == "auto" and any(node.gpus for node in nodes))


def _room(nodes: list[Node], cores: int, gpu: bool) -> int:
    """How many workers of this many cores the nodes hold."""
    return sum(min(node.cpus // cores, node.gpus) if gpu else node.cpus // cores for node in nodes)


def _widest(most: Placement, nodes: list[Node]) -> Placement:
    fitting = (cores for cores in range(1, most.cores + 1) if _room(nodes, cores, most.gpu) >= most.workers)
    return Placement(most.workers, max(fitting), most.gpu)


def _grows_to(workers: int, gpu: bool) -> bool:
    """Whether there is room for these workers, after waiting for as long as an autoscaler works on it."""

    def has_room() -> bool:
        return _room(live_nodes(), 1, gpu) >= workers

    if has_room() or not internals.has_autoscaler():
        return has_room()
    # A placement group that cannot be placed is how an autoscaler learns what is wanted.
    demand = placement_group([{"CPU": 1, "GPU": 1} if gpu else {"CPU": 1}] * workers)
    deadline, told = time.monotonic() + PATIENCE_SECONDS, set()
    try:
        while not has_room():
            if (requests := internals.growth(demand.id.hex())) is None:
                return False
            if requests:
                deadline = time.monotonic() + PATIENCE_SECONDS
                news = [f"waiting for the cluster to grow to {workers} {'GPU' if gpu else 'CPU'}(s)"]
                news += [f"a node failed to start: {failure}" for failure in requests if failure]
                for line in news:
                    if line not in told:
                        _log.info(line)
                        told.add(line)
            elif time.monotonic() > deadline:
                return False
            time.sleep(0.5)
        return True
    finally:
        remove_placement_group(demand)
