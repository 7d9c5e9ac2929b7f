"""A call of a model in DGL's manner, as a call on a prepared graph."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from zoo.graph.foreign import as_dgl, by_node_type, has_types, is_dgl, joined_edges, joined_nodes
from zoo.graph.kernels.modes import untransformed
from zoo.graph.packed import check_homogeneous
from zoo.nn.prepared.control_variates import ControlVariates
from zoo.nn.prepared.graph import PreparedGraph, first
from zoo.nn.prepared.requirements import Requirements
from zoo.spectral.per_graph import Placement
from zoo.utils import extensions
from zoo.utils.errors import ZooError


class ModelCall(NamedTuple):
    graph: Any
    x: Any
    edge_features: Tensor | None = None
    known_labels: Tensor | None = None
    finish: Callable[[Tensor], Any] = lambda rows: rows
    """Maps outputs with a row per node to what the caller expects."""


class ExactPass(NamedTuple):
    """What `Model.inference` leaves for the sampled steps that follow: exact sums, and the inputs that gave them."""

    whole: bytes
    """The hash of the graph."""
    placement: Placement
    sums: ControlVariates
    inputs: dict[str, Tensor]


def model_call(
    model: Any, graph: Any, x: Any, edge_features: Any, eweight: Any, known_labels: Tensor | None
) -> ModelCall:
    """Prepare any graph that a `Model` takes. Features that are not given come from the graph's field ``feat``."""
    if isinstance(graph, PreparedGraph):
        if eweight is not None:
            raise ZooError("With eweight, pass the graph itself, and not a prepared one. It is decomposed only once.")
        return ModelCall(graph, features_of(x, {}), edge_features, known_labels)
    needs = model.requirements(eweight is not None)
    if isinstance(graph, list | tuple) or (is_dgl(graph) and graph.is_block):
        blocks = graph if isinstance(graph, list | tuple) else [graph]
        return _on_blocks(model, needs, blocks, x, eweight, known_labels)
    if has_types(graph) and model.signature.slots and model.card is not None:
        if eweight is not None:
            raise ZooError("A model that zoo.train has fitted to a heterograph takes no eweight.")
        return extensions.heterograph_call(model, graph, x, known_labels)
    may_sort = not needs.edge_features and eweight is None
    plain = as_dgl(graph, len(x) if isinstance(x, Tensor) else None, may_sort=may_sort)
    check_homogeneous(plain)
    if has_types(graph):
        return _on_heterograph(model, needs, graph, plain, x, edge_features, eweight)._replace(
            known_labels=known_labels
        )
    if edge_features is None and needs.edge_features:
        edge_features = plain.edata.get("feat")
    return ModelCall(model._prepare(plain, needs, eweight), features_of(x, plain.ndata), edge_features, known_labels)


def features_of(x: Any, data: Mapping[str, Any]) -> Any:
    """Return `x`, or without it the field ``feat`` of a graph's node `data`."""
    if x is None and "feat" not in data:
        raise ZooError('Give the features of the nodes, as in model(graph, x), or put them in ndata["feat"].')
    if isinstance(x, Mapping):
        raise ZooError("A dictionary of features goes with a heterograph. On this graph, give one tensor.")
    return data["feat"] if x is None else x


def _on_heterograph(
    model: Any, needs: Requirements, graph: Any, plain: Any, x: Any, edge_features: Any, eweight: Any
) -> ModelCall:
    """Treat all types alike. Features and weights come by type, and the outputs go back by type."""
    x = graph.ndata["feat"] if x is None else x
    is_by_type = isinstance(x, Mapping)
    x = joined_nodes(graph, plain, x if is_by_type else {graph.ntypes[0]: x})
    if edge_features is None and needs.edge_features:
        edge_features = graph.edata["feat"]
    edge_features, eweight = (
        joined_edges(graph, plain, values) if isinstance(values, Mapping) else values
        for values in (edge_features, eweight)
    )
    call = ModelCall(model._prepare(plain, needs, eweight), x, edge_features)
    return call._replace(finish=partial(by_node_type, graph, plain)) if is_by_type else call


def _on_blocks(
    model: Any, needs: Requirements, blocks: Sequence[Any], x: Any, eweight: Any, known_labels: Tensor | None
) -> ModelCall:
    from zoo.nn.prepared.blocks import from_blocks  # imports DGL

    if not blocks or model.signature.level == "graph" or "neighbor" not in model.options.modes():
        raise ZooError(
            "Blocks are for models of nodes or links with one hop in each layer. Give this one whole graphs."
        )
    if eweight is not None or (known_labels is not None and needs.walk):
        raise ZooError("Blocks take no eweight, and no known labels that spread over hops. Give the whole graph.")
    placement = Placement.of(model)
    with untransformed():
        sample = from_blocks(blocks, needs, placement, model.options.layers * needs.products_per_layer)
    graph, exact = sample.graph, model._memo.peek("exact pass")
    if exact is not None and (exact.whole, exact.placement) == (sample.whole, placement):
        inputs = {name: table[sample.nodes].to(placement.device) for name, table in exact.inputs.items()}
        graph = exact.sums.estimating(graph, inputs)
    seeds = partial(first, count=blocks[-1].num_dst_nodes())
    return ModelCall(graph, features_of(x, blocks[0].srcdata), None, known_labels, seeds)
