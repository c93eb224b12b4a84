"""How the workers of one training find each other."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import ray.train
import torch.distributed as distributed
from ray.train.backend import Backend
from ray.train.torch.config import TorchConfig, _TorchBackend


def rendezvous(scratch: str) -> TorchConfig:
    """For this cluster. `scratch` is a folder on this machine that outlasts the training."""
    is_one_machine = [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    return _OneMachineConfig(folder=scratch) if is_one_machine else _ClusterConfig()


@dataclass
class _ClusterConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _ClusterBackend


class _ClusterBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_use_rays_interface)
        super().on_start(worker_group, backend_config)


def _use_rays_interface() -> None:
    """Gloo would listen where the host's name leads, which on many machines is the loopback interface."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


@dataclass
class _OneMachineConfig(TorchConfig):
    """Workers meet through a file in `folder`: PyTorch's TCP rendezvous would listen on every interface."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _OneMachineBackend


class _OneMachineBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        meeting = (Path(backend_config.folder) / uuid.uuid4().hex).as_uri()
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"

        def join() -> None:
            context = ray.train.get_context()
            rank, workers = context.get_world_rank(), context.get_world_size()
            distributed.init_process_group(backend, meeting, world_size=workers, rank=rank)

        worker_group.execute(join)
