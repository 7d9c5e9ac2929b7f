"""Laplacians, their eigenpairs and singular triples, and the encodings made from them."""

from typing import TYPE_CHECKING

from zoo.core.lazy import lazy_names

if TYPE_CHECKING:
    from zoo.spectral.api import Eigenpairs, eigenpairs

__all__ = ["Eigenpairs", "eigenpairs"]
__getattr__ = lazy_names(__name__, dict.fromkeys(__all__, "zoo.spectral.api"))
