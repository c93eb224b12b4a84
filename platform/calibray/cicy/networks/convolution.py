"""A same-padded convolution whose kernel is as long as its axis, with few multiplications.

On an axis of length m, it is a circular convolution of length n = m + m // 2, which a Fourier transform
makes diagonal. With Gauss's three real products for each complex one, that leaves about 1.5 n products of
channel matrices in place of m²: 35 against 256 for m = 16. The result is the same, to rounding.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class WholeAxisConvolution(nn.Module):
    """y[i] = bias + Σ_t x[i + t − (m − 1) // 2] weight[t], along the first axis of `(m, ..., channels)`."""

    of_input: Tensor
    of_kernel: Tensor
    to_output: Tensor

    def __init__(self, length: int, inputs: int, outputs: int) -> None:
        super().__init__()
        # Glorot's uniform initialisation, as in Keras, where CICYMiner was written.
        limit = (6 / (length * (inputs + outputs))) ** 0.5
        self.weight = nn.Parameter(torch.empty(length, inputs, outputs).uniform_(-limit, limit))
        self.bias = nn.Parameter(torch.zeros(outputs))
        for name, matrix in zip(("of_input", "of_kernel", "to_output"), transforms(length), strict=True):
            self.register_buffer(name, torch.tensor(matrix, dtype=torch.float32), persistent=False)

    def forward(self, state: Tensor) -> Tensor:
        spectrum = (self.of_input @ state.flatten(1)).unflatten(1, (-1, state.shape[-1]))
        kernel = (self.of_kernel @ self.weight.flatten(1)).unflatten(1, self.weight.shape[1:])
        result = (self.to_output @ (spectrum @ kernel).flatten(1)).view(*state.shape[:-1], -1)
        return result + self.bias.to(result.dtype)


def transforms(length: int) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """Real matrices A, B and C, such that the convolution of x with w is C ((A x) · (B w)).

    >>> a, b, c = transforms(3)
    >>> (c @ (a @ [1, 2, 3] * (b @ [1, 10, 100]))).round(9).tolist()
    [210.0, 321.0, 32.0]
    """
    n, places = length + length // 2, np.arange(length)
    products = []
    for frequency in range(n // 2 + 1):
        x = np.exp(-2j * np.pi * frequency * places / n)
        w = np.exp(2j * np.pi * frequency * (places - (length - 1) // 2) / n)
        y = x.conj() / n
        if 2 * frequency % n == 0:
            products.append((x.real, w.real, y.real))
        else:
            # With k = (a + b) c, (a + ib)(c + id) = k − b (c + d) + i (k + a (d − c)). The frequency's mirror
            # image adds the conjugate, which doubles the real part.
            products.append((x.real + x.imag, w.real, 2 * (y.real - y.imag)))
            products.append((x.imag, w.real + w.imag, -2 * y.real))
            products.append((x.real, w.imag - w.real, -2 * y.imag))
    of_input, of_kernel, to_output = map(np.array, zip(*products, strict=True))
    return of_input, of_kernel, to_output.T.copy()
