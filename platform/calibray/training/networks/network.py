"""A network as the training loop sees it: a body that reads rows, and a head that predicts θ."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from calibray.storage.columns import to_array
from calibray.training.networks.heads import Head
from calibray.training.predictions import Predictions
from calibray.training.weighting import training_weights


class Network(nn.Module):
    """Subclasses define `outputs`, and `collate` if their rows are not plain arrays.

    A row's loss may depend on the other rows of its batch only through `workers.BatchNorm`. That is what
    makes a step the same for any number of workers.

    Attributes:
        is_static: every batch gives tensors of the same shapes, and no Python branch reads their values.
            A GPU can then replay a recorded step.
        is_mixed: set by the training loop, for the layers that are under `reduced_precision`.
    """

    prediction_rows = 512
    is_static = False
    is_mixed = False

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def reduced_precision(self) -> torch.autocast:
        """For hidden layers that can do with 8 significant bits. Validation and predictions never do."""
        is_on = self.is_mixed and self.training
        # A recorded step would go on using the weights that the cache held.
        return torch.autocast(self.device.type, torch.bfloat16 if is_on else None, is_on, cache_enabled=False)

    def collate(self, inputs: pa.Array) -> list[Tensor]:
        """The arguments of `outputs`, from a batch of stored rows."""
        return [torch.from_numpy(to_array(inputs).astype(np.float32))]

    def outputs(self, *tensors: Tensor) -> Tensor:
        """`head.width` numbers for each row."""
        raise NotImplementedError

    def adapt(self, batches: Iterator[pa.Table]) -> None:
        """Before the first step, set any fixed scales from the first batch. Every worker gets all of it."""

    def losses(self, theta: Tensor, *tensors: Tensor) -> Tensor:
        return self.head.loss(self.outputs(*tensors), theta)

    def weighted_losses(self, weight: Tensor, theta: Tensor, *tensors: Tensor) -> Tensor:
        return weight * self.losses(theta, *tensors)

    def forward(self, batch: pa.Table) -> Tensor:
        """The loss of each row of a table with columns `inputs` and `theta`, times any `weight`."""
        return self.weighted_losses(*self.arguments(batch))

    def arguments(self, batch: pa.Table) -> list[Tensor]:
        """Those of `weighted_losses`, on this network's device."""
        theta = torch.tensor(to_array(batch["theta"]))
        weight = torch.tensor(training_weights(batch), dtype=torch.float32)
        return self._moved([weight, theta, *self.collate(batch["inputs"].combine_chunks())])

    @torch.no_grad()
    def judge(self, batch: pa.Table) -> Tensor:
        """Each row's weight, and that times the head's loss and times each of its scores."""
        theta = torch.tensor(to_array(batch["theta"]), device=self.device)
        output = self._evaluated(batch["inputs"].combine_chunks())
        weight = torch.tensor(training_weights(batch)[:, None], dtype=torch.float32, device=self.device)
        judged = torch.column_stack([self.head.loss(output, theta), self.head.scores(output, theta)])
        return torch.column_stack([weight, weight * judged])

    @torch.no_grad()
    def predict(self, inputs: pa.Array) -> Predictions:
        # A GPU's convolutions would round to TensorFloat-32, and predict otherwise than a CPU's.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return self.head.predict(self._evaluated(inputs))

    def _evaluated(self, inputs: pa.Array) -> Tensor:
        self.eval()
        step = self.prediction_rows
        parts = (self.collate(inputs[at : at + step]) for at in range(0, len(inputs), step))
        return torch.cat([self.outputs(*self._moved(tensors)) for tensors in parts])

    def _moved(self, tensors: list[Tensor]) -> list[Tensor]:
        device = self.device
        return [tensor.to(device, non_blocking=True) for tensor in tensors]


class ModuleNetwork(Network):
    """A user's module from a batch of rows to `(n, features)`, and a linear layer from there to the head."""

    def __init__(self, body: nn.Module, features: int, head: Head) -> None:
        super().__init__(head)
        self.body, self.last = body, nn.Linear(features, head.width)

    def outputs(self, *tensors: Tensor) -> Tensor:
        return self.last(self.body(*tensors))
