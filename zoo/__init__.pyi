from . import nn as nn
from . import spectral as spectral
from .api import compare as compare
from .api import plot as plot
from .api import predict as predict
from .api import sweep as sweep
from .api import train as train
from .core.errors import ZooError as ZooError
from .datasets.catalog import list_datasets as list_datasets
from .datasets.catalog import load_dataset as load_dataset
from .datasets.catalog import register_dataset as register_dataset
from .datasets.options import DataOptions as DataOptions
from .datasets.own.files import Files as Files
from .models.spatial_layers import register_spatial as register_spatial
from .nn.model_options import GNNOptions as GNNOptions
from .nn.model_options import ModelOptions as ModelOptions
from .predictors.loading import load as load
from .predictors.loading import load_pretrained as load_pretrained
from .predictors.predictor import Predictor as Predictor
from .predictors.sources import list_pretrained as list_pretrained
from .registry import create_model as create_model
from .registry import list_models as list_models
from .registry import register_model as register_model
from .runs.batches import batches as batches
from .runs.contract import check_model as check_model

__version__: str
