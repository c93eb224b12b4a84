"""Training one network on many workers, with Ray Train."""

import hashlib
import logging
import os
import time
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import ray.train
import torch
import torch.distributed as distributed
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from calibray.cluster import internals
from calibray.cluster.resources import Placement, after_losses, provide, suitable
from calibray.cluster.streams import feed
from calibray.errors import CalibrayError, InputError
from calibray.interrupts import in_background
from calibray.storage.locations import Location
from calibray.training.networks.loop import Training

RESTARTS = 3
PROGRESS_SECONDS = 1.0

_log = logging.getLogger(__name__)


def train(
    training: Training,
    progress: Callable[[int, int], None] = lambda step, steps: None,
    placement: Placement | None = None,
) -> None:
    """Run a training to its last checkpoint, by default on the workers that its settings ask for.

    If a worker dies, all start again from the latest checkpoint, on what is left of the cluster. The batch
    is global, so fewer workers reach the same weights. Only failures in a row with no new checkpoint
    between them count against `RESTARTS`: a long training may lose any number of nodes.
    """
    wanted = placement = placement or provide(training.settings)
    if training.feed.batch_rows < placement.workers:
        raise InputError(
            f"a batch of {training.feed.batch_rows} rows cannot go round {placement.workers} workers"
        )
    status = training.checkpoint.parent / "status"
    status.delete()
    failures, saved = 0, b""
    while True:
        try:
            run_on_workers(
                partial(_work, training, status), placement, lambda: progress(_step(status), training.steps)
            )
            break
        except ray.train.TrainingFailedError as error:
            # A refusal or a divergence would only come again after a restart.
            for cause in getattr(error, "worker_failures", {}).values():
                if isinstance(cause, CalibrayError):
                    raise cause from None
            if internals.found_no_room(error):
                _log.info("waiting for the cluster to have room for the training workers")
            else:
                earlier, saved = saved, _digest(training.checkpoint)
                failures = failures + 1 if saved == earlier else 1
                if failures > RESTARTS:
                    raise CalibrayError(f"training failed {failures} times in a row: {error}") from None
            placement = after_losses(wanted)
            _log.info("training starts again from its latest checkpoint, on %d worker(s)", placement.workers)
    status.delete()


def run_on_workers(
    work: Callable[[], None], placement: Placement, waiting: Callable[[], None] = lambda: None
) -> None:
    """Call `work` in each worker of one PyTorch process group, and `waiting` here now and then."""

    def start() -> None:
        torch.set_num_threads(placement.cores)
        work()

    is_one_machine = [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        trainer = TorchTrainer(
            start,
            torch_config=_Rendezvous(file=(Path(scratch) / "rendezvous").as_uri() if is_one_machine else ""),
            scaling_config=ray.train.ScalingConfig(  # type: ignore[call-arg]
                num_workers=placement.workers,
                use_gpu=placement.gpu,
                resources_per_worker={"CPU": placement.cores, "GPU": int(placement.gpu)},
                # Workers on CPUs were counted on every node, and ask for no more than that.
                label_selector=suitable(gpu=True) if placement.gpu else None,
            ),
            run_config=ray.train.RunConfig(
                # Workers report nothing to Ray Train, so only the driver needs its folder. In a bucket,
                # making one would take the right to list all of that bucket, which many keys lack.
                storage_path=scratch,
                # Ray Train's own restarts would wait for ever for the workers of a node that has gone.
                failure_config=ray.train.FailureConfig(  # type: ignore[call-arg]
                    max_failures=0, controller_failure_limit=0, max_preemption_failures=0
                ),
            ),
        )
        # In the main thread, Ray Train would turn Ctrl-C into a successful exit.
        outcome = in_background(trainer.fit)
        while wait([outcome], PROGRESS_SECONDS).not_done:
            waiting()
        outcome.result()


@dataclass
class _Rendezvous(TorchConfig):
    """Workers on one machine meet through a `file`: PyTorch's TCP rendezvous listens on every interface."""

    file: str = ""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: _Rendezvous) -> None:
        if backend_config.file:
            backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
            worker_group.execute(_meet, backend, backend_config.file)
        else:
            worker_group.execute(_use_rays_interface)
            super().on_start(worker_group, backend_config)


def _meet(backend: str, file: str) -> None:
    context = ray.train.get_context()
    distributed.init_process_group(
        backend, file, world_size=context.get_world_size(), rank=context.get_world_rank()
    )


def _use_rays_interface() -> None:
    """Gloo would listen where the host's name leads, which on many machines is the loopback interface."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)


def _work(training: Training, status: Location) -> None:
    reported = 0.0

    def report(step: int, steps: int) -> None:
        nonlocal reported
        if distributed.get_rank() == 0 and time.monotonic() - reported > PROGRESS_SECONDS:
            (status / "step").write_text(str(step))
            reported = time.monotonic()

    training.run(get_device(), partial(feed, ahead=max(2, torch.get_num_threads())), report)


def _step(status: Location) -> int:
    return int((status / "step").read_bytes()) if (status / "step").is_file() else 0


def _digest(file: Location) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest() if file.is_file() else b""
