"""What every learner offers, whether it trains a network or fits ordinary regressors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.inference.sharing import Mapper
from calibray.inference.statistics.protocol import Statistic
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.history import Epoch
from calibray.training.predictions import Predictor
from calibray.training.scales import Scales
from calibray.training.settings import TrainingSettings

if TYPE_CHECKING:
    from calibray.training.networks.loop import Training

CHECKPOINT = "checkpoint.safetensors"

Trainer = Callable[["Training"], object]
"""Takes a network's training to its last checkpoint."""


@dataclass(frozen=True)
class Fit:
    """One model's fit to rows that hold `theta`, its inputs in `column`, and any columns of `weighting`.

    Attributes:
        scales: on which a regressor learns θ. A network's are those of its head.
        spares_validation: regressors, which choose no epoch, fit to the validation rows too unless so told.
        folder, curves: where a network keeps its checkpoint, and its learning curves for TensorBoard.
        is_repeat: it helps to measure the spread over seeds, so the seed replaces a regressor's own.
    """

    train: Dataset
    validation: Dataset
    column: str
    scales: Scales
    seed: int
    spares_validation: bool
    folder: Location
    curves: Location
    is_repeat: bool = False


class Learner(Protocol):
    @property
    def training_settings(self) -> TrainingSettings:
        """Its epochs, device and workers."""

    @property
    def posterior(self) -> Statistic | None:
        """The statistic that reads `Predictions.posterior`, if the model learns one."""

    @property
    def can_store(self) -> bool: ...

    @property
    def signature(self) -> str:
        """The settings in a user's code that a `replay` on few rows might not show."""

    def replay(self, rows: pa.Table) -> NDArray[np.float64]:
        """What a short fit to `inputs` and `theta` gives for each row, drawing from the global streams."""

    def learn(self, fit: Fit, mapper: Mapper, trainer: Trainer) -> tuple[Predictor, list[Epoch]]: ...

    def read(self, folder: Location) -> Predictor:
        """What its predictor wrote there."""
