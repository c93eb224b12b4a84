"""The one training loop, for one process or for each of several in a PyTorch process group."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
import torch.distributed as distributed
from torch import Tensor, nn

from calibray.errors import CalibrayError
from calibray.storage.locations import Location
from calibray.training.checkpoints import TrainingState, weights_of
from calibray.training.feed import Feed, Stream
from calibray.training.history import Epoch, History
from calibray.training.network import Network
from calibray.training.settings import TrainingSettings

CHECKPOINT_SECONDS = 60.0
GRADIENT_NORM_LIMIT = 1.0


class DivergenceError(CalibrayError):
    """The loss or its gradient is no longer finite. All workers raise this at the same step."""


@dataclass(frozen=True)
class Training:
    """A network to train. `run` goes on from the checkpoint, if there is one."""

    build: Callable[[], Network]
    feed: Feed
    settings: TrainingSettings
    checkpoint: Location

    @property
    def steps(self) -> int:
        return self.settings.epochs * self.feed.steps_per_epoch

    def run(
        self,
        device: torch.device | str = "cpu",
        stream: Stream = map,
        progress: Callable[[int, int], None] = lambda step, steps: None,
    ) -> History:
        rank, workers = _place()
        torch.manual_seed(self.feed.seed)
        network = self.build().to(device)
        optimiser = torch.optim.AdamW(
            network.parameters(), weight_decay=self.settings.weight_decay, fused=True
        )
        state = TrainingState(network, optimiser)
        if self.checkpoint.is_file():
            state.restore(self.checkpoint)
        replica, history = replicate(network), state.history
        clock = saved = time.perf_counter()
        for batch in self.feed.batches(range(history.step, self.steps), rank, workers, stream):
            _seed_step(self.feed.seed, history.step, rank, torch.device(device))
            history.loss_sum += self._step(replica, optimiser, batch, history.step)
            history.step += 1
            history.seconds += time.perf_counter() - clock
            if history.step % self.feed.steps_per_epoch == 0:
                self._close_epoch(state, network)
            if rank == 0 and (history.step == self.steps or clock - saved > CHECKPOINT_SECONDS):
                state.save(self.checkpoint)
                saved = clock
            progress(history.step, self.steps)
            clock = time.perf_counter()
        return history

    def _step(
        self, replica: nn.Module, optimiser: torch.optim.Optimizer, batch: pa.Table, step: int
    ) -> float:
        loss = backpropagate(replica, batch, self.feed.batch_rows)
        if not nn.utils.clip_grad_norm_(replica.parameters(), GRADIENT_NORM_LIMIT, foreach=True).isfinite():
            raise DivergenceError(f"training diverged at step {step + 1}: try a lower learning_rate")
        for group in optimiser.param_groups:
            group["lr"] = self.settings.learning_rate * one_cycle(
                (step + 0.5) / self.steps, self.settings.warm_up
            )
        optimiser.step()
        return loss

    @torch.no_grad()
    def _close_epoch(self, state: TrainingState, network: Network) -> None:
        network.eval()
        total = torch.zeros((), dtype=torch.float64, device=network.head.centre.device)
        for batch in self.feed.validation_batches(*_place()):
            total += network(batch).sum()
        network.train()
        history, loss = state.history, _summed(total).item() / self.feed.validation.rows
        if not math.isfinite(loss):
            raise DivergenceError(f"the validation loss is {loss} after step {history.step}")
        if all(loss < epoch.validation_loss for epoch in history.epochs):
            state.best = weights_of(network)
        training_loss = history.loss_sum / self.feed.steps_per_epoch
        history.epochs.append(
            Epoch(training_loss=training_loss, validation_loss=loss, seconds=history.seconds)
        )
        history.loss_sum = history.seconds = 0.0


def replicate(network: Network) -> nn.Module:
    """The network, made to average its gradients with the other workers' if there are any."""
    if _place()[1] == 1:
        return network
    return nn.parallel.DistributedDataParallel(
        network, forward_sync_buffers=False, gradient_as_bucket_view=True
    )


def backpropagate(replica: nn.Module, batch: pa.Table, global_rows: int) -> float:
    """Set the gradients to those of the global batch's mean loss, of which `batch` is this worker's part.

    Returns the mean loss of this part.
    """
    replica.zero_grad()
    losses = replica(batch)
    # Gradients are averaged over workers, whose parts need not be equal.
    (losses.sum() * (_place()[1] / global_rows)).backward()
    return losses.mean().item()


def one_cycle(fraction: float, warm_up: float) -> float:
    """The learning rate's share of its peak: a linear rise, then half a cosine down to zero (Smith, 2018).

    >>> [round(one_cycle(fraction, 0.2), 3) for fraction in (0.1, 0.2, 0.6, 1.0)]
    [0.5, 1.0, 0.5, 0.0]
    """
    if fraction < warm_up:
        return fraction / warm_up
    return (1 + math.cos(math.pi * (fraction - warm_up) / (1 - warm_up))) / 2


def _place() -> tuple[int, int]:
    """This worker's rank, and the number of workers."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def _summed(tensor: Tensor) -> Tensor:
    if distributed.is_initialized():
        distributed.all_reduce(tensor)
    return tensor


def _seed_step(seed: int, step: int, rank: int, device: torch.device) -> None:
    """Give dropout a stream that differs between workers, and that a resumed run finds again."""
    state = int(np.random.SeedSequence([seed, step, rank]).generate_state(1)[0])
    (torch.cuda.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed)(state)
