"""The table of models. Reading it imports no PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from zoo.core.errors import ZooError, unknown
from zoo.core.lazy import load
from zoo.core.plugins import check_name, first_line, load_installed
from zoo.core.signature import Signature
from zoo.models.options import BUILT_IN_LAYERS, FlodeOptions, ModelOptions, NetworkOptions, S2Options

if TYPE_CHECKING:
    from zoo.models.base import Model

Factory = TypeVar("Factory", bound=Callable[..., Any])


@dataclass(frozen=True)
class ModelEntry:
    about: str
    options: type[ModelOptions]
    builder: str | Callable[..., Any]
    """``module:Class`` of a built-in model, or the factory of a user's body."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    quick_start: str = "lr-cluster"

    def parse(self, values: Mapping[str, Any], prefix: str = "model.") -> ModelOptions:
        options = self.options.parse({**self.defaults, **values}, prefix)
        known = [*BUILT_IN_LAYERS, *_LAYERS]
        if isinstance(options, NetworkOptions) and not (
            options.spatial in known or options.spatial.startswith("dgl.nn.")
        ):
            raise unknown("spatial layer", options.spatial, [*known, "dgl.nn.NAME"])
        return options


_NETWORK = "zoo.models.network:Network"
_GAT = {"spatial": "gat", "norm": "batch"}
_GATED = {"spatial": "gatedgcn", "norm": "batch"}
_DIRECTED = {"spatial": "dirgcn", "direction": "forward"}
_RECALL = "associative-recall"

_MODELS = {
    "s2gcn": ModelEntry("Spatio-spectral GCN", S2Options, _NETWORK),
    "s2gat": ModelEntry("Spatio-spectral GAT", S2Options, _NETWORK, _GAT),
    "s2gatedgcn": ModelEntry("Spatio-spectral GatedGCN", S2Options, _NETWORK, _GATED),
    "s2dirgcn": ModelEntry(
        "Directed S²GNN on the magnetic Laplacian", S2Options, _NETWORK, _DIRECTED | {"q": 1e-3}, _RECALL
    ),
    "flode-heat": ModelEntry("Fractional heat equation", FlodeOptions, "zoo.models.flode:FlodeHeat", {}, "dsbm"),
    "flode-schrodinger": ModelEntry(
        "Fractional Schrödinger equation", FlodeOptions, "zoo.models.flode:FlodeSchrodinger", {}, "dsbm"
    ),
    "gcn": ModelEntry("Baseline: graph convolution", NetworkOptions, _NETWORK),
    "gat": ModelEntry("Baseline: graph attention", NetworkOptions, _NETWORK, _GAT),
    "sage": ModelEntry("Baseline: GraphSAGE with mean aggregation", NetworkOptions, _NETWORK, {"spatial": "sage"}),
    "gatedgcn": ModelEntry("Baseline: gated graph convolution", NetworkOptions, _NETWORK, _GATED),
    "dirgcn": ModelEntry("Baseline: directed graph convolution", NetworkOptions, _NETWORK, _DIRECTED, _RECALL),
    "mlp": ModelEntry("Baseline: ignores the edges", NetworkOptions, _NETWORK, {"spatial": "linear"}),
}
_LAYERS: dict[str, Callable[..., Any]] = {}


def list_models() -> list[str]:
    """The names of the built-in and registered models."""
    load_installed()
    return list(_MODELS)


def model_entry(name: str) -> ModelEntry:
    if name not in list_models():
        raise unknown("model", name, _MODELS)
    return _MODELS[name]


def build_model(name: str, options: ModelOptions, signature: Signature) -> "Model":
    builder = model_entry(name).builder
    if not isinstance(builder, str):
        return load("zoo.models.custom:CustomModel")(options, signature, builder)
    if isinstance(options, NetworkOptions) and options.is_external:
        return load(builder)(options, signature, _LAYERS.get(options.spatial) or _dgl_layer(options.spatial))
    return load(builder)(options, signature)


def _dgl_layer(path: str) -> Callable[..., Any]:
    import dgl.nn

    layers = {f"dgl.nn.{name}": getattr(dgl.nn, name) for name in dir(dgl.nn) if name.endswith("Conv")}
    if path not in layers:
        raise unknown("spatial layer", path, layers)

    def build(in_dim: int, out_dim: int, **options: Any) -> Any:
        try:
            return layers[path](in_dim, out_dim, **options)
        except TypeError as error:
            raise ZooError(
                f"Cannot build {path}({in_dim}, {out_dim}, …): {error}. "
                "Give its arguments in model.spatial_options, or wrap it with zoo.register_spatial."
            ) from error

    return build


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


def register_spatial(name: str) -> Callable[[Factory], Factory]:
    """Decorate ``factory(in_dim, out_dim)``, which gives a ``layer(graph, x)`` for ``model.spatial``."""
    check_name("spatial layer", name, (*BUILT_IN_LAYERS, *_LAYERS))

    def register(factory: Factory) -> Factory:
        _LAYERS[name] = factory
        return factory

    return register
