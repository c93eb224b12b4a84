"""The settings of the four muon models."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, model_validator

from calibray.muon.networks.direction import Direction
from calibray.pipeline.tasks import ModelChoice
from calibray.training.settings import BoostingSettings, Settings, TrainingSettings


class FeatureSettings(BoostingSettings):
    """Boosted trees on the 28 features.

    Attributes:
        true_entry: measure from the simulation's entry point, as the paper does. Real data has none.
    """

    true_entry: bool = False


class CnnSettings(Settings):
    """The CNN of Kieseler et al. The published one has both options.

    Attributes:
        batch_norm: normalise each block's channels before both of its activations.
        features: give the dense layers the 28 features too, standardised by a batch normalisation.
    """

    batch_norm: bool = False
    features: bool = False
    training: TrainingSettings = TrainingSettings()

    @model_validator(mode="after")
    def _has_a_batch(self) -> CnnSettings:
        if self.batch_norm or self.features:
            self.training.check_batch_norm()
        return self


class TrackSettings(Settings):
    """The track network.

    Attributes:
        width: channels in each layer's state.
        blocks: residual convolutions along z, over three layers each.
        learn_from_truth: where T has the columns `x` and `charge`, use them as a second training target,
            which teaches the network to place the track. Predictions never depend on them.
        variance: that of the learnt `density`, or a function of the mean that is fitted to held-out
            `residuals`, as for the paper's CNN.
        direction: what is known of the muons' angle. A job takes it from T's conditions unless it is given.
    """

    width: int = Field(default=48, ge=4, le=1024)
    blocks: int = Field(default=2, ge=0, le=16)
    learn_from_truth: bool = False
    variance: Literal["density", "residuals"] = "density"
    direction: Direction | None = None
    training: TrainingSettings = TrainingSettings()


class MuonModels(ModelChoice):
    sum: BoostingSettings | None = None
    features: FeatureSettings | None = None
    cnn: CnnSettings | None = None
    track: TrackSettings | None = None

    @property
    def direction(self) -> Direction:
        """The one that `track` expects; by default, along z exactly."""
        return (self.track.direction if self.track else None) or Direction()
