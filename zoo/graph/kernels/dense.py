"""Large dense products: x · weightᵀ + bias, and aᵀ · b.

On the CPU, PyTorch gives matrix products to MKL and convolutions to oneDNN. MKL leaves the AVX-512 units of AMD
processors idle, so there a large product runs twice as fast as the 1 × 1 convolution that it is.
"""

import functools
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from zoo.graph.kernels.modes import transforming

# oneDNN compiles a kernel for each new shape, which fewer multiplications than this do not pay for.
FEWEST_MULTIPLICATIONS = 2**24
# This spans an axis of length 1. It only keeps PyTorch from falling back to MKL on a single thread.
DILATION = (2, 1)


@functools.cache
def convolutions_are_faster() -> bool:
    info = Path("/proc/cpuinfo")
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and info.exists() and "AuthenticAMD" in info.read_text()


def _convolves(rows: Tensor, other: Tensor, width: int) -> bool:
    large = not transforming() and rows.is_cpu and rows.numel() * width >= FEWEST_MULTIPLICATIONS
    single = large and rows.dtype == other.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return single and convolutions_are_faster()


def _image(rows: Tensor) -> Tensor:
    """View a matrix as one line of pixels in the channels-last layout, without a copy."""
    return rows.contiguous().view(1, 1, -1, rows.shape[-1]).permute(0, 3, 1, 2)


class _Convolved(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        pixels = functional.conv2d(_image(x), weight[:, :, None, None], bias, dilation=DILATION)
        return pixels.permute(0, 2, 3, 1).reshape(*x.shape[:-1], len(weight)).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needs, rows = ctx.saved_tensors, ctx.needs_input_grad, gradient.flatten(0, -2)
        return (
            linear(gradient, weight.T) if needs[0] else None,
            inner(rows, x.flatten(0, -2)) if needs[1] else None,
            rows.sum(0) if needs[2] else None,  # several times as fast as oneDNN's own
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x · weightᵀ + bias."""
    convolves = _convolves(x, weight, weight.shape[0])
    return _Convolved.apply(x, weight, bias) if convolves else functional.linear(x, weight, bias)


def inner(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ · b for two tall matrices, which is a convolution's weight gradient."""
    if not _convolves(a, b, b.shape[1]):
        return a.T @ b
    shape = a.shape[1], b.shape[1], 1, 1
    return conv2d_weight(_image(b), shape, _image(a), dilation=DILATION).flatten(1)
