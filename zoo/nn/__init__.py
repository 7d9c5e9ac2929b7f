"""Layers for your own networks, and what a model of your own is written with."""

from typing import TYPE_CHECKING

from zoo.core.lazy import lazy_names

if TYPE_CHECKING:
    from zoo.nn.basics import BatchNorm, Dropout, FeedForward, Linear, activation
    from zoo.nn.convolutions import GatedGCN
    from zoo.nn.encoders import Dims
    from zoo.nn.global_layers import GlobalAttention, VirtualNode
    from zoo.nn.layer import Aggregate, Edges, Layer
    from zoo.nn.model import Body
    from zoo.nn.ode import FractionalODE
    from zoo.nn.spectral import SpectralLayer
    from zoo.prepared.graph import PreparedGraph

__all__ = [
    "Aggregate",
    "BatchNorm",
    "Body",
    "Dims",
    "Dropout",
    "Edges",
    "FeedForward",
    "FractionalODE",
    "GatedGCN",
    "GlobalAttention",
    "Layer",
    "Linear",
    "PreparedGraph",
    "SpectralLayer",
    "VirtualNode",
    "activation",
]
__getattr__ = lazy_names(
    __name__,
    {
        **dict.fromkeys(["BatchNorm", "Dropout", "FeedForward", "Linear", "activation"], "zoo.nn.basics"),
        **dict.fromkeys(["GlobalAttention", "VirtualNode"], "zoo.nn.global_layers"),
        **dict.fromkeys(["Aggregate", "Edges", "Layer"], "zoo.nn.layer"),
        "Body": "zoo.nn.model",
        "Dims": "zoo.nn.encoders",
        "FractionalODE": "zoo.nn.ode",
        "GatedGCN": "zoo.nn.convolutions",
        "PreparedGraph": "zoo.prepared.graph",
        "SpectralLayer": "zoo.nn.spectral",
    },
)
