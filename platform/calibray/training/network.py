"""A network as the training loop sees it: a body that reads rows, and a head that speaks of θ."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from calibray.storage.columns import to_array
from calibray.training.heads import Head
from calibray.training.predictions import Predictions


class Network(nn.Module):
    """Subclasses define `outputs`, and `collate` if their rows are not plain arrays.

    A row's loss must not depend on the other rows of its batch. That is what makes a step the same for
    any number of workers.
    """

    prediction_rows = 512

    def __init__(self, head: Head) -> None:
        super().__init__()
        self.head = head

    def collate(self, inputs: pa.Array) -> list[Tensor]:
        """The arguments of `outputs`, from a batch of stored rows."""
        return [torch.from_numpy(to_array(inputs).astype(np.float32))]

    def outputs(self, *tensors: Tensor) -> Tensor:
        """`head.width` numbers for each row."""
        raise NotImplementedError

    def losses(self, theta: Tensor, *tensors: Tensor) -> Tensor:
        return self.head.loss(self.outputs(*tensors), theta)

    def forward(self, batch: pa.Table) -> Tensor:
        """The loss of each row of a table with columns `inputs` and `theta`."""
        theta = torch.tensor(to_array(batch["theta"]), device=self.head.centre.device)
        return self.losses(theta, *self._tensors(batch["inputs"].combine_chunks()))

    @torch.no_grad()
    def predict(self, inputs: pa.Array) -> Predictions:
        self.eval()
        step = self.prediction_rows
        outputs = [self.outputs(*self._tensors(inputs[at : at + step])) for at in range(0, len(inputs), step)]
        return self.head.predict(torch.cat(outputs))

    def _tensors(self, inputs: pa.Array) -> list[Tensor]:
        return [tensor.to(self.head.centre.device) for tensor in self.collate(inputs)]


class ModuleNetwork(Network):
    """A user's module from a batch of rows to `(n, features)`, and a linear layer from there to the head."""

    def __init__(self, body: nn.Module, features: int, head: Head) -> None:
        super().__init__(head)
        self.body, self.last = body, nn.Linear(features, head.width)

    def outputs(self, *tensors: Tensor) -> Tensor:
        return self.last(self.body(*tensors))
