"""Permutation importance (Breiman 2001): how much of its held-out score a model loses when a column is shuffled."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from zoo.automl.search.protocol import EvaluationProtocol
from zoo.datasets.catalog import CUSTOM_DATA
from zoo.datasets.custom.joined import TYPE
from zoo.datasets.custom.preprocessor import CustomPreprocessor
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split
from zoo.datasets.tasks.metrics import oriented
from zoo.runs.predictors.loading import load
from zoo.runs.predictors.observed_labels import observed_by
from zoo.runs.predictors.predictor import Predictor
from zoo.utils.deadline import OutOfTime, check_deadline, time_limit

KNOWN_LABELS = "(the other rows' labels)"
# Of an ensemble, so many of the heaviest members are measured.
MOST_MEMBERS = 2
# More columns than this are shuffled together.
MOST_COLUMNS, ALL_COLUMNS = 100, "(all columns)"
# Fewer held-out rows than this are scored on the mean of several shuffles.
MANY_ROWS, SHUFFLES = 1000, 3


def has_columns(problem: CustomProblem) -> bool:
    return problem.dataset.is_custom and problem.dataset.smiles is None and not problem.dataset.task.finds_links


def importance(
    protocol: EvaluationProtocol, fits: Mapping[Path, float], device: torch.device, seconds: float
) -> dict[str, float | None]:
    """Measure each column's loss of score on the first fold, the largest first. It is None if the time ran out.

    `fits` are the files of that fold's models, with their weights in the mean.
    """
    problem, split = protocol.problem, protocol.parts(protocol.folds[0])
    files = sorted(filter(Path.exists, fits), key=lambda file: -fits[file])[:MOST_MEMBERS]
    members = [_Member(load(file, str(device)), problem, split) for file in files]
    task, labels = protocol.dataset.task, protocol.dataset.labels_of(split.val)

    def score(column: str | None, seed: int) -> float:
        check_deadline()
        predictions = [member.predictions(column, seed) for member in members]
        found = task.score_predictions(np.average(predictions, 0, [fits[file] for file in files]), labels)[task.metric]
        return np.nan if found is None else oriented(task.metric, found)

    losses: dict[str, float | None] = dict.fromkeys(column for member in members for column in member.columns)
    with time_limit(seconds), suppress(OutOfTime):
        whole = score(None, 0) if losses else np.nan
        shuffled: dict[str, list[float]] = {column: [] for column in losses}
        for seed in range(1 if len(labels) >= MANY_ROWS else SHUFFLES):
            for column, scores in shuffled.items():
                scores.append(score(column, seed))
                losses[column] = None if np.isnan(whole) else whole - float(np.mean(scores))
    return dict(sorted(losses.items(), key=lambda entry: np.inf if entry[1] is None else -entry[1]))


class _Member:
    """A model that predicts from encoded data, in which a column can be shuffled without encoding it again."""

    def __init__(self, predictor: Predictor, problem: CustomProblem, split: Split) -> None:
        card = predictor.card
        self._dataset, self._split = card.encode(problem), observed_by("val", split)
        self._val, self._options = split.val, problem.options
        fitted = CustomPreprocessor.of(card.encoder)
        unchanged = CustomPreprocessor(double=fitted.double, scales=fitted.scales, summaries=fitted.summaries)
        self._predictor = replace(predictor, card=card.updated(encoder=unchanged))
        self._sources = np.array(list(_grouped(fitted.feature_sources(problem))), object)
        of_edges = list(_grouped(fitted.edge_sources))
        self._edge_sources = np.array(of_edges, object)
        labels = [KNOWN_LABELS] if predictor.label_use != "ignored" else []
        self.columns = [name for name in dict.fromkeys([*labels, *of_edges, *self._sources]) if name != TYPE]

    def predictions(self, column: str | None, seed: int) -> np.ndarray:
        dataset = self._shuffled(column, np.random.default_rng(seed))
        return self._predictor.predictions(CustomProblem(dataset, CUSTOM_DATA, self._options), self._split, self._val)

    def _shuffled(self, column: str | None, rng: np.random.Generator) -> Dataset:
        dataset, train = self._dataset, self._split.train
        if column == KNOWN_LABELS:
            labels = dataset.labels.copy()
            labels[train] = labels[rng.permutation(train)]
            return replace(dataset, labels=labels)
        name, sources = (
            ("edge_values", self._edge_sources) if column in self._edge_sources else ("node_values", self._sources)
        )
        values, positions = getattr(dataset, name).copy(), np.flatnonzero(sources == column)
        rows, types = np.arange(len(values)), dataset.graphs.types
        kinds = np.zeros(len(rows)) if types is None else types.of_edges if name == "edge_values" else types.of_nodes
        within_tables = np.ix_(np.lexsort((rng.permutation(rows), kinds)), positions)
        values[np.ix_(np.argsort(kinds, kind="stable"), positions)] = values[within_tables]
        return replace(dataset, **{name: values})


def _grouped(sources: list[str]) -> Iterator[str]:
    """Name the column or the group of columns that each feature is shuffled with."""
    names = [name.rpartition("[")[0] if name.endswith("]") else name for name in sources]
    has_too_many = len(set(names)) > MOST_COLUMNS
    return (ALL_COLUMNS if has_too_many else name for name in names)
