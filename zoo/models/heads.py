"""From embeddings to scores."""

import torch
from torch import Tensor, nn

from zoo.core.signature import Signature
from zoo.models.prepared import Membership
from zoo.models.scaling import TargetScale
from zoo.nn.basics import ACTIVATIONS, Dropout, Linear


class Head(nn.Module):
    def __init__(self, layers: list[nn.Module], signature: Signature, squash: bool = False) -> None:
        super().__init__()
        self.layers, self.squash = nn.Sequential(*layers), squash
        self.units = TargetScale(signature.out_dim) if signature.any_units else None

    def forward(self, embeddings: Tensor, membership: Membership) -> Tensor:
        scores = self.layers(embeddings) if self.units is None else self.units(self.layers(embeddings))
        if not self.squash:
            return scores
        sizes = membership.sizes_by_node()  # the paper's code squashes in training only
        return sizes * torch.tanh(scores / sizes)


def mlp_layers(
    in_dim: int, out_dim: int, depth: int, dropout: float, activation: str, halving: bool = False
) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for _ in range(depth - 1):
        width = max(1, in_dim // 2) if halving else in_dim
        layers += [Dropout(dropout), Linear(in_dim, width), ACTIVATIONS[activation]()]
        in_dim = width
    return [*layers, Dropout(dropout), Linear(in_dim, out_dim)] if depth else []


class GroupedLayerNorm(nn.Module):
    """Normalises the pooled states and the spectral magnitudes apart, as their scales differ by the graph's size."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.widths = widths
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in widths)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([norm(part) for norm, part in zip(self.norms, x.split(self.widths, -1), strict=True)], -1)


def summary_layers(widths: list[int], hidden: int, out_dim: int, dropout: float) -> list[nn.Module]:
    """The paper's head for TPUGraphs."""
    return [
        GroupedLayerNorm(widths),
        Dropout(dropout),
        Linear(sum(widths), hidden),
        nn.PReLU(),
        Linear(hidden, out_dim),
    ]
