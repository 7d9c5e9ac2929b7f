"""A model zoo for long-range graph learning. Importing it is light; the first use imports PyTorch and DGL."""

from pathlib import Path
from typing import TYPE_CHECKING

from zoo.core.compat import install_import_hook
from zoo.core.errors import ZooError
from zoo.core.lazy import lazy_names

if TYPE_CHECKING:
    from zoo import nn, spectral
    from zoo.api import compare, plot, predict, sweep, train
    from zoo.datasets.catalog import list_datasets, load_dataset, register_dataset
    from zoo.datasets.options import DataOptions
    from zoo.datasets.own.files import Files
    from zoo.experiment.batches import batches
    from zoo.experiment.checkpoint import load_pretrained
    from zoo.experiment.contract import check_model
    from zoo.experiment.pretrained import list_pretrained
    from zoo.models.spatial_layers import register_spatial
    from zoo.nn.model_options import GNNOptions, ModelOptions
    from zoo.registry import create_model, list_models, register_model

__version__ = "0.1.0"

__all__ = [
    "DataOptions",
    "Files",
    "GNNOptions",
    "ModelOptions",
    "ZooError",
    "batches",
    "check_model",
    "compare",
    "create_model",
    "list_datasets",
    "list_models",
    "list_pretrained",
    "load_dataset",
    "load_pretrained",
    "nn",
    "plot",
    "predict",
    "register_dataset",
    "register_model",
    "register_spatial",
    "spectral",
    "sweep",
    "train",
]

__getattr__ = lazy_names(
    __name__,
    {
        "DataOptions": "zoo.datasets.options",
        "Files": "zoo.datasets.own.files",
        "ModelOptions": "zoo.nn.model_options",
        "GNNOptions": "zoo.nn.model_options",
        "batches": "zoo.experiment.batches",
        "check_model": "zoo.experiment.contract",
        "compare": "zoo.api",
        "create_model": "zoo.registry",
        "list_datasets": "zoo.datasets.catalog",
        "list_models": "zoo.registry",
        "list_pretrained": "zoo.experiment.pretrained",
        "load_dataset": "zoo.datasets.catalog",
        "load_pretrained": "zoo.experiment.checkpoint",
        "nn": "zoo.nn",
        "plot": "zoo.api",
        "predict": "zoo.api",
        "register_dataset": "zoo.datasets.catalog",
        "register_model": "zoo.registry",
        "register_spatial": "zoo.models.spatial_layers",
        "spectral": "zoo.spectral",
        "sweep": "zoo.api",
        "train": "zoo.api",
    },
)

install_import_hook()

if not Path(__file__).with_name("datasets").is_dir():  # a clone without symbolic links, where they lie beside it
    __path__.append(str(Path(__file__).parents[1]))
