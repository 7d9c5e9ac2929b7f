"""From embeddings to scores."""

import torch
from torch import Tensor, nn

from zoo.graph.kernels.modes import autocast_device
from zoo.nn.basics import ACTIVATIONS, BatchNorm, Dropout, Linear
from zoo.nn.layer import Layer
from zoo.nn.options import GNNOptions, ModelOptions
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.scaling import TargetScale
from zoo.utils.signature import Signature


class Head(Layer):
    """From the states of nodes, or of pooled graphs, to [rows, ..., out_dim] scores. It ignores autocast."""

    keeps_precision = True

    def __init__(
        self, layers: list[nn.Module], options: ModelOptions, signature: Signature, squash: bool = False
    ) -> None:
        super().__init__()
        self.layers, self.squash = nn.Sequential(*layers), squash
        self.units = TargetScale(signature.out_dim, signature.double) if signature.any_units else None
        usual = "marked" if signature.marked and not signature.config_dim else "mean"
        self.readouts: tuple[str, ...] = (usual if options.readout == "auto" else options.readout,)
        """The poolings that a graph-level head reads side by side."""

    def forward(self, graph: PreparedGraph, embeddings: Tensor) -> Tensor:
        with torch.autocast(autocast_device(embeddings.device), enabled=False):
            scores = self.layers(embeddings.to(graph.sizes.dtype))
        scores = scores if self.units is None else self.units(scores)
        if not self.squash:
            return scores
        sizes = graph.broadcast(graph.sizes[:, None])  # the paper's code squashes in training only
        return sizes * torch.tanh(scores / sizes)


def make_head(options: GNNOptions, signature: Signature, width: int, graph_dim: int = 0) -> Head:
    """Make an MLP on states of this `width`; or TPUGraphs' head, for configurations or `graph_dim` more channels."""
    summarises = options.readout == "auto" and signature.config_dim > 0
    dropout = options.dropout if options.head_dropout is None else options.head_dropout
    if summarises or graph_dim:
        widths = [width * (1 + summarises), *[graph_dim] * bool(graph_dim)]
        layers = [GroupedLayerNorm(widths), Dropout(dropout), Linear(sum(widths), width), nn.PReLU()]
        layers.append(Linear(width, signature.out_dim))
    else:
        layers = mlp_layers(
            width,
            signature.out_dim,
            options.head_layers,
            dropout,
            options.activation,
            options.head_halving,
            options.head_norm,
        )
    head = Head(layers, options, signature, options.squash)
    head.readouts = ("sum", "marked") if summarises else head.readouts
    return head


def mlp_layers(
    in_dim: int,
    out_dim: int,
    depth: int,
    dropout: float,
    activation: str,
    halving: bool = False,
    normalised: bool = False,
) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for _ in range(depth - 1):
        width = max(1, in_dim // 2) if halving else in_dim
        layers += [Dropout(dropout), Linear(in_dim, width, bias=not normalised)]
        layers += [BatchNorm(width), nn.ReLU()] if normalised else [ACTIVATIONS[activation]()]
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
