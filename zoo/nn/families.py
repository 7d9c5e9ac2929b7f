"""The public layers whose code lies in the folder of their model family."""

from zoo.models.flode.ode import FractionalODE
from zoo.models.s2gnn.filter import SpectralLayer

__all__ = ["FractionalODE", "SpectralLayer"]
