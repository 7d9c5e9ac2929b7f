"""Laying out a table of predictions, with the columns that say how far to trust a row."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from zoo.automl.predictors.calibration import conformal_columns
from zoo.automl.predictors.splits import known_parts
from zoo.datasets.custom.preprocessor import CustomPreprocessor
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import part_words
from zoo.datasets.tasks.base import Task
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.evaluation import check_finite, prediction_columns
from zoo.runs.predictors.predictor import Predictor, Query
from zoo.utils.console import warn

NEW_ELEMENTS = "new_elements"


def prediction_table(
    predictor: Predictor,
    task: Task,
    ids: Mapping[str, np.ndarray],
    predictions: np.ndarray,
    query: Query,
    marks: Mapping[str, np.ndarray],
    states: np.ndarray | None = None,
    errors: np.ndarray | None = None,
    dataset: Dataset | None = None,
) -> pd.DataFrame:
    """Lay out predictions under their `ids`. A row with one of the `errors` has none. Nodes need their `dataset`."""
    check_finite(predictions)
    columns = task.columns(predictions)
    if predictor.card.class_values and task.has_classes:
        columns["prediction"] = np.array(predictor.card.class_values)[task.choices(predictions)]
    if query.coverage is not None:
        limits = predictor.calibration.limits(task, query.coverage, predictions, dataset)
        columns |= conformal_columns(task, predictions, limits)
    columns = prediction_columns(columns, states, marks)
    if errors is None:
        return pd.DataFrame({**ids, **columns})
    read = pd.DataFrame(columns, np.flatnonzero(errors == "")).reindex(range(len(errors)))
    return pd.concat([pd.DataFrame(ids), read, pd.DataFrame({"error": errors})], axis=1)


def marks_of(card: Card, problem: CustomProblem) -> dict[str, np.ndarray]:
    """Return the columns for all rows of some data. A checkpoint that does not know its training rows has none."""
    dataset = problem.dataset
    if problem.parents is not None:
        marks = molecule_marks(card, dataset, problem.parents)
        warn_of_new_elements(count_new_elements(marks))
        return marks
    parts = known_parts(card, problem)
    if parts is None:
        return {}
    return {"split": part_words(parts[dataset.item_index])}


def molecule_marks(card: Card, molecules: Dataset, parents: np.ndarray) -> dict[str, np.ndarray]:
    marks = {}
    if card.seen is not None:
        marks["split"] = part_words(card.seen.parts_of_molecules(parents))
    if elements := CustomPreprocessor.of(card.encoder).elements:
        marks[NEW_ELEMENTS] = _new_elements(molecules, elements)
    return marks


def count_new_elements(marks: Mapping[str, np.ndarray]) -> int:
    """Count the molecules that have a new element."""
    return int(np.count_nonzero(marks.get(NEW_ELEMENTS, ())))


def warn_of_new_elements(count: int) -> None:
    if count:
        warn(
            f"{count:,} molecules have an element that no training molecule had, so their predictions are guesses. "
            f"The column {NEW_ELEMENTS} marks them."
        )


def _new_elements(molecules: Dataset, known: Sequence[int]) -> np.ndarray:
    """List for each molecule the symbols of its elements that are not `known`, with spaces between them."""
    from zoo.datasets.molecules import element_of  # imports RDKit

    codes = molecules.node_values[:, 0]
    is_new = ~np.isin(codes, known)
    item_index = np.repeat(molecules.items, molecules.graphs.sizes)[is_new]
    symbols = np.full(len(molecules), "", object)
    for owner, code in sorted(set(zip(item_index.tolist(), codes[is_new].tolist(), strict=True))):
        symbols[owner] = f"{symbols[owner]} {element_of(code)}".strip()
    return symbols
