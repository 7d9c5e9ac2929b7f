"""Names that are imported on first use."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's ``__getattr__``. `homes` maps a name to its module; a subpackage is its own home."""

    def resolve(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        module = importlib.import_module(homes[name])
        return module if homes[name] == f"{package}.{name}" else getattr(module, name)

    return resolve


def load(path: str) -> Any:
    """The object at ``module:name``. Paths come from the package's own tables, never from a user's file."""
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)
