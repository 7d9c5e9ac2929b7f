"""A user's body between the zoo's encoder and head."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.graph.graphs import Graphs
from zoo.graph.matrices import directed
from zoo.models.base import Inputs, Model, readout_for
from zoo.models.encoders import Encoder
from zoo.models.heads import Head, mlp_layers
from zoo.models.options import ModelOptions
from zoo.models.prepared import Prepared, prepared_batch
from zoo.models.structures import dgl_graph
from zoo.spectral.placement import Placement


class _DGLBatches:
    def __init__(self, graphs: Graphs, options: ModelOptions, signature: Signature, dtype: str) -> None:
        self._graphs, self._direction, self._signature, self._dtype = graphs, options.direction, signature, dtype

    def batch(self, ids: np.ndarray) -> Prepared:
        graphs = self._graphs.take(ids)
        graph = dgl_graph(
            directed(graphs.matrix(), self._direction, graphs.symmetric)[0], graphs.sizes, self_loops=False
        )
        if graphs.marked is not None:
            graph.ndata["marked"] = torch.from_numpy(graphs.marked)
        return prepared_batch(graphs, self._signature, self._dtype, graph)


class CustomModel(Model):
    def __init__(self, options: ModelOptions, signature: Signature, body: Callable[[ModelOptions], nn.Module]) -> None:
        super().__init__(options, signature)
        self.readout = readout_for(options, signature)
        self.encoder = Encoder(options, signature, options.hidden)
        self.body = body(options)
        self.head = Head(mlp_layers(options.hidden, signature.out_dim, 1, options.dropout, "relu"), signature)

    def _preprocess(self, graphs: Graphs, placement: Placement) -> _DGLBatches:
        return _DGLBatches(graphs, self.options, self.signature, placement.dtype)

    def _embed(self, prepared: Prepared, inputs: Inputs) -> Tensor:
        encoded = self._encode(prepared, inputs)
        states = self.body(prepared.structure.local_var(), encoded)
        if states.shape != encoded.shape:
            raise ZooError(
                f"A model's body must keep the states' shape, {list(encoded.shape)}, but gave {list(states.shape)}."
            )
        return states if self.readout is None else prepared.membership.pool(states, self.readout)
