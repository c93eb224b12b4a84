"""A convolution in three dimensions with few channels, in a form that suits a GPU.

A GPU multiplies tiles of about a hundred channels, so eight channels leave it nearly idle. With channels
last, the cells along y and their channels lie side by side in memory. Taken together they are the channels
of a convolution in z and x alone, whose weights form a band. That is several times the multiplications, but
they fill the tiles. The result is the same, to rounding.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class FoldedConvolution(nn.Conv3d):
    """Of `(events, channels, z, x, y)`. A processor gains nothing from folding, and takes the plain way."""

    def forward(self, state: Tensor) -> Tensor:
        if state.is_cuda:
            return self.folded(state)
        if min(state.shape[2:]) >= max(self.kernel_size):
            return super().forward(state)
        # In bfloat16, oneDNN gets the weights' gradient wrong if the kernel is longer than an axis.
        with torch.autocast("cpu", enabled=False):
            return super().forward(state.to(self.weight.dtype))

    def folded(self, state: Tensor) -> Tensor:
        # Each output cell's window of input cells, as an indicator of shape (inputs, outputs, kernel).
        cells = torch.eye(state.shape[4], dtype=state.dtype, device=state.device)
        band = F.pad(cells, 2 * [int(self.padding[2])]).unfold(1, self.kernel_size[2], self.stride[2])
        weight = torch.einsum("yvk,oizxk->vozxyi", band, self.weight).flatten(4).flatten(0, 1)
        bias = None if self.bias is None else self.bias.repeat(band.shape[1])
        planes = state.movedim(1, -1).flatten(3).movedim(-1, 1)
        result = F.conv2d(planes, weight.movedim(-1, 1), bias, self.stride[:2], self.padding[:2])
        return result.movedim(1, -1).unflatten(3, (-1, self.out_channels)).movedim(-1, 1)
