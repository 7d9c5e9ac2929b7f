"""Layers for your own networks, and what a model of your own is written with."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the public names are in __init__.pyi
