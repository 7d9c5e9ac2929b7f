"""A model is an encoder, a body and a head. An architecture defines the body."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.graph.foreign import as_dgl, is_dgl
from zoo.graph.spreading import LabelWalks
from zoo.nn.encoders import Dims, Encoder, GNNEncoder, SparseFeatures
from zoo.nn.extra_features import LabelFeatures, label_width
from zoo.nn.global_layers import VirtualNode
from zoo.nn.half_precision import with_half_weights
from zoo.nn.heads import Head, make_head
from zoo.nn.model_calls import ExactPass, features_of, model_call
from zoo.nn.module import GraphModule, graph_key, preprocess
from zoo.nn.options import GNNOptions, ModelOptions
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.control_variates import ControlVariates
from zoo.nn.prepared.graph import PreparedGraph
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.per_graph import Placement
from zoo.utils.cache import Same
from zoo.utils.errors import ZooError
from zoo.utils.signature import Signature


class Body(GraphModule):
    """An architecture: ``body(graph, x, edges)`` maps the encoded nodes to their final states.

    `x` is [nodes, ..., dims.nodes] and `edges` is [edges, dims.edges] or None. The result has `out_dim` channels.
    Round i of the ``options.layers`` rounds of message passing runs on ``graph.layer(i)``, and all weights are inside
    a `Layer`. A body written so trains in every mode.
    """

    reads_edges = False
    """Whether the encoder encodes the data's edge features."""

    def __init__(self, options: Any, dims: Dims) -> None:
        super().__init__()
        self.options, self.out_dim = options, options.hidden

    @classmethod
    def make_model(cls, options: Any, signature: Signature) -> "Model":
        return Model(options, signature, GNNEncoder(options, signature, cls.reads_edges), cls)

    def make_head(self, signature: Signature) -> Head:
        if not self.options.head_layers and self.out_dim != signature.out_dim:
            raise ZooError("This model's last layer does not give the scores: set model.head_layers to 1 or more.")
        return make_head(self.options, signature, self.out_dim)

    def reset_scores(self, dims: Dims) -> None:
        """Start the last layer anew, if the model has no head and that layer gives the scores."""


class Model(GraphModule):
    """An ordinary module: ``model(graph, x)`` gives a row of scores per node or per graph.

    A link-level model gives node embeddings, and a pair's score is their dot product.
    """

    name = ""
    """Its name in the registry."""
    given_digest = ""
    """A hash of its weights when the zoo handed it to the user."""
    build: Callable[..., "Model"] | None = None
    """Builds another of its kind from options and a signature."""
    card: Any = None
    """For a model from `zoo.load_pretrained`, the record of its checkpoint, with which it reads new data."""

    def __init__(self, options: ModelOptions, signature: Signature, encoder: Encoder, body: Callable[..., Any]) -> None:
        super().__init__()
        options.check_level(signature.level)
        self.options, self.signature = options, signature
        self.encoder, self.body = encoder, body(options, encoder.dims)
        self.head = self._make_head(signature)
        if (
            isinstance(options, GNNOptions)
            and options.virtual_node
            and not any(isinstance(m, VirtualNode) for m in self.modules())
        ):
            raise ZooError("model.virtual_node would have no effect: this model has no zoo.nn.VirtualNode.")
        self._reads_types = self.requirements().node_types

    def require(self, needs: Requirements) -> Requirements:
        options = self.options
        spreads_labels = options.label_input and options.label_hops > 0
        return replace(needs, direction=options.direction, marked=self.signature.marked, walk=spreads_labels)

    @with_half_weights
    def forward(
        self,
        graph: Any,
        x: Any = None,
        edge_features: Any = None,
        *,
        feat: Any = None,
        eweight: Any = None,
        edge_weight: Any = None,
        embed: bool = False,
        configs: Tensor | None = None,
        known_labels: Tensor | None = None,
        label_features: Tensor | None = None,
    ) -> Any:
        """`graph` is anything that `prepare` takes, its result, a heterograph, or the blocks of a DGL sampler.

        `x`, or `feat`, is [nodes, in_dim]. `eweight`, or `edge_weight`, has a factor for each edge's message. `embed`
        asks for the `forward_features`. On a heterograph the inputs and the outputs are dictionaries by type.

        `configs` is [marked nodes, configurations, features] for models that rank configurations. A model with label
        input takes `known_labels`: each node's class or −1, or [nodes, targets] with NaN for none. A sampled step has
        too few nodes to spread them, and passes its rows of `label_features` instead.
        """
        x, eweight = feat if x is None else x, edge_weight if eweight is None else eweight
        call = model_call(self, graph, x, edge_features, eweight, known_labels)
        graph = self._checked(call.graph, call.x, call.edge_features, was_prepared=call.graph is graph)
        if label_features is None:
            label_features = self._features_of(graph, call.known_labels)
        inputs = call.x, call.edge_features, configs, label_features
        if embed:
            return call.finish(self._states(graph, *inputs)[0])
        scores = self.head(graph, self._embeddings(graph, *inputs))
        return scores if self.signature.level == "graph" else call.finish(scores)

    def forward_features(self, *arguments: Any, **keywords: Any) -> Any:
        """Return the final states, a row per node, before any pooling and the head. It takes what `forward` takes."""
        return self.forward(*arguments, **keywords, embed=True)

    @torch.inference_mode(False)
    @torch.no_grad()
    @with_half_weights
    def inference(
        self, graph: Any, feat: Any = None, edge_features: Any = None, *, known_labels: Tensor | None = None
    ) -> Any:
        """Return the exact outputs of all nodes, in evaluation mode, a layer and a chunk of nodes at a time.

        The graph and the features may stay on the host. The sums over all nodes that this pass finds serve as control
        variates in the calls on blocks that follow, so call it before each epoch.
        """
        needs, was_training = self.requirements(), self.training
        is_one_graph = is_dgl(graph) and graph.is_homogeneous and graph.batch_size == 1
        try:
            if is_one_graph and self.signature.level != "graph" and not (needs.dgl or needs.all_pairs):
                return self.eval()._in_chunks(as_dgl(graph), needs, feat, edge_features, known_labels)
            return self.eval()(graph, feat, edge_features, known_labels=known_labels)
        finally:
            self.train(was_training)

    def _in_chunks(
        self, graph: Any, needs: Requirements, x: Tensor | None, edges: Tensor | None, known_labels: Tensor | None
    ) -> Tensor:
        placement, x = Placement.of(self), features_of(x, graph.ndata)
        edges = graph.edata.get("feat") if edges is None and needs.edge_features else edges

        def build() -> ChunkedGraph:
            chunked = ChunkedGraph.of(preprocess(graph, needs, placement), placement.device, self.options.hidden)
            return replace(chunked, walk=LabelWalks(chunked.data.graphs) if needs.walk else None)

        chunked = self._memo.get("chunks", graph_key(graph, needs, placement), build)
        labels = self._features_of(chunked, known_labels)
        inputs = {"x": x} | ({} if labels is None else {"label_features": labels})
        if not needs.sums:
            return self(chunked, edge_features=edges, **inputs).to(x.device)
        sums = ControlVariates(self, fits_norms=False)
        recording, totals = sums.recording(chunked)
        outputs = self(recording, edge_features=edges, **inputs)
        sums.set_exact_sums(totals)
        copies = {name: table.clone() for name, table in inputs.items()}  # embeddings change while they are trained
        exact = ExactPass(chunked.data.graphs.hashes()[0], placement, sums, copies)
        self._memo.get("exact pass", Same(exact), lambda: exact)
        return outputs.to(x.device)

    def label_features(self, labels: np.ndarray, walk: Any) -> LabelFeatures:
        """Prepare `labels`, given as `forward` takes them, for the graph whose `LabelWalks` are `walk`."""
        if labels.ndim == 1:
            truth = np.where(labels[:, None] >= 0, labels[:, None] == np.arange(self.signature.out_dim), np.nan)
        elif self.head.units is None:
            truth = labels
        else:
            truth = (labels - self.head.units.mean.cpu().numpy()) / self.head.units.deviation.cpu().numpy()
        return LabelFeatures(truth.astype(np.float32), not self.signature.signed, walk, self.options.label_hops)

    def reset_head(self, out_dim: int) -> None:
        """Start a new head with `out_dim` outputs, and with it what reads known labels. All else keeps its weights."""
        if self.signature.row_dim:
            raise ZooError("A model of links, edge labels or timed nodes gets a new head from --init-from.")
        signature = Signature.parse(self.signature.model_dump() | {"out_dim": out_dim})
        if self.options.label_input:
            self.encoder.forget_labels(label_width(self.options, signature))
        self.signature = signature
        self.encoder.dims, like = self.encoder.dims._replace(outputs=out_dim), next(self.parameters())
        if isinstance(self.body, Body):
            self.body.reset_scores(self.encoder.dims)
        self.head = self._make_head(signature).train(self.training)
        for parameter in self.parameters():  # buffers keep their precision
            parameter.data = parameter.data.to(like.dtype)
        self.to(like.device)
        self._memo.clear()

    def affine_encoder(self) -> nn.Linear | None:
        """Return the one linear map of the scaled features, if its sums over all nodes are all that the body reads."""
        return None

    def _rebuilt(self) -> nn.Module:
        return super()._rebuilt() if self.build is None else self.build(self.options, self.signature)

    def _takes_blocks(self) -> bool:
        return self.signature.level != "graph"

    def _checked(
        self, graph: PreparedGraph, x: Tensor | SparseFeatures, edge_features: Tensor | None, was_prepared: bool = True
    ) -> PreparedGraph:
        """Refuse features that do not fit, and give the graph the nodes' types if a layer reads them."""
        if isinstance(x, Tensor):
            self.encoder.features.check(x, "x", graph.num_nodes, x.is_cpu or not was_prepared)
        if self.encoder.edges is not None:
            if edge_features is None:
                raise ZooError("This model was built for edge features: call model(graph, x, edge_features).")
            self.encoder.edges.check(
                edge_features, "edge_features", graph.num_edges, edge_features.is_cpu or not was_prepared
            )
        return replace(graph, node_types=x[:, 0].long()) if self._reads_types and isinstance(x, Tensor) else graph

    def _features_of(self, graph: PreparedGraph, known_labels: Tensor | None) -> Tensor | None:
        if known_labels is None or not self.options.label_input:
            return None
        labels = known_labels.detach().cpu().numpy()
        return self.label_features(labels, graph.walk)(np.ones(len(labels), bool)).to(graph.sizes.device)

    def _states(
        self, graph: PreparedGraph, x: Any, edge_features: Tensor | None, configs: Tensor | None, labels: Tensor | None
    ) -> list[Tensor]:
        """Return the final node states, and any features that the body gives for whole graphs."""
        found = self._run_body(graph, *self.encoder(graph, x, labels, edge_features=edge_features, configs=configs))
        return [found] if isinstance(found, Tensor) else list(found)

    def _embeddings(self, graph: PreparedGraph, *inputs: Any) -> Tensor:
        """Return the states that the head reads: those of the nodes, or the pooled ones of the graphs."""
        states, *of_graphs = self._states(graph, *inputs)
        if self.signature.level != "graph":
            return states
        return torch.cat([*(graph.pool(states, readout) for readout in self.head.readouts), *of_graphs], -1)

    def _run_body(self, graph: PreparedGraph, x: Tensor, edges: Tensor | None) -> Any:
        return self.body(graph, x, edges)

    def _make_head(self, signature: Signature) -> Head:
        return self.body.make_head(signature)


def fit_scaling(model: Model, rows: Mapping[str, Iterable[np.ndarray]]) -> None:
    """`rows` has chunks of the ``features``, ``edges`` and ``configs`` to fit to. Only those in use are read."""
    for name, chunks in rows.items():
        if (encoder := getattr(model.encoder, name)) is not None:
            encoder.scaler.fit(chunks)


def cached_forward(model: Model) -> tuple[Callable[..., Tensor], Callable[[PreparedGraph, Tensor], Tensor]] | None:
    """Split a node-level forward pass into a part that is the same in training and in evaluation, and the remainder.

    The first part of a validation pass can then serve the next training step. None means that no part is the same.
    """
    if model.options.label_input or _may_differ_in_training(model.encoder) or _may_differ_in_training(model.body):
        return None
    if not _may_differ_in_training(model.head):
        return model, lambda _, outputs: outputs

    def up_to_head(graph: PreparedGraph, x: Any, edge_features: Tensor | None = None) -> Tensor:
        return model._embeddings(model._checked(graph, x, edge_features), x, edge_features, None, None)

    return up_to_head, model.head


def _may_differ_in_training(part: nn.Module) -> bool:
    return any(
        isinstance(module, nn.BatchNorm1d)
        or (isinstance(module, nn.Dropout) and module.p > 0)
        or not type(module).__module__.startswith(("zoo.", "torch.nn."))
        for module in part.modules()
    )


@contextmanager
def head_inputs(model: Model, wanted: bool) -> Iterator[list[Tensor]]:
    """Give a list that collects the states which the head reads, if they are `wanted`."""
    states: list[Tensor] = []

    def collect(_: nn.Module, arguments: tuple[Any, ...]) -> None:
        states.append(arguments[1].float().cpu())

    with model.head.register_forward_pre_hook(collect) if wanted else nullcontext():
        yield states


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad)
