"""How many trainings fit on the cluster side by side."""

import math
from dataclasses import dataclass

from calibray.cluster.resources import Node, Placement, live_nodes, place
from calibray.training.settings import TrainingSettings

# Each process holds about half a gigabyte of a GPU's memory before it has done anything.
MOST_PER_GPU = 16


@dataclass(frozen=True)
class Allocation:
    """`count` processes, each with one CPU and `gpu_share` of a GPU."""

    count: int
    gpu_share: float

    @property
    def device(self) -> str:
        return "cuda" if self.gpu_share else "cpu"


def allocate(
    settings: TrainingSettings,
    wanted: int | None = None,
    most_per_gpu: int = MOST_PER_GPU,
    nodes: list[Node] | None = None,
) -> Allocation:
    """Room for up to `wanted` processes. Small networks leave a GPU mostly idle, so they share one.

    >>> allocate(TrainingSettings(), 7, nodes=[Node(cpus=16, gpus=1)])
    Allocation(count=7, gpu_share=0.1428)
    >>> allocate(TrainingSettings(), 7, nodes=[Node(cpus=2, gpus=0)])
    Allocation(count=2, gpu_share=0.0)
    """
    nodes = nodes or live_nodes()
    wanted = wanted or sum(node.cpus for node in nodes)
    if not place(settings.model_copy(update={"workers": 1}), nodes).gpu:
        return Allocation(min(wanted, sum(node.cpus for node in nodes)), 0.0)
    per_gpu = min(most_per_gpu, math.ceil(wanted / sum(node.gpus for node in nodes)))
    count = sum(min(node.cpus, node.gpus * per_gpu) for node in nodes)
    # Ray counts resources in ten-thousandths.
    return Allocation(min(wanted, count), 10_000 // per_gpu / 10_000)


def allocate_groups(
    settings: TrainingSettings, wanted: int, nodes: list[Node] | None = None
) -> tuple[int, Placement]:
    """How many of `wanted` Ray Train runs with these workers fit at once, and the placement of each.

    No run starts that would wait for another's workers. Ray Data's tasks that feed them reserve no CPU.

    >>> allocate_groups(TrainingSettings(workers=2), 9, [Node(cpus=7, gpus=0)])
    (3, Placement(workers=2, cores=1, gpu=False))
    >>> allocate_groups(TrainingSettings(workers=2), 2, [Node(cpus=16, gpus=8)])
    (2, Placement(workers=2, cores=4, gpu=True))
    """
    nodes = nodes or live_nodes()
    workers = place(settings, nodes).workers
    count = min(wanted, allocate(settings, None, 1, nodes).count // workers)
    together = place(settings.model_copy(update={"workers": count * workers}), nodes)
    return count, Placement(workers, together.cores, together.gpu)
