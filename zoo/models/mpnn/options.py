"""Settings of the message-passing networks, and the layers that ``model.spatial`` can name."""

from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, JsonValue, model_validator

from zoo.nn.options import GNNOptions
from zoo.utils.errors import ZooError, unknown
from zoo.utils.options import Count, Rate
from zoo.utils.plugins import check_name

BUILT_IN_LAYERS = ("gcn", "gat", "sage", "gatedgcn", "dirgcn", "gine", "linear", "none")
Factory = TypeVar("Factory", bound=Callable[..., Any])

_LAYERS: dict[str, Callable[..., Any]] = {}


class MPNNOptions(GNNOptions):
    spatial: str = "gcn"
    """gcn, gat, sage, gatedgcn, dirgcn, gine, linear, none, dgl.nn.NAME, or the name of a registered layer."""
    spatial_options: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments of a dgl.nn or registered layer."""
    norm: Literal["none", "batch", "layer"] = "none"
    """Normalisation after each convolution."""
    residual: bool = True
    """Add each spatial layer's input to its output."""
    skip: bool = False
    """Add a learned linear map of the input before the normalisation."""
    spatial_dropout: Rate | None = None
    """Dropout after spatial layers, if it differs from dropout."""
    input_dropout: Rate = 0.0
    """Dropout on the first convolution's input."""
    heads: Count = 4
    """GAT: attention heads."""
    attention_dropout: Rate = 0.0
    """GAT: dropout on the attention weights."""
    degree_scaling: bool = False
    """GAT: scale messages by 1/√degree and results by √degree."""
    dir_norm: Literal["dir", "gcn"] = "dir"
    """DirGCN: normalise by the source's out- and the target's in-degree, or by one kind of degree at both ends."""
    dir_join: Literal["cat", "mean"] = "cat"
    """DirGCN: concatenate or average the two directions."""

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        self.refuse_unused("spatial=gat", self.spatial == "gat", "heads", "attention_dropout", "degree_scaling")
        self.refuse_unused("spatial=dirgcn", self.spatial == "dirgcn", "dir_norm", "dir_join")
        if self.spatial_options and self.spatial in BUILT_IN_LAYERS:
            raise ValueError("model.spatial_options would have no effect: it needs a dgl.nn or registered layer.")
        if self.spatial == "none" and self.head_layers == 0:
            raise ValueError("model.head_layers=0 needs a spatial layer to give the scores.")
        return self

    @property
    def passes_messages(self) -> bool:
        return self.spatial not in ("linear", "none")

    @property
    def reaches_one_hop(self) -> bool:
        """Whether each spatial layer is known to read the direct neighbours, and no other nodes."""
        return self.spatial in BUILT_IN_LAYERS and self.passes_messages


def register_spatial(name: str) -> Callable[[Factory], Factory]:
    """Make a decorator that adds a spatial layer. It decorates ``factory(in_dim, out_dim)``.

    The factory returns a `zoo.nn.Layer`, or a layer that is called on a DGL graph.

    Args:
        name: The value of ``model.spatial`` that will choose it.

    Returns:
        The decorator, which returns the factory unchanged.
    """
    check_name("spatial layer", name, {*BUILT_IN_LAYERS, *_LAYERS})

    def register(factory: Factory) -> Factory:
        _LAYERS[name] = factory
        return factory

    return register


def check_layer_name(name: str) -> None:
    known = [*BUILT_IN_LAYERS, *_LAYERS]
    if name not in known and not name.startswith("dgl.nn."):
        raise unknown("spatial layer", name, [*known, "dgl.nn.NAME"])


def registered_layer(name: str) -> Callable[..., Any] | None:
    return _LAYERS.get(name)


def layer_factory(name: str) -> Callable[..., Any] | None:
    """Return the factory of a registered layer or of one of DGL's, and None for a built-in one."""
    return _dgl_layer(name) if name.startswith("dgl.nn.") else registered_layer(name)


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
