"""A convolution with its skip map, normalisation, activation, dropout and residual."""

from torch import Tensor, nn

from zoo.nn.basics import Dropout
from zoo.nn.layer import Layer
from zoo.prepared.graph import PreparedGraph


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
