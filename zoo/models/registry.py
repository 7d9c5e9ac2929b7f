"""The tables of networks and baselines. Reading them imports no PyTorch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from zoo.models.dir_gnn.options import DirGNNOptions
from zoo.models.flode.options import FlodeOptions
from zoo.models.gps.options import GPSOptions
from zoo.models.mpnn.options import MPNNOptions, check_layer_name, registered_layer
from zoo.models.s2gnn.options import S2Options
from zoo.models.stable_chebnet.options import ChebOptions
from zoo.nn.options import GNNOptions, ModelOptions
from zoo.utils import extensions
from zoo.utils.errors import ZooError, unknown
from zoo.utils.extensions import import_object
from zoo.utils.options import Options
from zoo.utils.plugins import check_name, first_line, load_installed
from zoo.utils.signature import Signature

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


@dataclass(frozen=True)
class BaselineEntry:
    """A model that is no network. Its class, a `zoo.automl.baselines.base.Baseline`, is imported on first use."""

    about: str
    body: str
    """``module:Class``."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    quick_start: str = "dsbm"

    @property
    def baseline(self) -> Any:
        return import_object(self.body)

    @property
    def options(self) -> type[Options]:
        return self.baseline.options

    def parse(self, values: Mapping[str, Any], prefix: str = "model.") -> Options:
        return self.options.parse({**self.defaults, **values}, prefix)


_MPNN, _S2GNN = "zoo.models.mpnn.model:MPNN", "zoo.models.s2gnn.model:S2GNN"
_GAT = {"spatial": "gat", "norm": "batch"}
_GATED = {"spatial": "gatedgcn", "norm": "batch"}
_DIRECTED = {"spatial": "dirgcn", "direction": "forward"}
_GINE = {"spatial": "gine", "norm": "batch"}
_RECALL = "associative-recall"

_MODELS = {
    "s2gcn": ModelEntry("Spatio-spectral GCN", S2Options, _S2GNN),
    "s2gat": ModelEntry("Spatio-spectral GAT", S2Options, _S2GNN, _GAT),
    "s2gatedgcn": ModelEntry("Spatio-spectral GatedGCN", S2Options, _S2GNN, _GATED),
    "s2dirgcn": ModelEntry(
        "Directed S²GNN on the magnetic Laplacian", S2Options, _S2GNN, _DIRECTED | {"q": 1e-3}, _RECALL
    ),
    "s2gine": ModelEntry("Spatio-spectral GINE, which reads edge features", S2Options, _S2GNN, _GINE),
    "flode-heat": ModelEntry("Fractional heat equation", FlodeOptions, "zoo.models.flode.model:FlodeHeat", {}, "dsbm"),
    "flode-schrodinger": ModelEntry(
        "Fractional Schrödinger equation", FlodeOptions, "zoo.models.flode.model:FlodeSchrodinger", {}, "dsbm"
    ),
    "gcn": ModelEntry("Baseline: graph convolution", MPNNOptions, _MPNN),
    "gat": ModelEntry("Baseline: graph attention", MPNNOptions, _MPNN, _GAT),
    "sage": ModelEntry("Baseline: GraphSAGE with mean aggregation", MPNNOptions, _MPNN, {"spatial": "sage"}),
    "gatedgcn": ModelEntry("Baseline: gated graph convolution", MPNNOptions, _MPNN, _GATED),
    "dirgcn": ModelEntry("Baseline: directed graph convolution", MPNNOptions, _MPNN, _DIRECTED, _RECALL),
    "gine": ModelEntry("Baseline: graph isomorphism network with edge features", MPNNOptions, _MPNN, _GINE),
    "gps": ModelEntry("Rival: GraphGPS, GatedGCN beside full attention", GPSOptions, "zoo.models.gps.model:GPS"),
    "stable-chebnet": ModelEntry(
        "Rival: antisymmetric Chebyshev filters",
        ChebOptions,
        "zoo.models.stable_chebnet.model:StableChebNet",
        {"activation": "silu"},
    ),
    "dir-gnn": ModelEntry(
        "Rival: Dir-GNN, for directed heterophilous graphs",
        DirGNNOptions,
        "zoo.models.dir_gnn.model:DirGNN",
        {"direction": "forward", "activation": "relu"},
        "dsbm",
    ),
    "mlp": ModelEntry("Baseline: ignores the edges", MPNNOptions, _MPNN, {"spatial": "linear"}),
}
# The cheapest come first.
_BASELINES = {
    "constant": BaselineEntry("One answer for all", "zoo.automl.baselines.base:Constant"),
    "label-propagation": BaselineEntry("Spreads the known labels", "zoo.automl.baselines.propagation:LabelPropagation"),
    "common-neighbors": BaselineEntry(
        "Counts what the ends of a link share", "zoo.automl.baselines.heuristics:CommonNeighbors"
    ),
    "fingerprint-kernel": BaselineEntry(
        "Kernel machines for molecules", "zoo.automl.baselines.kernel:FingerprintKernel"
    ),
    "boosted-trees": BaselineEntry(
        "Gradient boosting on features and their neighbourhood means", "zoo.automl.baselines.boosting:BoostedTrees"
    ),
    "trees-without-edges": BaselineEntry(
        "Gradient boosting on the nodes' own features", "zoo.automl.baselines.boosting:WithoutEdges", {"edges": False}
    ),
    "trees": BaselineEntry("Extra trees on features and their neighbourhood means", "zoo.automl.baselines.trees:Trees"),
}
CONSTANT = "constant"
"""The baseline that every comparison has."""
REFERENCE_MODEL = "gcn"
"""Its recipes give a benchmark's data settings to comparisons and baselines, which have no recipes of their own."""


def list_models() -> list[str]:
    """Return the names of the built-in and registered networks."""
    load_installed()
    return list(_MODELS)


def needs_direction(name: str) -> bool:
    """Tell whether a name is that of a network which is made for directed graphs."""
    return name in list_models() and _MODELS[name].defaults.get("direction") in ("forward", "reverse")


def list_baselines() -> list[str]:
    return list(_BASELINES)


def model_entry(name: str) -> ModelEntry:
    """Look up a network."""
    if name in _BASELINES:
        raise ZooError(f"{name} is no network. zoo.train fits it, and zoo.load opens the result.")
    if name not in list_models():
        raise unknown("model", name, [*_MODELS, *_BASELINES])
    return _MODELS[name]


def baseline_entry(name: str) -> BaselineEntry:
    if name not in _BASELINES:
        raise unknown("baseline", name, _BASELINES)
    return _BASELINES[name]


def learner_entry(name: str) -> ModelEntry | BaselineEntry:
    """Look up a network or a baseline."""
    return _BASELINES.get(name) or model_entry(name)


def users_code(name: str, options: Options) -> list[Any]:
    """List the classes and functions that a user has registered, and that the model with these settings runs."""
    entry = learner_entry(name)
    code = [] if isinstance(entry.body, str) else [entry.body, entry.options]
    if isinstance(options, MPNNOptions) and (layer := registered_layer(options.spatial)):
        code.append(layer)
    return code


def build_model(name: str, options: ModelOptions, signature: Signature) -> "Model":
    from zoo.models.dgl_body import DGLBodyModel

    body: Any = model_entry(name).body
    body = import_object(body) if isinstance(body, str) else body
    build = partial(getattr(body, "make_model", partial(DGLBodyModel, body=body)), options)
    model = extensions.with_example_head(build, options, signature) if signature.row_dim else build(signature)
    model.name, model.build = name, partial(build_model, name)
    return model


def create_model(name: str, in_dim: int, out_dim: int, level: str = "node", **options: Any) -> "Model":
    """Build a network with random weights, for a training loop of your own.

    Args:
        name: A name from `list_models`.
        in_dim: The number of features of a node.
        out_dim: The number of classes or targets.
        level: What it predicts: ``node``, ``graph`` or ``link``.
        options: The model's settings without the prefix ``model.``. They may also describe the data further, with
            ``categories``, ``edge_dim``, ``edge_categories``, ``config_dim``, ``marked`` and ``signed``.

    Returns:
        A PyTorch module. ``model(graph, x)`` gives a row of scores for each node or graph.
    """
    entry = model_entry(name)
    data = {key: options.pop(key) for key in Signature.model_fields if key in options}
    signature = Signature.parse({"in_dim": in_dim, "out_dim": out_dim, "level": level, **data})
    model = build_model(name, entry.parse(options, prefix=""), signature)
    if not next(model.parameters()).is_meta:
        model.given_digest = import_object("zoo.nn.weights:weights_digest")(model)
    return model


def register_model(name: str, options: type[ModelOptions] = ModelOptions) -> Callable[[Factory], Factory]:
    """Make a decorator that adds a network. The zoo adds the encoder and the head that a task needs.

    It decorates a `zoo.nn.Body`. Any other module is built as ``module(options)``, is called as
    ``module(graph, states)`` on a DGL graph, and keeps the states' shape, [nodes, options.hidden].

    Args:
        name: The name that commands and functions will know it by.
        options: The class of its settings: a subclass of `GNNOptions` for a `Body`, and else of `ModelOptions`.

    Returns:
        The decorator, which returns the class unchanged.
    """
    check_name("model", name, (*_MODELS, *_BASELINES))
    if not (isinstance(options, type) and issubclass(options, ModelOptions)):
        raise ZooError("A model's options must be a subclass of zoo.ModelOptions.")

    def register(body: Factory) -> Factory:
        chosen = GNNOptions if hasattr(body, "make_model") and options is ModelOptions else options
        if hasattr(body, "make_model") != issubclass(chosen, GNNOptions):
            raise ZooError(
                "A zoo.nn.Body takes a subclass of zoo.GNNOptions, and any other body one of zoo.ModelOptions."
            )
        _MODELS[name] = ModelEntry(first_line(body, "A registered model"), chosen, body)
        return body

    return register
