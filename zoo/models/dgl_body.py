"""A user's module on DGL graphs, between the zoo's encoder and head."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor, nn

from zoo.nn.encoders import Encoder
from zoo.nn.heads import Head, mlp_layers
from zoo.nn.model import Model
from zoo.nn.options import ModelOptions
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.utils.errors import ZooError
from zoo.utils.signature import Signature


class DGLBodyModel(Model):
    """The body is built as ``body(options)``, is called as ``body(dgl_graph, x)``, and keeps the shape of x."""

    def __init__(self, options: ModelOptions, signature: Signature, body: Callable[[ModelOptions], nn.Module]) -> None:
        super().__init__(options, signature, Encoder(options, signature, options.hidden), lambda *_: body(options))

    def require(self, needs: Requirements) -> Requirements:
        return replace(super().require(needs), dgl="plain")

    def requirements(self, scales_edges: bool = False) -> Requirements:
        return self.encoder.require(self.require(Requirements()))  # layers inside the body prepare the graph themselves

    def _run_body(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Tensor:
        states = self.body(graph.dgl.local_var(), x)
        if states.shape != x.shape:
            raise ZooError(
                f"A model's body must keep the states' shape, {list(x.shape)}, but gave {list(states.shape)}."
            )
        return states

    def _make_head(self, signature: Signature) -> Head:
        options = self.options
        return Head(mlp_layers(options.hidden, signature.out_dim, 1, options.dropout, "relu"), options, signature)
