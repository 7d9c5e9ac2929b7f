"""A fitted model of any kind."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.core.errors import ZooError
from zoo.datasets.catalog import OWN_DATA
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.adapters.base import LabelUse
from zoo.datasets.own.checks import check_parts
from zoo.datasets.own.files import Files, named
from zoo.datasets.own.read import standard_form
from zoo.datasets.own.splitters import make_splits
from zoo.datasets.problem import Problem
from zoo.datasets.rows.dataset import RowDataset
from zoo.datasets.tasks.base import Scores, Task
from zoo.datasets.tasks.classification import Classification
from zoo.predictors import conformal
from zoo.predictors.card import Card
from zoo.predictors.evaluation import check_finite, make_report
from zoo.predictors.known_labels import check_history, in_order, shown_to, with_stored_labels
from zoo.predictors.links import pair_tables, top_tables
from zoo.predictors.marks import marks_of
from zoo.predictors.parts import known_parts, other_folds, split_for_predicting, split_for_scoring, split_number
from zoo.predictors.remote import is_remote
from zoo.predictors.rows import PREFIX
from zoo.recipes.settings import grouped
from zoo.storage.cache import Arrays, temporary_entries
from zoo.storage.tensors import write_checkpoint
from zoo.system.faults import plain_faults
from zoo.trainers.ranks import Ranks
from zoo.trainers.scoring import diverged

if TYPE_CHECKING:
    from zoo.predictors.network import NetworkPredictor

# Names with a slash are no weights.
CALIBRATION, ERROR_SCALE = "conformal/errors", "conformal/scale/"


@dataclass(frozen=True)
class Query:
    """What a prediction is asked for, beside its data."""

    data_settings: Mapping[str, Any] = field(default_factory=dict)
    data_dir: Path | None = None
    embeddings: bool = False
    limits: np.ndarray | None = None
    """The thresholds of conformal intervals or sets."""
    pairs: Any = None
    top: int | None = None
    sources: Any = None


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor:
    """A fitted network, baseline or ensemble, with its preprocessing.

    The results of `train`, `sweep` and `compare` have one as ``.predictor``, and `load` opens a stored one.
    """

    card: Card
    device: torch.device
    calibration: np.ndarray | None = None
    """Its errors on held-out items, if it comes from a comparison."""
    error_scale: Arrays = field(default_factory=dict)
    """The trees of `zoo.predictors.error_scale`, if those errors are in units of their scales."""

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
        predictor, card = self.configured(changes), self.card
        problem = card.read(named(data), changes["data"], None if data_dir is None else Path(data_dir), "required")
        split = split_for_scoring(card, problem)
        if self.reads_labels:
            check_history(card, problem)
        problem = problem.for_scoring(split, *other_folds(problem, split))
        dataset = card.encode(problem)
        parts = {"val": split.val, **dataset.test_parts(split)}
        has_stored_val = card.cross_validated or card.val_is_held_out
        if has_stored_val:  # its own validation rows have shaped the model
            known = known_parts(card, problem)
            parts["val"] = split.val if known is None else split.val[known[split.val] < 0]
        if dataset.is_own:
            check_parts(replace(dataset, splits=(Split(split.train[:0], parts["val"], split.test),)))
        dataset.diagnostics.print()
        scores = predictor.scores(*with_stored_labels(card, problem, split, self.reads_labels), parts)
        if any(map(diverged, scores.values())):
            raise ZooError("The model's outputs on this data are not finite, so there is no score. Check its status.")
        if has_stored_val and self._is_training_data(problem):
            scores["val"] = card.scores.get("val", {}) | {dataset.metric: card.val}
        return make_report(self.name, problem.name, dataset, split, split_number(card, problem), scores)

    def save(self, path: str | Path, labels: bool = False) -> None:
        """Write the model as one safetensors file, which `load` and every command that takes a checkpoint open.

        It names no local path, so its `predict` must be given data. It holds the vocabularies of the training data.

        Args:
            path: The file to write. It is replaced whole or not at all.
            labels: Keep the training labels that the model reads. Without them, it takes them from the data that it
                is given.
        """
        tensors, record = self.stored()
        write_checkpoint(Path(path), tensors if labels else _without_labels(tensors), _without_paths(record))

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
        predictor = self.configured(changes)
        self._check_query(embeddings, coverage, pairs, top)
        if sources is not None and top is None:
            raise ZooError("--for names the nodes that --top proposes links for. Give --top K too.")
        limits = None
        if coverage is not None:
            if self.calibration is None:
                raise ZooError("A coverage needs the held-out errors that zoo compare keeps. Give a model from there.")
            limits = conformal.thresholds(self.calibration, coverage, gives_sets=self.card.task != "regression")
        folder = None if data_dir is None else Path(data_dir)
        query = Query(changes["data"], folder, embeddings, limits, pairs, top, sources)
        data = named(data)
        is_new = not (data is None or isinstance(data, str))
        with temporary_entries() if is_new else nullcontext():
            yield from predictor._tables(data, query)

    def read(self, data: Any, changes: Mapping[str, Any], data_dir: str | Path | None, labels: LabelUse) -> Problem:
        """Read data as the training data was read, and say what was noticed."""
        problem = self.card.read(data, changes, None if data_dir is None else Path(data_dir), labels)
        self.card.encode(problem).diagnostics.print()
        return problem

    def predict_parts(self, problem: Problem, split: Split, parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the `predictions` for each named part. The part ``val`` is shown none of its labels."""
        if self.reads_labels:
            return {name: self.predictions(problem, shown_to(name, split), items) for name, items in parts.items()}
        predictions = self.predictions(problem, split, np.concatenate(list(parts.values())))
        ends = np.cumsum([len(problem.dataset.label_rows(items)) for items in parts.values()])
        return dict(zip(parts, np.split(predictions, ends[:-1]), strict=True))

    def table(
        self,
        task: Task,
        ids: Mapping[str, np.ndarray],
        predictions: np.ndarray,
        query: Query,
        marks: Mapping[str, np.ndarray],
        states: np.ndarray | None = None,
        errors: np.ndarray | None = None,
        dataset: Dataset | None = None,
    ) -> pd.DataFrame:
        """Lay out predictions under their `ids`, and their `marks` last. A row with one of the `errors` has none.

        Predictions for nodes come with their encoded `dataset`.
        """
        check_finite(predictions)
        columns = task.columns(predictions)
        if self.card.class_values and isinstance(task, Classification):
            columns["prediction"] = np.array(self.card.class_values)[task.choices(predictions)]
        if query.limits is not None:
            limits = query.limits
            if self.error_scale:
                from zoo.predictors.error_scale import scale_inputs, scales_of  # imports the baselines, and RDKit

                inputs = scale_inputs(predictions, dataset, slice(None))
                limits = limits * scales_of(self.error_scale, inputs, task.out_dim)
            columns |= conformal.columns(task, predictions, limits)
        if states is not None:
            columns |= {f"embedding_{index}": column for index, column in enumerate(states.T)}
        columns |= {name: column for name, column in marks.items() if name not in columns}
        if errors is None:
            return pd.DataFrame({**ids, **columns})
        read = pd.DataFrame(columns, np.flatnonzero(errors == "")).reindex(range(len(errors)))
        return pd.concat([pd.DataFrame(ids), read, pd.DataFrame({"error": errors})], axis=1)

    def whole_table(
        self, problem: Problem, predictions: np.ndarray, query: Query, states: np.ndarray | None = None
    ) -> pd.DataFrame:
        """Lay out the predictions for all of some data, in the order of its rows."""
        dataset = self.card.encode(problem)
        marks = marks_of(self.card, problem)
        table = self.table(dataset.task, dataset.ids(), predictions, query, marks, states, problem.row_errors, dataset)
        table = table.iloc[problem.row_order].reset_index(drop=True).infer_objects()
        if problem.listing is None:
            return table
        return pd.concat([pd.DataFrame(problem.listing.ids).infer_objects(), table.drop(columns="id")], axis=1)

    # What follows differs between the kinds of model.

    @property
    def reads_labels(self) -> bool:
        """Whether it is shown the labels of the validation part too."""
        return self.card.reads_labels

    @property
    def label_use(self) -> LabelUse:
        """Whether the known labels in the data are among its inputs."""
        return "ignored"

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        """Return the probabilities or values of some nodes or graphs, [their labels, outputs].

        A model that takes labels is shown those of the `split`'s training part. One that `reads_labels` is shown the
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

    def weighted_members(self) -> Iterator[tuple["Predictor", float]]:
        """Yield the single models whose predictions add up to its own, with their weights."""
        yield self, 1.0

    def single_network(self) -> "NetworkPredictor | None":
        """Return the network that stands for this model where one is needed: itself, or the first of a bag."""
        return None

    def configured(self, changes: Mapping[str, Mapping[str, Any]]) -> Self:
        """Apply the changed groups of settings, other than ``data``."""
        if changes["model"] or changes["train"]:
            raise ZooError("This model is fixed. Only data.* settings can change.")
        return self

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the record of its file."""
        tensors, record = self.card.stored()
        if self.calibration is not None:
            tensors[CALIBRATION] = torch.tensor(self.calibration)
        tensors |= {ERROR_SCALE + name: torch.tensor(array) for name, array in self.error_scale.items()}
        return tensors, record

    def _tables(self, data: Any, query: Query) -> Iterator[pd.DataFrame]:
        """Molecules are screened in chunks. All other data is read whole."""
        if not (data is None or isinstance(data, str | Dataset) or self.card.signature.row_dim):
            options = self.card.data_options(OWN_DATA, query.data_settings, is_new=True)
            assert isinstance(options, OwnOptions)
            data = standard_form(data, options)
            if isinstance(data, Files) and data.smiles is not None and not self.card.encoder.conditions:
                from zoo.predictors.screening import screen  # imports RDKit

                return screen(self, data.smiles, options, query)
        return self._whole_tables(data, query)

    def _whole_tables(self, data: Any, query: Query) -> Iterator[pd.DataFrame]:
        network = self.single_network() if query.embeddings else None
        problem = self.read(data, query.data_settings, query.data_dir, self.label_use)
        if self.reads_labels:
            check_history(self.card, problem)
        if query.top is not None:
            yield from top_tables(self.predictions, problem, self.card.encode(problem), query.top, query.sources)
            return
        labelled, split = self._with_labels(problem)
        if query.pairs is not None:
            yield from pair_tables(self.predictions, problem, query.pairs, split.test)
            return
        predictions = self._all_predictions(labelled, split)
        states = None if network is None else network.embeddings(labelled, split)
        yield self.whole_table(problem, predictions, query, states)

    def _all_predictions(self, problem: Problem, split: Split) -> np.ndarray:
        """Predict every item. In time, test rows are predicted as in the test, and new rows see their labels."""
        dataset, known = problem.dataset, known_parts(self.card, problem)
        if not isinstance(dataset, RowDataset) or dataset.times is None or known is None or not len(split.test):
            return self.predictions(problem, split, dataset.items)
        is_new = (known < 0) & (dataset.times > dataset.times[split.test].min())
        is_new[split.test] = False
        shown = Split(split.train, np.concatenate([split.val, split.test]), split.test[:0])
        parts = (split, np.flatnonzero(~is_new)), (shown, np.flatnonzero(is_new))
        found = [(items, self.predictions(problem, own, items)) for own, items in parts if len(items)]
        return in_order(found, dataset.task.out_dim)

    def _check_query(self, embeddings: bool, coverage: float | None, pairs: Any, top: int | None) -> None:
        asked = [value for value in (pairs, top) if value is not None]
        if self.card.task != "links" or not self.card.signature.row_dim:
            if asked:
                raise ZooError("--pairs and --top are for a model that was trained with --task links.")
        elif len(asked) != 1 or coverage is not None:
            raise ZooError("A model of links takes either --pairs FILE or --top K, and gives scores with no coverage.")
        if embeddings and self.card.signature.row_dim:
            raise ZooError(
                "Links, labels of edges and nodes in time have no --embeddings, as each row has its own view."
            )
        if embeddings and self.single_network() is None:
            raise ZooError(f"Embeddings come from one network, and {self.name} is none. Give a network's checkpoint.")

    def _with_labels(self, problem: Problem) -> tuple[Problem, Split]:
        """Return data to predict with all the labels that may be shown, and the split that says which."""
        return with_stored_labels(self.card, problem, split_for_predicting(self.card, problem), self.reads_labels)

    def _is_training_data(self, problem: Problem) -> bool:
        card = self.card
        if card.rows is not None and problem.dataset.is_own:
            return card.rows.describes(card.encoder.transform(problem))
        if not problem.dataset.splits:  # an earlier release's hash covers the split that it drew
            problem = problem.with_splits(make_splits(problem))
        return card.data_digest in (problem.digest, card.encoder.digest(problem))


def _without_labels(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Take the labels out of a model's tensors and its members', and the order of the held-out errors."""
    kept = {}
    for name, tensor in tensors.items():
        owner, _, last = name.rpartition("/")
        if last in ("classes", "truth") or (last == "nodes" and f"{owner}/alpha".lstrip("/") in tensors):
            kept[name] = tensor[:0]
        elif name == CALIBRATION:
            kept[name] = tensor.sort(0).values
        elif name != f"{PREFIX}labels":
            kept[name] = tensor
    return kept


def _without_paths(record: dict[str, Any]) -> dict[str, Any]:
    """Cut each path in a model's record, and in those of its members, down to its last name."""
    names = record["file_names"] | {role: Path(path).name for role, path in record["files"].items()}
    train = dict(record["settings"]["train"])
    if start := train.get("init_from"):
        train["init_from"] = start if is_remote(start) else Path(start).name or "."
    members = {"members": list(map(_without_paths, record["members"]))} if "members" in record else {}
    return record | {"files": {}, "file_names": names, "settings": record["settings"] | {"train": train}} | members
