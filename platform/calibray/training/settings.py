"""What a job says about how its models learn. Importing this loads no learning library."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Booster = Literal["xgboost", "lightgbm", "scikit-learn"]


class Settings(BaseModel):
    """Settings are fixed once read, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TreeSettings(Settings):
    """One ensemble of boosted trees.

    Attributes:
        l2: the penalty λ on leaf values.
        leaf_rows: the fewest rows in a leaf.
        row_share: of the rows, drawn anew for each tree. Below 1, predictions have fewer ties, and ties make
            sets overcover. scikit-learn's booster always takes every row.
    """

    trees: int = Field(default=100, ge=1, le=100_000)
    depth: int = Field(default=2, ge=1, le=16)
    l2: float = Field(default=1.0, ge=0)
    learning_rate: float = Field(default=0.1, gt=0, le=1)
    leaf_rows: int = Field(default=20, ge=1)
    row_share: float = Field(default=0.5, gt=0, le=1)


class BoostingSettings(Settings):
    """Boosted trees for the mean and for the variance.

    Attributes:
        variance_loss: both estimate the mean squared residual; `gamma` cannot predict a negative one.
        folds: of the cross-fitting that gives out-of-sample residuals.
    """

    booster: Booster = "xgboost"
    mean: TreeSettings = TreeSettings()
    variance: TreeSettings = TreeSettings()
    variance_loss: Literal["gamma", "squared_error"] = "gamma"
    folds: int = Field(default=3, ge=2, le=100)


class TrainingSettings(Settings):
    """How a network learns.

    Attributes:
        epoch_rows: the rows in an epoch, whatever the size of the data. By default an epoch is one pass.
        batch_size: rows in a step, over all workers together.
        optimiser: `muon` orthogonalises the steps of weight matrices, and leaves the rest to AdamW.
        learning_rate: the schedule's peak.
        schedule: after the warm-up, `one_cycle` falls to zero along half a cosine, and `linear` along a
            line. `plateau` multiplies the rate by `plateau_factor` whenever `plateau_epochs` have passed
            without a lower validation loss.
        warm_up: the share of the steps in which the rate rises.
        gradient_limit: a longer gradient is scaled down to this norm.
        workers: by default one for each GPU, or up to four on CPUs.
        device: `auto` takes GPUs when the cluster has any that PyTorch can use.
        precision: `auto` lets a long training use bfloat16 in hidden layers, on devices that have it.
    """

    epochs: int = Field(default=10, ge=1)
    epoch_rows: int | None = Field(default=None, ge=1)
    batch_size: int = Field(default=128, ge=1)
    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: float = Field(default=3e-3, gt=0)
    schedule: Literal["one_cycle", "linear", "plateau"] = "one_cycle"
    warm_up: float = Field(default=0.1, ge=0, lt=1)
    plateau_epochs: int = Field(default=75, ge=1)
    plateau_factor: float = Field(default=0.3, gt=0, lt=1)
    weight_decay: float = Field(default=0.0, ge=0)
    gradient_limit: float | None = Field(default=1.0, gt=0)
    workers: int | None = Field(default=None, ge=1)
    device: Literal["auto", "cpu", "gpu"] = "auto"
    precision: Literal["auto", "float32"] = Field(default="auto", exclude_if=lambda it: it == "auto")

    def check_batch_norm(self) -> None:
        """For a network that normalises its batches."""
        if self.batch_size < 2:
            raise ValueError("training.batch_size: batch normalisation needs at least 2 rows")


ONE_CPU = TrainingSettings(epochs=1, device="cpu")
"""What a model needs that is fitted in one go."""
