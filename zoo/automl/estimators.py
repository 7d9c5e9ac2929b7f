"""Estimators for scikit-learn, whose samples are whole graphs or molecules."""

import io
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from zoo.api import train
from zoo.datasets.custom.adapters.arrays import Graphs, from_pyg
from zoo.datasets.custom.adapters.networkx_graphs import is_networkx
from zoo.datasets.custom.files import Files
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.read import standard_form
from zoo.utils.errors import ZooError

SHORTCUTS = {"epochs": "train", "lr": "train", "hidden": "model", "layers": "model", "dropout": "model"}


class _GraphEstimator(BaseEstimator):
    def __init__(
        self,
        model: str = "s2gine",
        *,
        epochs: int | None = None,
        lr: float | None = None,
        hidden: int | None = None,
        layers: int | None = None,
        dropout: float | None = None,
        settings: Mapping[str, Any] | None = None,
        init_from: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.model, self.settings, self.init_from = model, settings, init_from
        self.epochs, self.lr, self.hidden, self.layers, self.dropout = epochs, lr, hidden, layers, dropout
        self.random_state, self.device, self.verbose = random_state, device, verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.target_tags.multi_output = isinstance(self, RegressorMixin)
        return tags

    def _fit(self, samples: Any, labels: np.ndarray, task: str) -> None:
        """`labels` is [samples, targets]."""
        if len(samples) != len(labels):
            raise ZooError(f"There are {len(samples):,} samples and {len(labels):,} labels.")
        names = [f"label {index}" for index in range(labels.shape[1])]
        settings = {f"{group}.{key}": getattr(self, key) for key, group in SHORTCUTS.items()}
        settings = {key: np.asarray(value).item() for key, value in settings.items() if value is not None}
        seed = self.random_state or 0
        seed = int(seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed)
        settings |= {"data.level": "graph", "data.seed": seed, **(self.settings or {})}
        with tempfile.TemporaryDirectory() as folder, self._speaking():
            result = train(
                self.model,
                _labelled(_items(samples), labels, names),
                label=names,
                task=task,
                settings=settings,
                seeds=[seed],
                init_from=self.init_from,
                device=self.device,
                out=folder,
            )
            self.predictor_, self.validation_score_ = result.predictor, result["runs"][0]["val"]

    def _predictions(self, samples: Any, columns: list[str]) -> np.ndarray:
        with self._speaking():
            return self.predictor_.predict(_items(samples))[columns].to_numpy(float)

    @contextmanager
    def _speaking(self) -> Iterator[None]:
        """Drop the notes unless it is verbose, and turn the zoo's warnings into Python's."""
        printed = io.StringIO()
        with nullcontext() if self.verbose else redirect_stderr(printed):
            yield
        for line in printed.getvalue().splitlines():
            if line.startswith("Warning: "):
                warnings.warn(line.removeprefix("Warning: "), stacklevel=5)


class GraphClassifier(ClassifierMixin, _GraphEstimator):
    """A scikit-learn classifier of SMILES, or of graphs of DGL, PyG or NetworkX.

    It has ``fit``, ``predict``, ``predict_proba`` and ``score``. A quarter of the samples validate, and pick a
    network's epoch. After ``fit`` it has ``classes_``, ``validation_score_`` and ``predictor_``, a `Predictor`.

    Args:
        model: The name of a network or of a baseline.
        epochs: Short for the setting ``train.epochs``. None leaves this and the next four to the recipe.
        lr: Short for ``train.lr``.
        hidden: Short for ``model.hidden``.
        layers: Short for ``model.layers``.
        dropout: Short for ``model.dropout``.
        settings: Any settings, by their full keys.
        init_from: A checkpoint to fine-tune.
        random_state: The seed of the validation part and of the weights, or a ``RandomState`` to draw it from.
        device: Where networks compute: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
        verbose: Print what `train` prints.
    """

    def fit(self, X: Any, y: Any) -> Self:
        check_classification_targets(y := column_or_1d(y, warn=True))
        self.classes_, codes = np.unique(y, return_inverse=True)
        self._fit(X, codes[:, None], "classification")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "predictor_")
        return self._predictions(X, [f"p_{number}" for number in range(len(self.classes_))])

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class GraphRegressor(RegressorMixin, _GraphEstimator):
    """A scikit-learn regressor, of one target or several. It takes what `GraphClassifier` takes."""

    def fit(self, X: Any, y: Any) -> Self:
        y = np.asarray(y, float)
        self._fit(X, y.reshape(len(y), -1), "regression")
        self.target_shape_ = y.shape[1:]
        return self

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "predictor_")
        return self._predictions(X, list(self.predictor_.card.make_task().target_names)).reshape(
            -1, *self.target_shape_
        )


def _items(samples: Any) -> Any:
    """Return a table of molecules, or a list of graphs."""
    if isinstance(samples, pd.DataFrame):
        return samples.rename(columns={samples.columns[0]: "smiles"}) if samples.shape[1] == 1 else samples
    items = list(samples)
    if items and all(isinstance(row, list | tuple | np.ndarray) for row in items):
        if any(len(row) != 1 for row in items):
            raise ZooError("A sample is one SMILES or one graph, so an array of samples has one column.")
        items = [row[0] for row in items]
    if all(isinstance(item, str) for item in items):
        return pd.DataFrame({"smiles": items})
    if all(map(is_networkx, items)):
        return items
    if all(hasattr(item, "edge_index") for item in items):
        items = [graph[0] if isinstance(graph, tuple) else graph for graph in from_pyg(items).data]
    if not all(hasattr(item, "ndata") for item in items):
        raise ZooError("The samples are all SMILES, or all graphs of DGL, of PyG or of NetworkX.")
    graphs = [graph.local_var() for graph in items]
    for graph in (graph for graph in graphs if "feat" not in graph.ndata):
        graph.ndata["feat"] = torch.zeros(graph.num_nodes(), 0, device=graph.device)
    return graphs


def _labelled(items: Any, labels: np.ndarray, names: list[str]) -> Any:
    """Join the samples with their labels, and keep none for a test."""
    if isinstance(items, pd.DataFrame):
        return items.assign(**dict(zip(names, labels.T, strict=True)), split="train")
    if not is_networkx(items[0]):
        pairs = list(zip(items, map(torch.as_tensor, labels[:, None]), strict=True))
        return Graphs(pairs, official_split={"train": np.arange(len(items))})
    tables = standard_form(items, CustomOptions())
    assert isinstance(tables, Files)
    of_nodes = labels.repeat(list(map(len, items)), 0)
    return replace(tables, nodes=tables.nodes.assign(**dict(zip(names, of_nodes.T, strict=True)), split="train"))
