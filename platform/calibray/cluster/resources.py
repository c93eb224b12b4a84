"""Fitting a training run to the cluster, before anything waits for what cannot come."""

from dataclasses import dataclass

import ray

from calibray.errors import InputError
from calibray.training.settings import TrainingSettings

MOST_CPU_WORKERS = 4
MOST_THREADS = 8


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int


@dataclass(frozen=True)
class Placement:
    """How many workers train, how many cores each has, and whether each has a GPU."""

    workers: int
    cores: int
    gpu: bool


def live_nodes() -> list[Node]:
    resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Node(int(held.get("CPU", 0)), int(held.get("GPU", 0))) for held in resources]


def place(settings: TrainingSettings, nodes: list[Node]) -> Placement:
    """The workers that the settings ask for, with as many cores each as fit.

    >>> place(TrainingSettings(workers=3), [Node(8, 0), Node(8, 0)])
    Placement(workers=3, cores=4, gpu=False)
    """
    gpu = settings.device == "gpu" or (settings.device == "auto" and any(node.gpus for node in nodes))

    def room(cores: int) -> int:
        return sum(min(node.cpus // cores, node.gpus) if gpu else node.cpus // cores for node in nodes)

    most = room(1) if gpu else min(room(1), MOST_CPU_WORKERS)
    workers = settings.workers or max(1, min(most, settings.batch_size))
    if room(1) < workers:
        each = "a GPU and a CPU" if gpu else "a CPU"
        cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
        raise InputError(
            f"training needs {each} for each of its workers ({workers}), "
            f"but the cluster has {cpus} CPUs and {gpus} GPUs; change training.workers or training.device"
        )
    return Placement(
        workers, max(cores for cores in range(1, MOST_THREADS + 1) if room(cores) >= workers), gpu
    )
