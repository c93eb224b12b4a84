"""What a job says about the two networks, and what each sees of a matrix. Importing this loads no PyTorch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from calibray.cicy.canonical import canonical_forms
from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.kernels import Batch
from calibray.cicy.networks.circuit import entry_column
from calibray.cicy.reading.nesting import MatrixError
from calibray.storage.columns import to_column
from calibray.training.settings import Settings, TrainingSettings

if TYPE_CHECKING:
    from calibray.training.networks.network import Network

# The largest matrix of each list.
PADDED = {3: (12, 15), 4: (16, 20)}


class LossWeights(Settings):
    """Each Hodge number's weight in the loss. One that is left out has the network's own."""

    h11: float | None = Field(default=None, ge=0)
    h21: float | None = Field(default=None, ge=0)
    h31: float | None = Field(default=None, ge=0)
    h22: float | None = Field(default=None, ge=0)


class _NetworkSettings(Settings):
    own_weights: ClassVar[dict[int, tuple[float, ...]]]

    loss_weights: LossWeights = LossWeights()
    training: TrainingSettings

    def weights(self, dimension: int) -> list[float]:
        """Of each Hodge number of this dimension, in the loss."""
        given = self.loss_weights.model_dump(exclude_none=True)
        own = dict(zip(HODGE_NAMES[dimension], self.own_weights[dimension], strict=True))
        if extra := sorted(given.keys() - own.keys()):
            raise ValueError(f"loss_weights: three-folds have only h11 and h21, not {extra[0]}")
        if not any((own | given).values()):
            raise ValueError("loss_weights: with all of them 0, nothing would be learnt")
        return list((own | given).values())

    @model_validator(mode="before")
    @classmethod
    def _keep_own_training(cls, content: Any) -> Any:
        """A job that sets some of `training` leaves the rest at this network's defaults."""
        if isinstance(content, dict) and isinstance(content.get("training"), dict):
            return content | {"training": dict(cls.model_fields["training"].default) | content["training"]}
        return content


class MinerSettings(_NetworkSettings):
    """CICYMiner. The defaults are those of Erbin, Finotello and Tamaazousti (2022), for four-folds.

    Attributes:
        filter_share: of the published number of filters, for a cheaper network of the same shape.
    """

    own_weights: ClassVar = {3: (0.17, 0.83), 4: (0.05, 0.3, 0.25, 0.35)}

    filter_share: float = Field(default=1.0, gt=0, le=4)
    training: TrainingSettings = TrainingSettings(
        epochs=300, batch_size=64, learning_rate=1e-3, schedule="plateau", warm_up=0, gradient_limit=None
    )

    @model_validator(mode="after")
    def _has_a_batch(self) -> MinerSettings:
        self.training.check_batch_norm()
        return self

    def encode(self, batch: Batch, dimension: int) -> pa.Array:
        """Each matrix in its canonical form, padded with zeros."""
        rows, columns = PADDED[dimension]
        forms = np.pad(canonical_forms(batch), ((0, 0), (0, rows), (0, columns)))
        if (beyond := forms[:, rows:].any((1, 2)) | forms[:, :, columns:].any((1, 2))).any():
            cause = f"miner takes at most {rows} rows and {columns} columns; equivariant takes any size"
            raise MatrixError(int(beyond.argmax()), cause)
        return to_column(forms[:, :rows, :columns])

    def build(self, dimension: int) -> Network:
        from calibray.cicy.networks.heads import MinerHead
        from calibray.cicy.networks.miner import Miner

        head = MinerHead(HODGE_NAMES[dimension], self.weights(dimension))
        # The largest entry of a list is that of its hypersurface in one projective space.
        return Miner(head, PADDED[dimension], dimension + 2, self.filter_share)


class EquivariantSettings(_NetworkSettings):
    """The equivariant network.

    Attributes:
        width: channels in each entry's state.
        blocks: rounds in which entries hear from one another.
    """

    # h22 follows from the other three, so by default it has no term of its own.
    own_weights: ClassVar = {3: (1, 1), 4: (1, 1, 1, 0)}

    width: int = Field(default=64, ge=4, le=1024, multiple_of=4)
    blocks: int = Field(default=6, ge=0, le=64)
    training: TrainingSettings = TrainingSettings(
        optimiser="muon",
        learning_rate=6e-3,
        schedule="linear",
        warm_up=0.03,
        weight_decay=0.05,
    )

    def encode(self, batch: Batch, dimension: int) -> pa.Array:
        return entry_column(batch)

    def build(self, dimension: int) -> Network:
        from calibray.cicy.networks.equivariant import Equivariant
        from calibray.cicy.networks.heads import EquivariantHead

        head = EquivariantHead(HODGE_NAMES[dimension], self.weights(dimension))
        return Equivariant(head, self.width, self.blocks)
