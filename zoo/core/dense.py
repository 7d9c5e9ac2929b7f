"""Large dense products.

On the CPU, PyTorch gives matrix products to MKL and convolutions to oneDNN. MKL leaves the AVX-512 units of AMD
processors idle, so there a large product runs twice as fast as the 1 × 1 convolution that it is.
"""

import functools
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

# oneDNN compiles a kernel for each new shape, which fewer multiplications than this do not pay for.
FEWEST_MULTIPLICATIONS = 2**24


@functools.cache
def convolutions_are_faster() -> bool:
    info = Path("/proc/cpuinfo")
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and info.exists() and "AuthenticAMD" in info.read_text()


def _convolves(rows: Tensor, other: Tensor, width: int) -> bool:
    large = rows.is_cpu and rows.numel() * width >= FEWEST_MULTIPLICATIONS
    single = large and rows.dtype == other.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return single and convolutions_are_faster()


def _image(rows: Tensor) -> Tensor:
    """Each row as a pixel, in the channels-last layout, which takes no copy."""
    return rows.contiguous().view(1, -1, 1, rows.shape[-1]).permute(0, 3, 1, 2)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x · weightᵀ + bias."""
    if not _convolves(x, weight, len(weight)):
        return functional.linear(x, weight, bias)
    # The dilation spans an axis of length 1. It keeps PyTorch from falling back to MKL on a single thread.
    pixels = functional.conv2d(_image(x), weight[:, :, None, None], bias, dilation=(1, 2))
    return pixels.permute(0, 2, 3, 1).reshape(*x.shape[:-1], len(weight))


def inner(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ · b for two tall matrices, which is a convolution's weight gradient."""
    if not _convolves(a, b, b.shape[1]):
        return a.T @ b
    return torch.nn.grad.conv2d_weight(_image(b), (a.shape[1], b.shape[1], 1, 1), _image(a), dilation=(1, 2)).flatten(1)
