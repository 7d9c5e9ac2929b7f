"""The names that ``model.spatial`` takes. Reading them imports no PyTorch."""

from collections.abc import Callable
from typing import Any, TypeVar

from zoo.core.errors import ZooError, unknown
from zoo.models.options import BUILT_IN_LAYERS
from zoo.system.plugins import check_name

Factory = TypeVar("Factory", bound=Callable[..., Any])

_LAYERS: dict[str, Callable[..., Any]] = {}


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
