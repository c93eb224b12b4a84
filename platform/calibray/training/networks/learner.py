"""The learner and the predictor of a PyTorch network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from calibray.errors import InputError
from calibray.inference.sharing import Mapper
from calibray.inference.statistics.protocol import Statistic
from calibray.storage.columns import to_array
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.history import Epoch, History
from calibray.training.learners import CHECKPOINT, Fit, Trainer
from calibray.training.networks.checkpoints import read_outcome, weights_of
from calibray.training.networks.feed import Feed
from calibray.training.networks.gpus import best_device
from calibray.training.networks.heads import MeanHead
from calibray.training.networks.loop import Training
from calibray.training.networks.network import Network
from calibray.training.predictions import Predictions
from calibray.training.regressors.learners import BoostedTrees
from calibray.training.regressors.moments import Spread, fit_spread
from calibray.training.settings import BoostingSettings, TrainingSettings, TreeSettings
from calibray.training.weighting import training_weights

WEIGHTS = "weights.safetensors"
REPLAY_STEPS = 3

# The variance about a network's mean is a smooth function of that mean, and held-out rows may be few.
_SPREAD_TREES = BoostedTrees(BoostingSettings(variance=TreeSettings(trees=150, learning_rate=0.04)))


@dataclass(frozen=True)
class NetworkLearner:
    """A network to train.

    Attributes:
        fits_variance: take the variance from residuals, even if the network learns one.
    """

    build: Callable[[], Network]
    settings: TrainingSettings
    fits_variance: bool = False
    can_store = True
    signature = ""

    @property
    def training_settings(self) -> TrainingSettings:
        return self.settings

    @property
    def posterior(self) -> Statistic | None:
        return self.build().head.posterior

    def replay(self, rows: pa.Table) -> NDArray[np.float64]:
        """The losses over a few plain steps, which no change in calibray's own loop or optimisers affects."""
        network, losses = self.build(), []
        for _ in range(REPLAY_STEPS):
            network.zero_grad()
            losses.append(network(rows))
            losses[-1].mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            with torch.no_grad():
                for each in (each for each in network.parameters() if each.grad is not None):
                    each.sub_(0.1 * cast(Tensor, each.grad))
        return torch.column_stack([*losses, network.judge(rows)[:, 1]]).detach().double().numpy()

    def learn(self, fit: Fit, mapper: Mapper, trainer: Trainer) -> tuple[NetworkPredictor, list[Epoch]]:
        training = self.training(fit.train, fit.validation, fit.column, fit.seed, fit.folder)
        try:
            self.build()(next(training.feed.validation_batches()).slice(0, 2))
        except (RuntimeError, TypeError, ValueError) as error:
            # Under Ray Train the same fault would come minutes later, after every restart.
            raise InputError(f"cannot run on the data: {error}") from None
        trainer(replace(training, curves=fit.curves))
        predictor, history = self.finish(training)
        return predictor, history.epochs

    def training(
        self, train: Dataset, validation: Dataset, column: str, seed: int, folder: Location
    ) -> Training:
        feed = Feed(train, validation, column, self.settings.batch_size, seed)
        return Training(self.build, feed, self.settings, folder / CHECKPOINT)

    def finish(self, training: Training) -> tuple[NetworkPredictor, History]:
        """The predictor that a finished training gives.

        A network that learnt only the mean gets its variance here, from the residuals of the validation
        rows, on which it took no step.
        """
        weights, history = read_outcome(training.checkpoint)
        network = self._network(weights)
        if not self._has_spread(network):
            return NetworkPredictor(network), history
        means, thetas, shares = [], [], []
        for batch in training.feed.validation_batches():
            means.append(network.predict(batch["inputs"].combine_chunks()).mean)
            thetas.append(to_array(batch["theta"]))
            shares.append(training_weights(batch))
        scales = network.head.scales
        mean, theta = scales.from_theta(np.concatenate(means)), scales.from_theta(np.concatenate(thetas))
        spread = fit_spread(
            mean, theta - mean, _SPREAD_TREES.fit_variance, scales=scales, weights=np.concatenate(shares)
        )
        return NetworkPredictor(network, spread), history

    def read(self, folder: Location) -> NetworkPredictor:
        try:
            network = self._network(safetensors.torch.load((folder / WEIGHTS).read_bytes()))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{folder / WEIGHTS}: does not fit this network: {error}") from None
        spread = _SPREAD_TREES.read_spread(folder) if self._has_spread(network) else None
        return NetworkPredictor(network, spread)

    def _has_spread(self, network: Network) -> bool:
        return self.fits_variance or isinstance(network.head, MeanHead)

    def _network(self, weights: dict[str, Tensor]) -> Network:
        network = self.build()
        network.load_state_dict(weights)
        return network


@dataclass(frozen=True)
class NetworkPredictor:
    network: Network
    spread: Spread | None = None

    @property
    def posterior(self) -> Statistic | None:
        return self.network.head.posterior

    def on(self, device: str | None) -> Self:
        self.network.to(device or best_device())
        return self

    def predict(self, inputs: pa.Array) -> Predictions:
        predictions = self.network.predict(inputs)
        if self.spread is None:
            return predictions
        learnt = self.spread.scales.from_theta(predictions.mean)
        return replace(predictions, covariance=self.spread.moments(learnt, learnt).variance)

    def write(self, folder: Location) -> None:
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(weights_of(self.network)))
        if self.spread is not None:
            _SPREAD_TREES.write_spread(self.spread, folder)
