"""A fitted model of any kind."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Split
from zoo.datasets.own.checks import check_parts
from zoo.datasets.own.files import named
from zoo.datasets.own.splitters import split_of
from zoo.datasets.problem import Problem
from zoo.datasets.tasks.base import Scores, Task
from zoo.predictors import conformal
from zoo.predictors.card import Card
from zoo.predictors.evaluation import make_report, splits_for
from zoo.recipes.settings import grouped
from zoo.storage.cache import temporary_entries
from zoo.storage.tensors import write_checkpoint
from zoo.trainers.ranks import Ranks
from zoo.trainers.scoring import diverged

# Names with a slash are no weights.
CALIBRATION = "conformal/errors"


@dataclass(frozen=True)
class Query:
    """What a prediction is asked for, beside its data."""

    data_settings: Mapping[str, Any] = field(default_factory=dict)
    data_dir: Path | None = None
    embeddings: bool = False
    limits: np.ndarray | None = None
    """The thresholds of conformal intervals or sets."""


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor:
    """A fitted network, baseline or ensemble, with its preprocessing.

    The results of `train`, `sweep` and `compare` have one as ``.predictor``, and `load` opens a stored one.
    """

    card: Card
    device: torch.device
    calibration: np.ndarray | None = None
    """Its errors on held-out items, if it comes from a comparison."""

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
        settings: Mapping[str, Any] | None = None,
        data_dir: str | Path | None = None,
    ) -> pd.DataFrame:
        """Predict every node, graph or molecule of some data.

        Args:
            data: Anything that `train` takes, or a list of SMILES. It needs no labels. By default the training data
                is read again, if it came from files or is a named dataset.
            embeddings: Add the states that a network's head reads, as ``embedding_0``, ``embedding_1`` and so on.
            skip_bad: Keep a row for each unreadable SMILES, with the reason in the column ``error``.
            coverage: Add intervals or sets that hold the truth with this probability, such as 0.9. This needs a
                model from `compare`.
            settings: Changes of ``data.*`` settings, and for a network of ``train.*`` ones such as the batch size.
            data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

        Returns:
            A table with the column ``id``, and then the predicted class and each class's probability, or the
            predicted values.
        """
        changes = {**(settings or {}), "data.skip_bad": True} if skip_bad else settings or {}
        chunks = self.predict_chunks(data, changes, data_dir, embeddings, coverage)
        return pd.concat(chunks, ignore_index=True)

    def evaluate(
        self, data: Any = None, *, settings: Mapping[str, Any] | None = None, data_dir: str | Path | None = None
    ) -> dict[str, Any]:
        """Score the model on the validation and the test part of labelled data.

        Args:
            data: Anything that `train` takes. By default the training data is read again.
            settings: Changes of ``data.*`` settings, and for a network of ``train.*`` ones such as the batch size.
            data_dir: The folder of a benchmark's raw files, in place of ``ZOO_DATA_DIR``.

        Returns:
            What ``zoo eval --json`` prints: the ``metric``, the ``val`` and ``test`` scores, all ``scores``, those of
            a ``constant`` answer, and ``warnings``. A model that was fitted on the validation part too has its
            cross-validated score as ``val``.
        """
        changes = grouped(settings or {})
        predictor, card = self.configured(changes), self.card
        problem = self.read(named(data), changes["data"], data_dir, labelled=True)
        number = self.split_number(problem)
        split = problem.dataset.split(number)
        parts = {"val": split.val, **problem.dataset.test_parts(split)}
        scores = predictor.scores(problem, self._fitted_part(split), parts)
        if any(map(diverged, scores.values())):
            raise ZooError("The model's outputs on this data are not finite, so there is no score. Check its status.")
        if card.cross_validated:
            is_same = card.data_digest in (problem.digest, card.encoder.digest(problem))
            scores["val"] = {problem.dataset.metric: card.val if is_same else None}
        return make_report(self.name, problem.name, card.encode(problem), number, scores)

    def save(self, path: str | Path) -> None:
        """Write the model as one safetensors file, which `load` and every command that takes a checkpoint open.

        Args:
            path: The file to write. It is replaced whole or not at all.
        """
        write_checkpoint(Path(path), *self.stored())

    def predict_chunks(
        self,
        data: Any,
        settings: Mapping[str, Any],
        data_dir: str | Path | None = None,
        embeddings: bool = False,
        coverage: float | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Yield the table of `predict` in parts, so that a large one need not be held whole."""
        changes = grouped(settings)
        predictor = self.configured(changes)
        limits = None
        if coverage is not None:
            if self.calibration is None:
                raise ZooError("A coverage needs the held-out errors that zoo compare keeps. Give a model from there.")
            limits = conformal.thresholds(self.calibration, coverage)
        query = Query(changes["data"], None if data_dir is None else Path(data_dir), embeddings, limits)
        data = named(data)
        is_new = not (data is None or isinstance(data, str))
        with temporary_entries() if is_new else nullcontext():
            yield from predictor._tables(data, query)

    def read(self, data: Any, changes: Mapping[str, Any], data_dir: str | Path | None, labelled: bool) -> Problem:
        """Read data as the training data was read, and say what was noticed. If it is `labelled`, it is split too."""
        problem = self.card.read(data, changes, None if data_dir is None else Path(data_dir), labelled)
        if labelled:
            problem = problem.with_splits(splits_for(self.card, problem))
        elif not problem.dataset.splits:
            problem = problem.with_splits((split_of(np.zeros(0)),))
        dataset = self.card.encode(problem)
        if labelled and dataset.is_own:
            check_parts(dataset)
        dataset.diagnostics.print()
        return problem

    def split_number(self, problem: Problem) -> int:
        """Return the number of the split that the model was fitted on, if the data has as many."""
        return self.card.split if self.card.split < len(problem.dataset.splits) else 0

    def predict_parts(self, problem: Problem, split: Split, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the `predictions` for each named part, from one pass."""
        predictions = self.predictions(problem, split, np.concatenate(list(parts.values())))
        ends = np.cumsum([len(problem.dataset.label_rows(items)) for items in parts.values()])
        return dict(zip(parts, np.split(predictions, ends[:-1]), strict=True))

    def table(
        self,
        task: Task,
        ids: Mapping[str, np.ndarray],
        predictions: np.ndarray,
        query: Query,
        states: np.ndarray | None = None,
        errors: np.ndarray | None = None,
    ) -> pd.DataFrame:
        """Lay out predictions under their `ids`. A row that has one of the `errors` has no prediction."""
        if not np.isfinite(predictions).all():
            raise ZooError("The model's outputs on this data are not finite. Check the features' sizes and its status.")
        columns = task.columns(predictions)
        if self.card.class_values:
            columns["prediction"] = np.array(self.card.class_values)[predictions.argmax(1)]
        if query.limits is not None:
            columns |= conformal.columns(task, predictions, query.limits)
        if states is not None:
            columns |= {f"embedding_{index}": column for index, column in enumerate(states.T)}
        if errors is None:
            return pd.DataFrame({**ids, **columns})
        read = pd.DataFrame(columns, np.flatnonzero(errors == "")).reindex(range(len(errors)))
        return pd.concat([pd.DataFrame(ids), read, pd.DataFrame({"error": errors})], axis=1)

    # What follows differs between the kinds of model.

    @property
    def reads_labels(self) -> bool:
        """Whether the known labels in the data are among its inputs."""
        return False

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        """Return the probabilities or values of some nodes or graphs, [their labels, outputs].

        A model that reads labels is shown those of the `split`'s training part.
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

    def configured(self, changes: Mapping[str, Mapping[str, Any]]) -> Self:
        """Apply the changed groups of settings, other than ``data``."""
        if changes["model"] or changes["train"]:
            raise ZooError("This model is fixed. Only data.* settings can change.")
        return self

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the record of its file."""
        tensors = {} if self.calibration is None else {CALIBRATION: torch.tensor(self.calibration)}
        return tensors, self.card.model_dump(mode="json")

    def _tables(self, data: Any, query: Query) -> Iterator[pd.DataFrame]:
        if query.embeddings:
            raise ZooError(f"Embeddings come from one network, and {self.name} is none. Give a network's checkpoint.")
        problem = self.read(data, query.data_settings, query.data_dir, self.reads_labels)
        dataset = problem.dataset
        predictions = self.predictions(problem, self._known_labels(problem), dataset.items)
        yield self.table(dataset.task, dataset.ids(), predictions, query, errors=problem.row_errors)

    def _fitted_part(self, split: Split) -> Split:
        """Count the validation part as training data, if the model was fitted on it too."""
        return split._replace(train=np.union1d(split.train, split.val)) if self.card.cross_validated else split

    def _known_labels(self, problem: Problem) -> Split:
        """Return the split whose training part is shown when predicting. Of new data, all labels are shown."""
        split = self._fitted_part(problem.dataset.split(self.split_number(problem)))
        return split if len(split.train) else split._replace(train=split.test)
