"""Calling a network on a DGL heterograph like the one that it was fitted to."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import dgl
import numpy as np
import torch
from torch import Tensor

from zoo.automl.predictors.inference import read_for_card
from zoo.nn.model import Model
from zoo.nn.model_calls import ModelCall
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.nn.prepared.stored import GraphResults
from zoo.runs.predictors.predictor import Query
from zoo.spectral.per_graph import Placement
from zoo.utils.errors import ZooError


def heterograph_call(model: Model, graph: Any, x: Any, known_labels: Tensor | None) -> ModelCall:
    """Read the graph and its features by type as the training data was read. No gradient reaches those features."""
    if model.signature.row_dim:
        raise ZooError("A model of links, edge labels or timed nodes predicts a heterograph with zoo.predict.")
    graph = graph.local_var()
    for kind, rows in (x if isinstance(x, Mapping) else {} if x is None else {graph.ntypes[0]: x}).items():
        graph.nodes[kind].data["feat"] = rows
    data = dgl.unbatch(graph) if graph.batch_size > 1 else graph
    problem = read_for_card(model.card, data, Query(), "ignored")
    dataset, needs, placement = model.card.encode(problem), model.requirements(), Placement.of(model)
    graphs, ids = dataset.graphs, np.arange(len(dataset))
    known = replace(placement, known=GraphResults(graphs, {}))
    prepared = Preprocessed(graphs, needs, known, dataset.edge_values if needs.summaries else None).batch(ids)
    inputs = {name: table.to(placement.device) for name, table in dataset.inputs(ids).items()}
    call = ModelCall(prepared.to(placement.device), inputs["x"], inputs.get("edge_features"))
    if model.signature.level == "graph":
        return call
    assert graphs.types is not None
    name = graphs.types.schema.types[graphs.types.schema.predicted]
    kind = next(kind for kind in graph.ntypes if kind.strip().lower() == name)
    rows = torch.arange(graphs.num_nodes)[problem.row_order]
    if known_labels is not None:
        missing = torch.nan if known_labels.dim() > 1 else -1
        labels = torch.full((graphs.num_nodes, *known_labels.shape[1:]), missing, dtype=known_labels.dtype)
        call = call._replace(known_labels=labels.index_copy(0, rows, known_labels.cpu()))
    return call._replace(finish=lambda outputs: {kind: outputs[rows]})
