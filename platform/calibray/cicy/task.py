"""The task of learning Hodge numbers: how rows are read, and which networks learn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field

from calibray.cicy import kernels
from calibray.cicy.canonical import canonical_forms
from calibray.cicy.geometry.graph import are_direct_products, dimensions
from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.networks.settings import EquivariantSettings, MinerSettings
from calibray.cicy.reading.nesting import MatrixError
from calibray.cicy.reading.records import name_of
from calibray.cicy.reading.validation import valid_batch
from calibray.errors import InputError, naming
from calibray.inference.parameters import Parameter
from calibray.pipeline.tasks import Model, ModelChoice
from calibray.storage.datasets import Batch
from calibray.storage.tables import numeric_column
from calibray.training.settings import Settings

Dimension = Annotated[int, Field(ge=3, le=4)]

FOLDS = {3: "three-fold", 4: "four-fold"}
LARGEST_LABEL = 1_000_000
# Any other setting of a network may change what it sees of a matrix.
LEARNING_ONLY = {"training", "loss_weights", "width", "blocks", "filter_share"}
# A random linear form modulo 2⁶⁴: among a million matrices, two share a digest with a chance below 10⁻⁶.
_DIGEST_WEIGHTS = np.random.PCG64(0).random_raw((kernels.MAX_ROWS, kernels.MAX_COLUMNS))


class HodgeNumber(Parameter, frozen=True):
    def __init__(self, name: str) -> None:
        super().__init__(name, (0, LARGEST_LABEL))

    def read(self, batch: Batch) -> NDArray[np.float64]:
        """The labels in a batch of rows, with NaN where there is none."""
        with naming(batch.file):
            values = numeric_column(batch.table, self.name)
        low, high = self.bounds
        is_valid = np.isnan(values) | ((values == values.round()) & (low <= values) & (values <= high))
        for row in np.flatnonzero(~is_valid)[:1]:
            cause = f"must be a whole number from {low:,} to {high:,}, not {values[row]:g}"
            raise InputError(f"{batch.place(row)}: {self.name} {cause}")
        # The published three-folds say "no label" with zeros, and h11 is never really 0.
        return np.where(values == 0, np.nan, values) if self.name == "h11" else values


@dataclass(frozen=True)
class Manifolds:
    """Valid matrices, and the rows that they came from."""

    matrices: kernels.Batch
    source: Batch


class CicyModels(ModelChoice):
    miner: MinerSettings | None = None
    equivariant: EquivariantSettings | None = None


class CicyTask(Settings):
    """The Hodge numbers of complete intersection Calabi-Yau manifolds of one dimension."""

    dimension: Dimension
    models: CicyModels

    @property
    def parameters(self) -> Sequence[Parameter]:
        return [HodgeNumber(name) for name in HODGE_NAMES[self.dimension]]

    @property
    def nuisance(self) -> Sequence[Parameter]:
        return ()

    @property
    def model_names(self) -> Sequence[str]:
        return self.models.names

    @property
    def watch(self) -> None:
        return None

    def observe(self, batch: Batch) -> Manifolds:
        with naming(batch.file):
            if (column := name_of("matrix", batch.table.column_names)) is None:
                raise InputError(
                    f"has no column 'matrix'; its columns are {', '.join(batch.table.column_names)}"
                )
        try:
            matrices = valid_batch(batch.table[column])
            self.check_dimension(matrices, "the job's dimension is")
        except MatrixError as error:
            raise _placed(error, batch) from None
        return Manifolds(matrices, batch)

    def check_dimension(self, matrices: kernels.Batch, expectation: str) -> None:
        found = dimensions(matrices)
        for index in np.flatnonzero(found != self.dimension)[:1]:
            raise MatrixError(int(index), f"is a {FOLDS[found[index]]}, but {expectation} {self.dimension}")

    def identify(self, observations: Manifolds) -> NDArray[np.uint64]:
        """A digest that all permutations of a matrix share. A direct product, which no model sees, gets 0."""
        forms = canonical_forms(observations.matrices)
        weights = _DIGEST_WEIGHTS[: forms.shape[1], : forms.shape[2]]
        digests = np.einsum("nra,ra->n", forms.astype(np.uint64), weights)
        return np.where(are_direct_products(forms), np.uint64(0), digests)

    def encode(self, name: str, matrices: kernels.Batch) -> pa.Array:
        return getattr(self.models, name).encode(matrices, self.dimension)

    def model(self, name: str) -> Model:
        # PyTorch loads only once a model is wanted.
        from calibray.training.networks.learner import NetworkLearner

        settings = getattr(self.models, name)
        learner = NetworkLearner(partial(settings.build, self.dimension), settings.training)
        return Model(partial(self._encode_rows, name), learner, settings.model_dump(exclude=LEARNING_ONLY))

    def description(self, name: str) -> dict[str, Any]:
        return self.model_dump(mode="json", include={"dimension": True, "models": {name}})

    def _encode_rows(self, name: str, manifolds: Manifolds) -> pa.Array:
        try:
            return self.encode(name, manifolds.matrices)
        except MatrixError as error:
            raise _placed(error, manifolds.source) from None


def _placed(error: MatrixError, batch: Batch) -> InputError:
    return InputError(f"{batch.place(error.index)}: {error.cause}")
