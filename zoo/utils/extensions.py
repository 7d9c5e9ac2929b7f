"""The whole boundary between the core and the AutoML layer.

The core imports nothing of ``zoo.automl`` or ``zoo.datasets.custom``. Where it meets custom data, a baseline or an
ensemble, it calls one of the entries below, which imports its module on first use.
"""

import importlib
from typing import Any, NamedTuple


def import_object(path: str) -> Any:
    """Import the object at ``module:name``. Paths come from the package's own tables, never from a user's file."""
    module, name = path.split(":")
    return getattr(importlib.import_module(module), name)


class Extension(NamedTuple):
    """A class or a function that is imported when it is first called."""

    path: str

    def load(self) -> Any:
        return import_object(self.path)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.load()(*arguments, **keywords)


# Reading custom data.
Files = Extension("zoo.datasets.custom.files:Files")
CustomOptions = Extension("zoo.datasets.custom.options:CustomOptions")
CustomProblem = Extension("zoo.datasets.custom.problem:CustomProblem")
CustomPreprocessor = Extension("zoo.datasets.custom.preprocessor:CustomPreprocessor")
read_encoded = Extension("zoo.datasets.custom.read:read_encoded")
read_registered = Extension("zoo.datasets.custom.read:read_registered")
split_table = Extension("zoo.datasets.custom.splitters:split_table")

# Fitting.
CustomRequest = Extension("zoo.automl.request:CustomRequest")
CustomFitting = Extension("zoo.automl.fitting:CustomFitting")
BaselineLearner = Extension("zoo.automl.fitting:BaselineLearner")
ContextExperiment = Extension("zoo.automl.context.training:ContextExperiment")
count_example_features = Extension("zoo.automl.context.features:count_example_features")
with_example_head = Extension("zoo.automl.context.head:with_example_head")
without_seen_items = Extension("zoo.automl.predictors.splits:without_seen_items")

# Using a fitted model.
restore_predictor = Extension("zoo.automl.predictors.loading:restore_predictor")
open_comparison = Extension("zoo.automl.predictors.loading:open_comparison")
evaluate = Extension("zoo.automl.predictors.inference:evaluate")
prediction_tables = Extension("zoo.automl.predictors.inference:prediction_tables")
heterograph_call = Extension("zoo.automl.predictors.heterographs:heterograph_call")
read_with_known_labels = Extension("zoo.automl.predictors.inference:read_with_known_labels")
read_for_card = Extension("zoo.automl.predictors.inference:read_for_card")
