"""Dropout, normalisation and activations for features of the shape [nodes, ..., channels]."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.core.dense import linear

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {"gelu": nn.GELU, "relu": nn.ReLU, "prelu": nn.PReLU}


class Dropout(nn.Dropout):
    """Dropout that draws 8 or 16 random bits per entry on the CPU, where PyTorch's masks cost more than products."""

    def forward(self, x: Tensor) -> Tensor:
        return self.added_to(None, x)

    def added_to(self, residual: Tensor | None, x: Tensor) -> Tensor:
        """residual + dropout(x)."""
        if self.training and self.p > 0 and x.device.type == "cpu":
            return _MaskedSum.apply(residual, x, *_draw_mask(x.shape, self.p))
        x = functional.dropout(x, self.p, self.training)
        return x if residual is None else residual + x


def _draw_mask(shape: torch.Size, rate: float) -> tuple[Tensor, float]:
    """Which entries stay, and the factor that keeps the mean. The bits follow from PyTorch's generator."""
    dtype = np.dtype(np.uint8 if rate * 256 % 1 == 0 else np.uint16)
    levels = 256**dtype.itemsize
    dropped = min(round(rate * levels), levels - 1)
    bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-shape.numel() * dtype.itemsize // 8))
    keep = bits.view(dtype)[: shape.numel()] >= dropped
    return torch.from_numpy(keep.view(np.uint8)).view(shape), levels / (levels - dropped)


class _MaskedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, residual: Tensor | None, x: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.keep, ctx.scale = keep, scale
        if residual is None:
            residual = x.new_zeros(())
        mask = keep.to(torch.result_type(residual, x))
        return torch.addcmul(residual, mask, x, value=scale, out=mask)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        mask = ctx.keep.to(gradient.dtype)
        masked = torch.addcmul(gradient.new_zeros(()), mask, gradient, value=ctx.scale, out=mask)
        return gradient if ctx.needs_input_grad[0] else None, masked, None, None


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class BatchNorm(nn.BatchNorm1d):
    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        if len(rows) > 1 and self.weight.requires_grad:
            return super().forward(rows).view(x.shape)
        # A frozen layer keeps its statistics, and a single row has none: an epoch's last batch can be one node.
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(rows, *statistics, self.weight, self.bias, eps=self.eps).view(x.shape)


NORMS: dict[str, Callable[[int], nn.Module]] = {"none": nn.Identity, "batch": BatchNorm, "layer": nn.LayerNorm}


class ComplexLinear(nn.Module):
    """An affine map of complex vectors. Its parameters are real, with a last axis for the two parts."""

    def __init__(self, in_dim: int, out_dim: int) -> None:
        super().__init__()
        bound = in_dim**-0.5
        self.weight = nn.Parameter(torch.empty(out_dim, in_dim, 2).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_dim, 2).uniform_(-bound, bound))

    def forward(self, pairs: Tensor) -> Tensor:
        """Input and output hold each number's real and imaginary part side by side."""
        real, imaginary = self.weight.unbind(-1)
        weight = torch.stack([torch.stack([real, -imaginary], -1), torch.stack([imaginary, real], -1)], 1)
        return linear(pairs, weight.flatten(2).flatten(0, 1), self.bias.flatten())


def bottleneck(in_dim: int, out_dim: int, ratio: float) -> nn.Sequential:
    """An affine map, through ⌊ratio · out_dim⌋ channels unless the ratio is 1."""
    if ratio == 1:
        return nn.Sequential(Linear(in_dim, out_dim))
    width = max(1, int(ratio * out_dim + 1e-9))
    return nn.Sequential(Linear(in_dim, width, bias=False), Linear(width, out_dim))


def along(values: Tensor, like: Tensor) -> Tensor:
    """Reshape [rows] or [rows, channels] to broadcast against [rows, ..., channels]."""
    return values.view(len(values), *[1] * (like.dim() - values.dim()), *values.shape[1:])


def at_most_unit(rows: Tensor) -> Tensor:
    return rows / torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_min(1)
