"""Training one network on many workers, with Ray Train."""

import hashlib
import logging
import time
import uuid
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial
from tempfile import TemporaryDirectory

import ray.train
import torch
import torch.distributed as distributed
from ray.train.torch import TorchTrainer, get_device
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
from ray.train.v2.api.config import FailureConfig

from calibray.cluster.failures import in_background
from calibray.cluster.rendezvous import rendezvous
from calibray.cluster.resources import Placement, after_losses, provide
from calibray.cluster.streams import feed
from calibray.errors import CalibrayError, InputError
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
                partial(_work, training, status),
                placement,
                status,
                lambda: progress(_step(status), training.steps),
            )
            break
        except ray.train.TrainingFailedError as error:
            # A refusal or a divergence would only come again after a restart.
            for cause in getattr(error, "worker_failures", {}).values():
                if isinstance(cause, CalibrayError):
                    raise cause from None
            if isinstance(getattr(error, "controller_failure", None), WorkerGroupStartupTimeoutError):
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
    work: Callable[[], None],
    placement: Placement,
    storage: Location,
    waiting: Callable[[], None] = lambda: None,
) -> None:
    """Call `work` in each worker of one PyTorch process group, and `waiting` here now and then."""

    def start() -> None:
        torch.set_num_threads(placement.cores)
        work()

    with TemporaryDirectory() as scratch:
        trainer = TorchTrainer(
            start,
            torch_config=rendezvous(scratch),
            scaling_config=ray.train.ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.gpu,
                resources_per_worker={"CPU": placement.cores, "GPU": int(placement.gpu)},
            ),
            run_config=ray.train.RunConfig(
                # Ray Train resumes any run of the same name; ours resume from their own checkpoints.
                name=uuid.uuid4().hex,
                storage_path=storage.path,
                storage_filesystem=storage.filesystem,
                # Ray Train's own restarts would wait for ever for the workers of a node that has gone.
                failure_config=FailureConfig(
                    max_failures=0, controller_failure_limit=0, max_preemption_failures=0
                ),
            ),
        )
        # In the main thread, Ray Train would turn Ctrl-C into a successful exit.
        outcome = in_background(trainer.fit)
        while wait([outcome], PROGRESS_SECONDS).not_done:
            waiting()
        outcome.result()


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
