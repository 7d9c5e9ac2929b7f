"""Objects that the package's tables name, and that are imported on first use."""

import importlib
from typing import Any


def load(path: str) -> Any:
    """Import the object at ``module:name``. Paths come from the package's own tables, never from a user's file."""
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)
