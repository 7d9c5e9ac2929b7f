"""What a user's labels ask for, and their encoding."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.columns import is_numeric
from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import Classification
from zoo.datasets.tasks.multilabel import MultiLabel
from zoo.datasets.tasks.regression import Regression
from zoo.storage.tables import GAPS, NUMBER, Table
from zoo.system.console import listed, note

Level = Literal["node", "graph"]

# Whole numbers with at most this many distinct values are classes.
MOST_NUMBERED_CLASSES = 20
NEEDLESS_DECIMALS = re.compile(r"(?<=\d)[.,]0+$")


def make_task(kind: str, level: Level, size: int, metric: str = "auto", names: Sequence[str] = ()) -> Task:
    task: Task
    if kind == "classification":
        fitting = [name for name in metrics.OF_CLASSES if name != "roc-auc" or size == 2]
        task = Classification(level, size, "accuracy", "ce", names=tuple(names))
    elif kind == "multilabel":
        task, fitting = MultiLabel(level, size, "ap", "bce", names=tuple(names)), list(metrics.OF_LABELS)
    else:
        task, fitting = (
            Regression(level, size, "mae", "l1", names=tuple(names), any_units=True),
            list(metrics.OF_VALUES),
        )
    if metric not in ("auto", *fitting):
        raise ZooError(f"data.metric={metric} does not fit this {kind} task. Use {' or '.join(fitting)}.")
    return task if metric == "auto" else replace(task, metric=metric)


def _class_cells(table: Table, column: str) -> np.ndarray:
    """An empty string where there is no label. Among numbers, 1.0 is 1 and NA is no label."""
    cells = table.text(column)
    if not is_numeric(cells):
        return cells
    return np.array(["" if cell.lower() in GAPS else NEEDLESS_DECIMALS.sub("", cell) for cell in cells], object)


def _kind(table: Table, columns: Sequence[str]) -> str:
    if len(columns) > 1:
        values = np.column_stack([_numbers(table, column) for column in columns])
        return "multilabel" if np.isin(values[~np.isnan(values)], (0, 1)).all() else "regression"
    if not is_numeric(table.text(columns[0])):
        return "classification"
    values = np.unique(_numbers(table, columns[0]))
    values = values[~np.isnan(values)]
    return "classification" if len(values) <= MOST_NUMBERED_CLASSES and not (values % 1).any() else "regression"


def _numbers(table: Table, column: str) -> np.ndarray:
    return table.numbers(column, True, ". Correct it, or give one label column and --task classification")


def infer_task(table: Table, level: Level, options: OwnOptions) -> Task:
    columns = options.label
    kind = _kind(table, columns) if options.task == "auto" else options.task
    if kind != "classification":
        return make_task(kind, level, len(columns), options.metric, columns)
    if len(columns) > 1:
        raise ZooError("Classification takes one label column. Several columns of 0 and 1 are --task multilabel.")
    cells = _class_cells(table, columns[0])
    classes, place = sorted(set(cells) - {""}), f"{table.path}, column {columns[0]}"
    if all(map(NUMBER.fullmatch, classes)):
        classes.sort(key=float)
    if len(classes) < 2 or len(classes) > max(MOST_NUMBERED_CLASSES, (cells != "").sum() / 2):
        raise ZooError(
            f"{place}: {len(classes):,} distinct labels in {(cells != '').sum():,} labelled rows cannot be learned "
            "as classes. Check --label, or give --task regression."
        )
    folded = pd.Index(classes).str.lower()
    if doubtful := list(pd.Index(classes)[folded.duplicated(keep=False) | folded.isin(GAPS)]):
        note(f"{place}: each of these is a class of its own, and only an empty cell is no label: {listed(doubtful)}")
    return make_task(kind, level, len(classes), options.metric, classes)


def encode_labels(table: Table, columns: Sequence[str], task: Task) -> np.ndarray:
    if isinstance(task, Classification):
        cells = _class_cells(table, columns[0])
        classes = pd.Index(task.class_names).get_indexer(cells)
        reason = f"is none of the model's classes, {listed(task.class_names)}"
        table.require((classes >= 0) | (cells == ""), columns[0], reason)
        return classes.astype(np.int64)
    if len(columns) != task.out_dim:
        raise ZooError(f"The model has {task.out_dim} targets, so it takes as many --label columns.")
    values = np.column_stack([_numbers(table, column) for column in columns])
    for column, found in zip(columns if isinstance(task, MultiLabel) else (), values.T, strict=False):
        table.require(np.isin(found, (0, 1)) | np.isnan(found), column, "is neither 0 nor 1")
    return values.astype(np.float32)


def is_labelled(labels: np.ndarray) -> np.ndarray:
    return labels >= 0 if labels.ndim == 1 else ~np.isnan(labels).all(axis=1)
