"""Laplacians, their eigenpairs and singular triples, and the encodings made from them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the public names are in __init__.pyi
