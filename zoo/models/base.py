"""What all models share."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from zoo.core.errors import ZooError
from zoo.core.signature import Signature
from zoo.graph.graphs import Graphs
from zoo.models.encoders import Encoder, SparseFeatures
from zoo.models.heads import Head
from zoo.models.options import ModelOptions
from zoo.models.prepared import Prepared, Preprocessed
from zoo.spectral.placement import Placement


class Inputs(NamedTuple):
    x: Tensor | SparseFeatures
    edge_features: Tensor | None = None
    configs: Tensor | None = None
    known_labels: Tensor | None = None


def readout_for(options: ModelOptions, signature: Signature) -> str | None:
    """How node states are pooled, or None if they are not."""
    if signature.level != "graph":
        return None
    if options.readout != "auto":
        return options.readout
    return "marked" if signature.marked and not signature.config_dim else "mean"


class Model(nn.Module):
    """An ordinary module: ``model(graph, x)`` gives a row of scores per node or per graph.

    A link-level model gives node embeddings, and a pair's score is their dot product.
    """

    encoder: Encoder
    body: nn.Module
    head: Head

    def __init__(self, options: ModelOptions, signature: Signature) -> None:
        super().__init__()
        options.check_level(signature.level)
        self.options, self.signature = options, signature

    def prepare(self, graph: Any) -> Prepared:
        """Operators and spectra of a DGL graph or batch, made once and placed on the model's device."""
        graphs, placement = Graphs.from_dgl(graph), Placement.of(self)
        return self._preprocess(graphs, placement).batch(np.arange(len(graphs))).to(placement.device)

    def forward(
        self,
        graph: Any,
        x: Tensor | SparseFeatures,
        edge_features: Tensor | None = None,
        *,
        configs: Tensor | None = None,
        known_labels: Tensor | None = None,
    ) -> Tensor:
        """`graph` is a DGL graph or batch, or the result of `prepare`.

        `configs` is [marked nodes, configurations, features] for models that rank configurations. `known_labels` is
        each node's class, or −1, for models with label input.
        """
        prepared, inputs = self._checked(graph, Inputs(x, edge_features, configs, known_labels))
        return self.head(self._embed(prepared, inputs), prepared.membership)

    def _checked(self, graph: Any, inputs: Inputs) -> tuple[Prepared, Inputs]:
        given_prepared = isinstance(graph, Prepared)
        prepared = graph if given_prepared else self.prepare(graph)
        x, edge_features = inputs.x, inputs.edge_features
        if isinstance(x, Tensor):
            self.encoder.features.check(x, "x", prepared.num_nodes, x.is_cpu or not given_prepared)
        if self.encoder.edges is not None:
            if edge_features is None:
                raise ZooError("This model was built for edge features: call model(graph, x, edge_features).")
            values = edge_features.is_cpu or not given_prepared
            self.encoder.edges.check(edge_features, "edge_features", prepared.num_edges, values)
        return prepared, inputs

    def _preprocess(self, graphs: Graphs, placement: Placement) -> Preprocessed:
        raise NotImplementedError

    def _embed(self, prepared: Prepared, inputs: Inputs) -> Tensor:
        raise NotImplementedError

    def _encode(self, prepared: Prepared, inputs: Inputs) -> Tensor:
        states = self.encoder.features(inputs.x, inputs.known_labels)
        return self.encoder.with_configs(states, inputs.configs, prepared.membership.marked_nodes)


def preprocess(model: Model, graphs: Graphs, cache: Path | None) -> Preprocessed:
    """Decompose a dataset for `model` and for every model with the same settings."""
    return model._preprocess(graphs, Placement.of(model, cache))


def fit_scaling(model: Model, rows: Mapping[str, Iterable[np.ndarray]]) -> None:
    """`rows` has chunks of the ``features``, ``edges`` and ``configs`` to fit to. Only those in use are read."""
    for name, chunks in rows.items():
        if (encoder := getattr(model.encoder, name)) is not None:
            encoder.scaler.fit(chunks)


def split_pass(model: Model) -> tuple[Callable[..., Tensor], Callable[[Prepared, Tensor], Tensor]] | None:
    """The part of a pass that is known to be the same in training and in evaluation, and the rest."""
    unknown = model.options.needs_dgl_kernels() or model.options.label_input
    if unknown or any(_differs_in_training(part) for part in model.children() if part is not model.head):
        return None
    if not _differs_in_training(model.head):
        return model, lambda _, outputs: outputs
    return (
        lambda graph, **inputs: model._embed(*model._checked(graph, Inputs(**inputs))),
        lambda graph, embeddings: model.head(embeddings, graph.membership),
    )


def _differs_in_training(part: nn.Module) -> bool:
    return any(isinstance(m, nn.BatchNorm1d) or (isinstance(m, nn.Dropout) and m.p > 0) for m in part.modules())


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
