"""A model zoo for long-range graph learning. Importing it is light; the first use imports PyTorch and DGL."""

from pathlib import Path

import lazy_loader

from zoo.utils.compat import install_import_hook

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)  # the public names are in __init__.pyi

install_import_hook()

if not Path(__file__).with_name("datasets").is_dir():  # a clone without symbolic links, where they lie beside it
    __path__.append(str(Path(__file__).parents[1]))
