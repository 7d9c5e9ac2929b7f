"""Message-passing networks: gcn, gat, sage, gatedgcn, dirgcn, gine and mlp.

Each is `layers` rounds of

    X ← X + Dropout(activation(norm(Conv(X) + skip(X))))

and they differ in Conv alone, which ``model.spatial`` names. X is [nodes, ..., hidden].
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn

from zoo.models.mpnn.options import MPNNOptions, layer_factory
from zoo.nn import convolutions
from zoo.nn.basics import ACTIVATIONS, NORMS, Dropout, Linear
from zoo.nn.convolutions import GINE
from zoo.nn.encoders import Dims, GNNEncoder
from zoo.nn.global_layers import VirtualNode
from zoo.nn.layer import ByRelation, Layer
from zoo.nn.model import Body, Model
from zoo.nn.prepared.graph import PreparedGraph
from zoo.utils.signature import Signature


class ConvolutionStack(Body):
    """A body whose blocks each start with the convolution that ``model.spatial`` names."""

    blocks: nn.ModuleList

    def __init__(self, options: MPNNOptions, dims: Dims) -> None:
        super().__init__(options, dims)
        self.out_dim = block_widths(options, dims)[-1]

    @classmethod
    def make_model(cls, options: MPNNOptions, signature: Signature) -> Model:
        reads_edges = options.spatial in ("gatedgcn", "gine") or getattr(
            layer_factory(options.spatial), "reads_edges", False
        )
        return Model(options, signature, GNNEncoder(options, signature, reads_edges), cls)

    def reset_scores(self, dims: Dims) -> None:
        if not self.options.head_layers:
            self.out_dim = dims.outputs
            self.blocks[-1].spatial = spatial_layer(self.options, dims, self.options.layers).train(self.training)


class MPNN(ConvolutionStack):
    def __init__(self, options: MPNNOptions, dims: Dims) -> None:
        super().__init__(options, dims)
        self.blocks = nn.ModuleList(MPNNBlock(options, dims, number) for number in range(1, options.layers + 1))

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor:
        for index, block in enumerate(self.blocks):
            x, edges = block(graph.layer(index), x, edges)
        return x


class MPNNBlock(nn.Module):
    """Round `number` of message passing, counted from 1, and the virtual node if there is one."""

    def __init__(self, options: MPNNOptions, dims: Dims, number: int) -> None:
        super().__init__()
        self.spatial = None if options.spatial == "none" else spatial_layer(options, dims, number)
        self.virtual_node = None
        if options.virtual_node and (options.head_layers or number < options.layers):
            self.virtual_node = VirtualNode(block_widths(options, dims)[number], options)

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> tuple[Tensor, Tensor | None]:
        x, edges = (x, edges) if self.spatial is None else self.spatial(graph, x, edges)
        return self.virtual_node(graph, x) if self.virtual_node else x, edges


class SpatialLayer(Layer):
    """X + Dropout(finish(Conv(X) + skip(X))), with the edge states that the convolution passes on.

    Where nodes have several types, the messages of the single `relations` are added to Conv(X).
    """

    def __init__(
        self,
        convolution: Layer,
        finish: nn.Module,
        *,
        skip: nn.Module | None,
        residual: bool,
        dropout: float,
        input_dropout: float = 0.0,
        relations: Layer | None = None,
    ) -> None:
        super().__init__()
        self.convolution, self.finish, self.skip, self.residual = convolution, finish, skip, residual
        self.dropout, self.input_dropout = Dropout(dropout), Dropout(input_dropout)
        self.relations = relations

    def forward(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        inputs = self.input_dropout(x)
        out = (
            self.convolution(graph, inputs, edges) if self.convolution.reads_edges else self.convolution(graph, inputs)
        )
        out, edges = (out, edges) if isinstance(out, Tensor) else out
        out = out if self.relations is None else out + self.relations(graph, inputs)
        x = graph.targets(x)
        out = out if self.skip is None else out + self.skip(x)
        return self.dropout(self.finish(out), x if self.residual else None), edges


def block_widths(options: MPNNOptions, dims: Dims) -> list[int]:
    """Return the channels before the first block and after each. Without a head, the last block gives the scores."""
    if options.spatial == "none":
        return [dims.nodes] * (options.layers + 1)
    return [
        dims.nodes,
        *[options.hidden] * (options.layers - 1),
        options.hidden if options.head_layers else dims.outputs,
    ]


def spatial_layer(options: MPNNOptions, dims: Dims, number: int) -> SpatialLayer:
    in_dim, out_dim = block_widths(options, dims)[number - 1 : number + 1]
    last = number == options.layers
    bare = last and options.head_layers == 0
    dropout = options.dropout if options.spatial_dropout is None else options.spatial_dropout
    bias = bare or options.norm != "batch"
    attention: dict[str, Any] = {"dropout": options.attention_dropout, "degree_scaling": options.degree_scaling}
    built_in: dict[str, Callable[..., Any]] = {
        "linear": partial(convolutions.Pointwise, bias=bias),
        "gcn": partial(convolutions.GCN, bias=bias),
        "sage": partial(convolutions.SAGE, bias=bias),
        "dirgcn": partial(convolutions.DirGCN, norm=options.dir_norm, join="mean" if bare else options.dir_join),
        "gat": partial(convolutions.GAT, bias=bias, heads=1 if bare else options.heads, **attention),
        "gine": partial(GINE, edge_dim=dims.edges),
        "gatedgcn": partial(convolutions.GatedGCN, edge_dim=dims.edges, updates_edges=not last, dropout=dropout),
    }
    factory = layer_factory(options.spatial) or built_in[options.spatial]
    edge_dim = {"edge_dim": dims.edges} if getattr(factory, "reads_edges", False) else {}
    convolution = factory(in_dim, out_dim, **edge_dim, **options.spatial_options)
    activation = ACTIVATIONS["relu" if options.spatial == "gatedgcn" else options.activation]
    return SpatialLayer(
        convolution if isinstance(convolution, Layer) else convolutions.DGLConvolution(convolution),
        nn.Identity() if bare else nn.Sequential(NORMS[options.norm](out_dim), activation()),
        skip=Linear(in_dim, out_dim, bias=False) if options.skip else None,
        residual=options.residual and in_dim == out_dim and not bare,
        dropout=0.0 if bare else dropout,
        input_dropout=options.input_dropout if number == 1 else 0.0,
        relations=ByRelation(in_dim, out_dim, dims.slots) if dims.slots and options.passes_messages else None,
    )
