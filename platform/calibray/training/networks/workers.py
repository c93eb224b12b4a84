"""What the workers of one training share. Without a process group, there is one worker."""

import torch
import torch.distributed as distributed
from torch import Tensor, nn


def place() -> tuple[int, int]:
    """This worker's rank, and the number of workers."""
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


def summed(tensor: Tensor) -> Tensor:
    """The sum over all workers, through which gradients flow."""
    return tensor if place()[1] == 1 else _Sum.apply(tensor)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: object, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: object, gradient: Tensor) -> Tensor:
        return summed(gradient)


def replicate(network: nn.Module) -> nn.Module:
    """The network, made to average its gradients with the other workers' if there are any."""
    if place()[1] == 1:
        return network
    return nn.parallel.DistributedDataParallel(
        network, forward_sync_buffers=False, gradient_as_bucket_view=True
    )


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis, over the whole batch however many workers share it.

    PyTorch's `SyncBatchNorm` does this on GPUs only.
    """

    def forward(self, state: Tensor) -> Tensor:
        rows = state.flatten(0, -2)
        if not self.training or place()[1] == 1:
            return super().forward(rows).view_as(state)
        # Half precision cannot even count the rows.
        rows = rows.float()
        sums = summed(torch.cat([rows.sum(0), rows.new_full((1,), len(rows))]))
        count = sums[-1].detach()
        mean = sums[:-1] / count
        centred = rows - mean
        variance = summed(centred.square().sum(0)) / count
        assert self.running_mean is not None
        assert self.running_var is not None
        assert self.momentum is not None
        self.running_mean.lerp_(mean.detach(), self.momentum)
        self.running_var.lerp_(variance.detach() * count / (count - 1), self.momentum)
        normalised = torch.addcmul(self.bias, centred, self.weight * (variance + self.eps).rsqrt())
        return normalised.view_as(state).to(state.dtype)
