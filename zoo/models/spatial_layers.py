"""The names that ``model.spatial`` takes. Reading them imports no PyTorch."""

from collections.abc import Callable
from typing import Any, TypeVar

from zoo.core.errors import ZooError, unknown
from zoo.core.lazy import load
from zoo.models.options import BUILT_IN_LAYERS
from zoo.system.plugins import check_name

Factory = TypeVar("Factory", bound=Callable[..., Any])

_LAYERS: dict[str, Callable[..., Any]] = {}


def register_spatial(name: str) -> Callable[[Factory], Factory]:
    """Decorate ``factory(in_dim, out_dim)`` for ``model.spatial``: a `zoo.nn.Layer`, or a layer on DGL graphs."""
    check_name("spatial layer", name, {*BUILT_IN_LAYERS, *_LAYERS})

    def register(factory: Factory) -> Factory:
        _LAYERS[name] = factory
        return factory

    return register


def check_layer_name(name: str) -> None:
    if name not in (known := [*BUILT_IN_LAYERS, "gine", *_LAYERS]) and not name.startswith("dgl.nn."):
        raise unknown("spatial layer", name, [*known, "dgl.nn.NAME"])


def layer_factory(name: str) -> Callable[..., Any] | None:
    """None for the convolutions that have settings of their own."""
    if name == "gine" and name not in _LAYERS:  # the first release left this name to users
        return load("zoo.models.gine:GINE")
    return _LAYERS.get(name) or (_dgl_layer(name) if name.startswith("dgl.nn.") else None)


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
