"""The learning rate, which follows from the history alone, so that a resumed run finds it again."""

import math
from collections.abc import Sequence

from calibray.training.history import Epoch
from calibray.training.settings import TrainingSettings


def learning_rate(settings: TrainingSettings, fraction: float, epochs: Sequence[Epoch]) -> float:
    """The rate after this fraction of the steps, and these epochs.

    >>> settings = TrainingSettings(learning_rate=1, warm_up=0.2)
    >>> [round(learning_rate(settings, fraction, []), 3) for fraction in (0.1, 0.2, 0.6, 1.0)]
    [0.5, 1.0, 0.5, 0.0]
    """
    fallen = (fraction - settings.warm_up) / (1 - settings.warm_up)
    if fallen < 0:
        share = fraction / settings.warm_up
    elif settings.schedule == "one_cycle":
        share = (1 + math.cos(math.pi * fallen)) / 2
    elif settings.schedule == "linear":
        share = 1 - fallen
    else:
        share = settings.plateau_factor ** _plateaus(epochs, settings.plateau_epochs)
    return settings.learning_rate * share


def _plateaus(epochs: Sequence[Epoch], patience: int) -> int:
    """How often `patience` epochs in a row have failed to lower the validation loss."""
    best, waited, plateaus = math.inf, 0, 0
    for epoch in epochs:
        waited = 0 if epoch.validation_loss < best else waited + 1
        best = min(best, epoch.validation_loss)
        if waited == patience:
            waited, plateaus = 0, plateaus + 1
    return plateaus
