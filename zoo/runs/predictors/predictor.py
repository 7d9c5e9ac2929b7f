"""A fitted model of any kind."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.datasets.catalog import named
from zoo.datasets.problem import LabelUse, Problem
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Scores
from zoo.recipes.settings import grouped
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.observed_labels import observed_by
from zoo.runs.predictors.remote import is_remote
from zoo.trainers.ranks import Ranks
from zoo.utils import extensions
from zoo.utils.cache import Memo
from zoo.utils.errors import ZooError, plain_faults
from zoo.utils.tensors import write_checkpoint


@dataclass(frozen=True)
class Query:
    """What a prediction is asked for, beside its data."""

    data_settings: Mapping[str, Any] = field(default_factory=dict)
    data_dir: Path | None = None
    embeddings: bool = False
    coverage: float | None = None
    pairs: Any = None
    top: int | None = None
    sources: Any = None


Stored = tuple[dict[str, Tensor], dict[str, Any]]
"""The tensors and the record of a checkpoint."""


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor:
    """A fitted network, baseline or ensemble, with its preprocessing.

    The results of `train`, `sweep` and `compare` have one as ``.predictor``, and `load` opens a stored one.
    """

    card: Card
    device: torch.device
    calibration: Any = None
    """For conformal prediction, its errors on held-out items. Only a model from a comparison has them."""
    memo: Memo = field(default_factory=Memo, init=False)
    """What one call of `predict` keeps for the next."""

    def __repr__(self) -> str:
        return f"<Predictor: {self.name} on {self.card.dataset}>"

    @property
    def name(self) -> str:
        return self.card.row or self.card.model

    def predict(
        self,
        data: Any = None,
        *,
        embeddings: bool = False,
        skip_bad: bool = False,
        coverage: float | None = None,
        pairs: Any = None,
        top: int | None = None,
        sources: Any = None,
        settings: Mapping[str, Any] | None = None,
        data_dir: str | Path | None = None,
    ) -> pd.DataFrame:
        """Predict every node, edge, graph or molecule of some data, or its missing links.

        Args:
            data: Anything that `train` takes, or a list of SMILES. It needs no labels. By default the training data
                is read again, if it came from files or is a named dataset.
            embeddings: Add the states that a network's head reads, as ``embedding_0``, ``embedding_1`` and so on.
            skip_bad: Keep a row for each unreadable SMILES, with the reason in the column ``error``.
            coverage: Add intervals or sets that hold the truth with this probability, such as 0.9. This needs a
                model from `compare`.
            pairs: For a model of links, the pairs to score: a file, a table or a list of pairs of ids.
            top: For a model of links, propose so many new links for each node.
            sources: With `top`, only for these nodes, and exactly: a file, a table or a list of ids.
            settings: Changes of ``data.*`` settings, and for a network of ``train.*`` ones such as the batch size.
            data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

        Returns:
            A table with the column ``id``, and then the predicted class and each class's probability, or the
            predicted values. The column ``split`` has the part that a row had in training, and is empty for a new row.
            Edges have ``source`` and ``target`` in place of ``id``. Links have a ``score``, and with `top` a ``rank``.
        """
        changes = {**(settings or {}), "data.skip_bad": True} if skip_bad else settings or {}
        chunks = self.predict_chunks(data, changes, data_dir, embeddings, coverage, pairs, top, sources)
        with plain_faults():
            return pd.concat(chunks, ignore_index=True)

    def evaluate(
        self, data: Any = None, *, settings: Mapping[str, Any] | None = None, data_dir: str | Path | None = None
    ) -> dict[str, Any]:
        """Score the model on the rows of labelled data that it has not seen: its own test rows, and new ones.

        Args:
            data: Anything that `train` takes. By default the training data is read again.
            settings: Changes of ``data.*`` settings, and for a network of ``train.*`` ones such as the batch size.
            data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

        Returns:
            What ``zoo eval --json`` prints: the ``metric``, the ``val`` and ``test`` scores, all ``scores``, those of
            a ``constant`` answer, and ``warnings``. On its own training data, ``val`` is the score that was
            held out during the fit.
        """
        changes = grouped(settings or {})
        query = Query(changes["data"], None if data_dir is None else Path(data_dir))
        return self.configured(changes).evaluation(named(data), query)

    def save(self, path: str | Path, labels: bool = False) -> None:
        """Write the model as one safetensors file, which `load` and every command that takes a checkpoint open.

        It names no local path, so its `predict` must be given data. It holds the vocabularies of the training data.

        Args:
            path: The file to write. It is replaced whole or not at all.
            labels: Keep the training labels that the model reads. Without them, it takes them from the data that it
                is given.
        """
        tensors, record = self.stored(labels)
        write_checkpoint(Path(path), tensors, _without_paths(record))

    def store(self, path: Path) -> None:
        """Write the model into a run's folder, where it keeps the paths of its data."""
        write_checkpoint(path, *self.stored())

    def predict_chunks(
        self,
        data: Any,
        settings: Mapping[str, Any],
        data_dir: str | Path | None = None,
        embeddings: bool = False,
        coverage: float | None = None,
        pairs: Any = None,
        top: int | None = None,
        sources: Any = None,
    ) -> Iterator[pd.DataFrame]:
        """Yield the table of `predict` in parts, so that a large one need not be held whole."""
        changes = grouped(settings)
        folder = None if data_dir is None else Path(data_dir)
        query = Query(changes["data"], folder, embeddings, coverage, pairs, top, sources)
        yield from self.configured(changes).tables(named(data), query)

    def predict_parts(self, problem: Problem, split: Split, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the `predictions` for each named part. The part ``val`` observes none of its own labels."""
        if self.reads_labels:
            return {name: self.predictions(problem, observed_by(name, split), items) for name, items in parts.items()}
        predictions = self.predictions(problem, split, np.concatenate(list(parts.values())))
        ends = np.cumsum([len(problem.dataset.label_rows(items)) for items in parts.values()])
        return dict(zip(parts, np.split(predictions, ends[:-1]), strict=True))

    # What follows differs between the kinds of model.

    def evaluation(self, data: Any, query: Query) -> dict[str, Any]:
        """Return the report of `evaluate`."""
        return extensions.evaluate(self, data, query)

    def tables(self, data: Any, query: Query) -> Iterator[pd.DataFrame]:
        """Yield the chunks of `predict_chunks`."""
        return extensions.prediction_tables(self, data, query)

    @property
    def reads_labels(self) -> bool:
        """Whether it observes the labels of the validation part too."""
        return self.card.reads_labels

    @property
    def label_use(self) -> LabelUse:
        """Whether the known labels in the data are among its inputs."""
        return "ignored"

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        """Return the probabilities or values of some nodes or graphs, [their labels, outputs].

        A model that takes labels observes those of the `split`'s training part. One that `reads_labels` observes the
        validation part's too, but never a node's own.
        """
        raise NotImplementedError

    def scores(
        self, problem: Problem, split: Split, parts: Mapping[str, np.ndarray], ranks: Ranks | None = None
    ) -> dict[str, Scores]:
        """Score each named part. Several `ranks` share the work, if the model can."""
        dataset = self.card.encode(problem)
        predictions = self.predict_parts(problem, split, parts)
        return {
            name: dataset.task.score_predictions(predictions[name], dataset.labels_of(parts[name])) for name in parts
        }

    def cards(self) -> list[Card]:
        """Return its own card, and those of its members."""
        return [self.card]

    def single_network(self) -> Any:
        """Return the `NetworkPredictor` that stands for this model: itself, the first of a bag, or None."""
        return None

    def configured(self, changes: Mapping[str, Mapping[str, Any]]) -> Self:
        """Apply the changed groups of settings, other than ``data``."""
        if changes["model"] or changes["train"]:
            raise ZooError("This model is fixed. Only data.* settings can change.")
        return self

    def stored(self, labels: bool = True) -> Stored:
        """Return the tensors and the record of its file, with or without what tells of the training `labels`."""
        tensors, record = self.card.stored(labels)
        return tensors | (self.calibration.tensors(labels) if self.calibration else {}), record


def _without_paths(record: dict[str, Any]) -> dict[str, Any]:
    """Cut each path in a model's record, and in those of its members, down to its last name."""
    names = record["file_names"] | {role: Path(path).name for role, path in record["files"].items()}
    train = dict(record["settings"]["train"])
    if start := train.get("init_from"):
        train["init_from"] = start if is_remote(start) else Path(start).name or "."
    members = {"members": list(map(_without_paths, record["members"]))} if "members" in record else {}
    return record | {"files": {}, "file_names": names, "settings": record["settings"] | {"train": train}} | members
