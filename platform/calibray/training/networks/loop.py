"""The one training loop, for one process or for each of several in a PyTorch process group."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from calibray.errors import CalibrayError
from calibray.storage.locations import Location
from calibray.training.history import Epoch, History
from calibray.training.networks.checkpoints import TrainingState, read_outcome, weights_of
from calibray.training.networks.feed import Feed, Stream
from calibray.training.networks.gradients import backpropagation
from calibray.training.networks.network import Network
from calibray.training.networks.optimisers import optimisers_for
from calibray.training.networks.schedules import learning_rate
from calibray.training.networks.workers import place, summed
from calibray.training.seeds import derived_seed
from calibray.training.settings import TrainingSettings
from calibray.training.tensorboard import write_curves

CHECKPOINT_SECONDS = 60.0
# Reading a loss makes Python wait for the GPU, so there it is read only after this many steps.
GPU_STEPS_UNREAD = 32
# A shorter training would save only seconds, and in float32 any number of workers gives the same digits.
MIXED_PRECISION_STEPS = 1000


class DivergenceError(CalibrayError):
    """The loss or its gradient is no longer finite. All workers raise this at the same step."""


@dataclass(frozen=True)
class Training:
    """A network to train. `run` goes on from the checkpoint, if there is one.

    Attributes:
        last_epoch: pause after this many epochs of the schedule.
        curves: a folder for TensorBoard, which is brought up to date with each checkpoint.
    """

    build: Callable[[], Network]
    feed: Feed
    settings: TrainingSettings
    checkpoint: Location
    last_epoch: int | None = None
    curves: Location | None = None

    @property
    def steps_per_epoch(self) -> int:
        rows = self.settings.epoch_rows
        return max(1, rows // self.feed.batch_rows) if rows else self.feed.steps_per_sweep

    @property
    def steps(self) -> int:
        """The step after which this run stops."""
        return min(self.settings.epochs, self.last_epoch or self.settings.epochs) * self.steps_per_epoch

    def is_mixed(self, device: torch.device) -> bool:
        """A device that only emulates bfloat16 is up to fifty times slower with it."""
        is_long = self.settings.epochs * self.steps_per_epoch >= MIXED_PRECISION_STEPS
        if device.type == "cuda":
            has_it = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            has_it = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        return self.settings.precision == "auto" and is_long and has_it

    def is_finished(self) -> bool:
        return self.checkpoint.is_file() and read_outcome(self.checkpoint)[1].step >= self.steps

    def run(
        self,
        device: torch.device | str = "cpu",
        stream: Stream = map,
        progress: Callable[[int, int], None] = lambda step, steps: None,
    ) -> History:
        rank, workers = place()
        torch.manual_seed(self.feed.seed)
        network = self.build().to(device)
        network.is_mixed = self.is_mixed(network.device)
        state = TrainingState(network, optimisers_for(network, self.settings))
        if self.checkpoint.is_file():
            state.restore(self.checkpoint)
        else:
            network.adapt(self.feed.batches(range(1)))
        backpropagate, history = backpropagation(network, self.feed.batch_rows), state.history
        parameters, unread, on_gpu = list(network.parameters()), [], network.device.type == "cuda"
        clock = saved = time.perf_counter()
        shown = len(history.epochs)
        for batch in self.feed.batches(range(history.step, self.steps), rank, workers, stream):
            _seed_step(self.feed.seed, history.step, rank, on_gpu)
            unread.append(torch.stack([backpropagate(batch), self._descend(state, parameters)]))
            history.step += 1
            ends_epoch = history.step % self.steps_per_epoch == 0
            if on_gpu and not ends_epoch and history.step % GPU_STEPS_UNREAD:
                continue
            history.loss_sum += _loss_sum(unread, history.step)
            history.seconds += time.perf_counter() - clock
            unread.clear()
            if ends_epoch:
                self._close_epoch(state, network)
            if rank == 0 and (history.step == self.steps or clock - saved > CHECKPOINT_SECONDS):
                if self.curves is not None:
                    write_curves(self.curves, history.epochs, shown)
                state.save(self.checkpoint)
                saved, shown = clock, len(history.epochs)
            progress(history.step, self.steps)
            clock = time.perf_counter()
        return history

    def _descend(self, state: TrainingState, parameters: list[nn.Parameter]) -> Tensor:
        """Take a step along the gradient, and return the gradient's norm."""
        settings, history = self.settings, state.history
        norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None], foreach=True)
        if settings.gradient_limit is not None:
            nn.utils.clip_grads_with_norm_(parameters, settings.gradient_limit, norm, foreach=True)
        fraction = (history.step + 0.5) / (settings.epochs * self.steps_per_epoch)
        rate = learning_rate(settings, fraction, history.epochs)
        for optimiser in state.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
        return norm

    def _close_epoch(self, state: TrainingState, network: Network) -> None:
        names = network.head.score_names
        totals = torch.zeros(2 + len(names), dtype=torch.float64, device=network.device)
        for batch in self.feed.validation_batches(*place()):
            totals += network.judge(batch).sum(0)
        network.train()
        totals = summed(totals)
        history, [loss, *scores] = state.history, (totals[1:] / totals[0]).tolist()
        if not math.isfinite(loss):
            raise DivergenceError(f"the validation loss is {loss} after step {history.step}")
        if all(loss < epoch.validation_loss for epoch in history.epochs):
            state.best = weights_of(network)
        history.epochs.append(
            Epoch(
                training_loss=history.loss_sum / self.steps_per_epoch,
                validation_loss=loss,
                seconds=history.seconds,
                scores=dict(zip(names, scores, strict=True)),
            )
        )
        history.loss_sum = history.seconds = 0.0


def _loss_sum(steps: list[Tensor], last: int) -> float:
    """Of the steps up to the `last`, each a loss and a gradient's norm. Workers agree on the norms."""
    losses, norms = zip(*torch.stack(steps).tolist(), strict=True)
    for step, norm in enumerate(norms, last - len(steps) + 1):
        if not math.isfinite(norm):
            raise DivergenceError(f"training diverged at step {step}: try a lower learning_rate")
    return sum(losses)


def _seed_step(seed: int, step: int, rank: int, on_gpu: bool) -> None:
    """Give dropout a stream that differs between workers, and that a resumed run finds again."""
    state = derived_seed(seed, step, rank)
    (torch.cuda.manual_seed if on_gpu else torch.default_generator.manual_seed)(state)
