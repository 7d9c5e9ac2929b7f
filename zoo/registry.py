"""The table of models. Reading it imports no PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from zoo.core.errors import ZooError, unknown
from zoo.core.lazy import load
from zoo.core.signature import Signature
from zoo.models.options import FlodeOptions, MPNNOptions, S2Options
from zoo.models.spatial_layers import check_layer_name
from zoo.nn.model_options import ModelOptions
from zoo.system.plugins import check_name, first_line, load_installed

if TYPE_CHECKING:
    from zoo.nn.model import Model

Factory = TypeVar("Factory", bound=Callable[..., Any])


@dataclass(frozen=True)
class ModelEntry:
    about: str
    options: type[ModelOptions]
    body: str | Callable[..., Any]
    """A user's class, or ``module:Class`` of a built-in one."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    quick_start: str = "lr-cluster"

    def parse(self, values: Mapping[str, Any], prefix: str = "model.") -> ModelOptions:
        options = self.options.parse({**self.defaults, **values}, prefix)
        if isinstance(options, MPNNOptions):
            check_layer_name(options.spatial)
        return options


_MPNN, _S2GNN = "zoo.models.mpnn:MPNN", "zoo.models.s2gnn:S2GNN"
_GAT = {"spatial": "gat", "norm": "batch"}
_GATED = {"spatial": "gatedgcn", "norm": "batch"}
_DIRECTED = {"spatial": "dirgcn", "direction": "forward"}
_RECALL = "associative-recall"

_MODELS = {
    "s2gcn": ModelEntry("Spatio-spectral GCN", S2Options, _S2GNN),
    "s2gat": ModelEntry("Spatio-spectral GAT", S2Options, _S2GNN, _GAT),
    "s2gatedgcn": ModelEntry("Spatio-spectral GatedGCN", S2Options, _S2GNN, _GATED),
    "s2dirgcn": ModelEntry(
        "Directed S²GNN on the magnetic Laplacian", S2Options, _S2GNN, _DIRECTED | {"q": 1e-3}, _RECALL
    ),
    "flode-heat": ModelEntry("Fractional heat equation", FlodeOptions, "zoo.models.flode:FlodeHeat", {}, "dsbm"),
    "flode-schrodinger": ModelEntry(
        "Fractional Schrödinger equation", FlodeOptions, "zoo.models.flode:FlodeSchrodinger", {}, "dsbm"
    ),
    "gcn": ModelEntry("Baseline: graph convolution", MPNNOptions, _MPNN),
    "gat": ModelEntry("Baseline: graph attention", MPNNOptions, _MPNN, _GAT),
    "sage": ModelEntry("Baseline: GraphSAGE with mean aggregation", MPNNOptions, _MPNN, {"spatial": "sage"}),
    "gatedgcn": ModelEntry("Baseline: gated graph convolution", MPNNOptions, _MPNN, _GATED),
    "dirgcn": ModelEntry("Baseline: directed graph convolution", MPNNOptions, _MPNN, _DIRECTED, _RECALL),
    "mlp": ModelEntry("Baseline: ignores the edges", MPNNOptions, _MPNN, {"spatial": "linear"}),
}


def list_models() -> list[str]:
    """The names of the built-in and registered models."""
    load_installed()
    return list(_MODELS)


def model_entry(name: str) -> ModelEntry:
    if name not in list_models():
        raise unknown("model", name, _MODELS)
    return _MODELS[name]


def build_model(name: str, options: ModelOptions, signature: Signature) -> "Model":
    from zoo.models.dgl_body import DGLBodyModel

    body: Any = model_entry(name).body
    body = load(body) if isinstance(body, str) else body
    if hasattr(body, "make_model"):
        return body.make_model(options, signature)
    return DGLBodyModel(options, signature, body)


def create_model(name: str, in_dim: int, out_dim: int, level: str = "node", **options: Any) -> "Model":
    """A new model with random weights.

    `level` is node, graph or link. `options` are the model's settings, and may describe the data further:
    ``categories``, ``edge_dim``, ``edge_categories``, ``config_dim``, ``marked`` and ``signed``.
    """
    entry = model_entry(name)
    data = {key: options.pop(key) for key in Signature.model_fields if key in options}
    signature = Signature.parse({"in_dim": in_dim, "out_dim": out_dim, "level": level, **data})
    return build_model(name, entry.parse(options, prefix=""), signature)


def register_model(name: str, options: type[ModelOptions] = ModelOptions) -> Callable[[Factory], Factory]:
    """Decorate a body: a module built as ``Body(options)`` and called as ``body(graph, states)`` on a DGL graph.

    It keeps the states' shape, [nodes, options.hidden]. The zoo adds the encoder and the head that a task needs.
    """
    check_name("model", name, _MODELS)
    if not (isinstance(options, type) and issubclass(options, ModelOptions)):
        raise ZooError("A model's options must be a subclass of zoo.ModelOptions.")

    def register(body: Factory) -> Factory:
        _MODELS[name] = ModelEntry(first_line(body, "A registered model"), options, body)
        return body

    return register
