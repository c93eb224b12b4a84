"""AdamW, and Muon for weight matrices."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from calibray.training.settings import TrainingSettings

# A matrix with fewer rows or columns is an output layer or the like, which AdamW serves better.
MUON_LEAST_SIDE = 16
MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5


def optimisers_for(network: nn.Module, settings: TrainingSettings) -> list[Optimizer]:
    """Between them, they hold each of the network's parameters once."""
    if settings.optimiser == "adamw":
        return [AdamW(network.parameters(), weight_decay=settings.weight_decay, fused=True)]
    by_shape: dict[torch.Size, list[nn.Parameter]] = defaultdict(list)
    others: list[nn.Parameter] = []
    for parameter in network.parameters():
        is_matrix = parameter.ndim == 2 and min(parameter.shape) >= MUON_LEAST_SIDE
        (by_shape[parameter.shape] if is_matrix else others).append(parameter)
    adam = AdamW([{"params": others}], betas=(0.9, 0.98), weight_decay=0, fused=True)
    return [adam, MuonOptimiser(by_shape.values(), settings.weight_decay)] if by_shape else [adam]


class MuonOptimiser(Optimizer):
    """Nesterov momentum, orthogonalised (Jordan et al., 2024), with steps of the size of AdamW's.

    PyTorch's own Muon works in bfloat16, which is fifty times slower on CPUs that lack it, and on one
    matrix at a time. Here each group holds matrices of one shape, which share their products.
    """

    def __init__(self, groups: Iterable[list[nn.Parameter]], weight_decay: float) -> None:
        super().__init__([{"params": group} for group in groups], {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not (weights := [each for each in group["params"] if each.grad is not None]):
                continue
            for each in weights:
                if not self.state[each]:
                    self.state[each]["momentum"] = torch.zeros_like(each)
            momenta, gradients = [self.state[w]["momentum"] for w in weights], [w.grad for w in weights]
            torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
            steps = orthogonalised(torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM))
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            size = 0.2 * max(weights[0].shape) ** 0.5
            torch._foreach_add_(weights, steps.contiguous().unbind(), alpha=-group["lr"] * size)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each matrix with its singular vectors kept, and its singular values brought to between 0.6 and 1.2."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
