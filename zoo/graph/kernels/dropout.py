"""Dropout that draws 8 or 16 random bits per entry on the CPU, where PyTorch's masks cost more than products."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zoo.graph.kernels.modes import transforming


def dropout_add(x: Tensor, rate: float, residual: Tensor | None) -> Tensor:
    """residual + dropout(x)."""
    if rate and x.is_cpu and not transforming():
        return _MaskedSum.apply(residual, x, *_draw_mask(x.shape, rate))
    x = functional.dropout(x, rate) if rate else x
    return x if residual is None else residual + x


def _draw_mask(shape: torch.Size, rate: float) -> tuple[Tensor, float]:
    """Draw the entries that stay, from PyTorch's generator. Return also the factor that keeps the mean."""
    dtype = np.dtype(np.uint8 if rate * 256 % 1 == 0 else np.uint16)
    levels = 256**dtype.itemsize
    dropped = min(round(rate * levels), levels - 1)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-shape.numel() * dtype.itemsize // 8))
    keep = bits.view(dtype)[: shape.numel()] >= dropped
    return torch.from_numpy(keep.view(np.uint8)).view(shape), levels / (levels - dropped)


class _MaskedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, residual: Tensor | None, x: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.mask = keep, scale
        residual = x.new_zeros(()) if residual is None else residual
        mask = keep.to(torch.result_type(residual, x))
        return torch.addcmul(residual, mask, x, value=scale, out=mask)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        return gradient if ctx.needs_input_grad[0] else None, _MaskedSum.apply(None, gradient, *ctx.mask), None, None
