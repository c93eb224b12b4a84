"""All that training needs in order to go on, in one file that is replaced whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import safetensors.torch
import torch
from torch import Tensor, nn

from calibray.storage.locations import Location
from calibray.training.history import History


@dataclass
class TrainingState:
    """The schedule, the order of the rows and the random streams all follow from `history.step`.

    Attributes:
        best: the weights after the epoch with the lowest validation loss.
    """

    network: nn.Module
    optimisers: Sequence[torch.optim.Optimizer]
    history: History = field(default_factory=History)
    best: dict[str, Tensor] = field(default_factory=dict)

    def save(self, file: Location) -> None:
        tensors = {f"network/{name}": tensor for name, tensor in weights_of(self.network).items()}
        tensors |= {f"best/{name}": tensor for name, tensor in self.best.items()}
        for index, (optimiser, parameter) in enumerate(self._parameters()):
            moments = optimiser.state.get(parameter, {})
            tensors |= {f"optimiser/{index}/{name}": _copy(tensor) for name, tensor in moments.items()}
        tensors["history"] = torch.frombuffer(
            bytearray(self.history.model_dump_json(), "utf-8"), dtype=torch.uint8
        )
        file.write_bytes(safetensors.torch.save(tensors))

    def restore(self, file: Location) -> None:
        tensors = safetensors.torch.load(file.read_bytes())
        self.network.load_state_dict(_under("network/", tensors))
        self.best, self.history = _under("best/", tensors), _history(tensors)
        for index, (optimiser, parameter) in enumerate(self._parameters()):
            for name, tensor in _under(f"optimiser/{index}/", tensors).items():
                # The fused optimiser walks a moment and its parameter in memory order, so layouts must match.
                like = parameter.new_empty(()) if name == "step" else torch.empty_like(parameter)
                optimiser.state[parameter][name] = like.copy_(tensor)

    def _parameters(self) -> Iterator[tuple[torch.optim.Optimizer, Tensor]]:
        for optimiser in self.optimisers:
            yield from ((optimiser, each) for group in optimiser.param_groups for each in group["params"])


def read_outcome(file: Location) -> tuple[dict[str, Tensor], History]:
    """The best weights of a finished training, and its history."""
    tensors = safetensors.torch.load(file.read_bytes())
    return _under("best/", tensors), _history(tensors)


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    """A copy that can be stored."""
    return {name: _copy(tensor) for name, tensor in network.state_dict().items()}


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


def _under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _history(tensors: dict[str, Tensor]) -> History:
    return History.model_validate_json(tensors["history"].numpy().tobytes())
