"""Dropout, normalisation and activations for features of the shape [nodes, ..., channels]."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from zoo.graph.kernels.dense import linear
from zoo.graph.kernels.dropout import dropout_add

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {"gelu": nn.GELU, "relu": nn.ReLU, "prelu": nn.PReLU, "silu": nn.SiLU}


class Dropout(nn.Dropout):
    """Dropout, optionally fused with a residual: residual + dropout(x)."""

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return dropout_add(x, self.p if self.training else 0.0, residual)


class Linear(nn.Linear):
    """``torch.nn.Linear`` on the fastest kernel for large inputs."""

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        if (self.training or self.running_mean is None) and self.weight.requires_grad and len(rows) > 1:
            return super().forward(rows).view(x.shape)
        # A frozen layer keeps its statistics, and a single row has none: an epoch's last batch can be one node.
        statistics = self.running_mean, self.running_var
        return functional.batch_norm(rows, *statistics, self.weight, self.bias, eps=self.eps).view(x.shape)


NORMS: dict[str, Callable[[int], nn.Module]] = {"none": nn.Identity, "batch": BatchNorm, "layer": nn.LayerNorm}


def activation(name: str) -> nn.Module:
    """Return the module that ``model.activation`` names."""
    return ACTIVATIONS[name]()


class FeedForward(nn.Sequential):
    """A transformer's MLP: to twice the `channels`, the activation, dropout, and back."""

    def __init__(self, channels: int, activation: str = "gelu", dropout: float = 0.0) -> None:
        wide = 2 * channels
        super().__init__(Linear(channels, wide), ACTIVATIONS[activation](), Dropout(dropout), Linear(wide, channels))


class ComplexLinear(nn.Module):
    """An affine map of complex vectors. Its parameters are real, with a last axis for the two parts."""

    def __init__(self, in_dim: int, out_dim: int) -> None:
        super().__init__()
        bound = in_dim**-0.5
        self.weight = nn.Parameter(torch.empty(out_dim, in_dim, 2).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_dim, 2).uniform_(-bound, bound))

    def forward(self, pairs: Tensor) -> Tensor:
        """Map states that hold each number's real and imaginary part side by side."""
        real, imaginary = self.weight.unbind(-1)
        weight = torch.stack([torch.stack([real, -imaginary], -1), torch.stack([imaginary, real], -1)], 1)
        return linear(pairs, weight.flatten(2).flatten(0, 1), self.bias.flatten())


def bottleneck(in_dim: int, out_dim: int, ratio: float) -> nn.Sequential:
    """Make an affine map, through ⌊ratio · out_dim⌋ channels unless the ratio is 1."""
    if ratio == 1:
        return nn.Sequential(Linear(in_dim, out_dim))
    width = max(1, int(ratio * out_dim + 1e-9))
    return nn.Sequential(Linear(in_dim, width, bias=False), Linear(width, out_dim))


def at_most_unit(rows: Tensor) -> Tensor:
    return rows / torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_min(1)
