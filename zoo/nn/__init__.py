"""Layers for your own networks: the spectral layer of S²GNN and the fractional ODE of FLODE."""

from typing import TYPE_CHECKING

from zoo.core.lazy import lazy_names

if TYPE_CHECKING:
    from zoo.nn.ode import FractionalODE
    from zoo.nn.spectral import SpectralLayer

__all__ = ["FractionalODE", "SpectralLayer"]
__getattr__ = lazy_names(__name__, {"FractionalODE": "zoo.nn.ode", "SpectralLayer": "zoo.nn.spectral"})
