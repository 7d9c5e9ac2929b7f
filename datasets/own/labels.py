"""What a user's labels ask for, and their encoding."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.columns import are_dates, describe_numbers, is_numeric, numbers_of, same_truths, spelt_alike
from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import Classification
from zoo.datasets.tasks.multilabel import MultiLabel
from zoo.datasets.tasks.regression import Regression
from zoo.storage.cells import GAPS, PLAIN, SURE_GAPS, Written
from zoo.storage.tables import Table
from zoo.system.console import listed

Level = Literal["node", "graph"]

# Whole numbers with at most this many distinct values are classes.
MOST_NUMBERED_CLASSES = 20
# Not 1,000, whose zeros may be thousands.
NEEDLESS_DECIMALS = re.compile(r"(?<=\d)[.,](00?|0{4,})$")


def make_task(kind: str, level: Level, size: int, metric: str = "auto", names: Sequence[str] = ()) -> Task:
    task: Task
    if kind == "classification":
        fitting = [name for name in metrics.OF_CLASSES if name != "roc-auc" or size == 2]
        task = Classification(level, size, "accuracy", "ce", names=tuple(names))
    elif kind == "multilabel":
        task, fitting = MultiLabel(level, size, "ap", "bce", names=tuple(names)), list(metrics.OF_LABELS)
    else:
        task, fitting = (
            Regression(level, size, "mae", "mse" if metric == "rmse" else "l1", names=tuple(names), any_units=True),
            list(metrics.OF_VALUES),
        )
    if metric not in ("auto", *fitting):
        raise ZooError(f"data.metric={metric} does not fit this {kind} task. Use {' or '.join(fitting)}.")
    return task if metric == "auto" else replace(task, metric=metric)


def _numbers(table: Table, column: str) -> np.ndarray:
    return numbers_of(table, describe_numbers(table, column), ". Correct it, or for classes give --task classification")


def _class_cells(table: Table, column: str, rules: int) -> np.ndarray:
    """An empty string where there is no label. Among numbers, 1.0 is 1 and NA is no label."""
    cells = table.text(column)
    if is_numeric(cells):
        decimals = NEEDLESS_DECIMALS if _has_thousands(cells) else re.compile(r"(?<=\d)[.,]0+$")
        return np.array(["" if cell.lower() in GAPS else decimals.sub("", cell) for cell in cells], object)
    return (
        cells
        if rules == 1
        else same_truths(np.array([cell * (cell.lower() not in SURE_GAPS) for cell in cells], object))
    )


def _has_thousands(cells: np.ndarray) -> bool:
    """Whether 1,000 may be a thousand here, as it is unless all numbers end in the same three zeros."""
    return len({cell[-4:] if cell[-4:] in (".000", ",000") else "" for cell in cells if cell.lower() not in GAPS}) > 1


def _kind(table: Table, columns: Sequence[str]) -> str:
    if len(columns) > 1:
        values = np.column_stack([_numbers(table, column) for column in columns])
        return "multilabel" if np.isin(values[~np.isnan(values)], (0, 1)).all() else "regression"
    cells = table.text(column := columns[0])
    if not is_numeric(cells) or (are_dates(cells) and len(set(cells)) <= MOST_NUMBERED_CLASSES):
        return "classification"
    values = _numbers(table, column)
    distinct = np.unique(values := values[~np.isnan(values)])
    if (distinct % 1).any() or any(number.is_bound or number.unit for number in map(Written.of, set(cells)) if number):
        return "regression"
    are_codes = (
        len(distinct) and distinct[0] in (0, 1) and (np.diff(distinct) == 1).all() and len(values) >= 3 * len(distinct)
    )
    if len(distinct) <= MOST_NUMBERED_CLASSES or (are_codes and not table.has_header):
        return "classification"
    if are_codes:
        span = f"the whole numbers {distinct[0]:.0f} to {distinct[-1]:.0f}"
        table.warn(column, f"{span} are taken for quantities. If they are codes, give --task classification")
    return "regression"


def infer_task(table: Table, level: Level, options: OwnOptions) -> Task:
    columns = options.label
    kind = _kind(table, columns) if options.task == "auto" else options.task
    if kind != "classification":
        return make_task(kind, level, len(columns), options.metric, [table.titles.get(name, name) for name in columns])
    if len(columns) > 1:
        raise ZooError("Classification takes one label column. Several columns of 0 and 1 are --task multilabel.")
    cells = _class_cells(table, columns[0], options.rules)
    classes = sorted(set(cells) - {""})
    if all(map(PLAIN.fullmatch, classes)):
        classes.sort(key=float)
    if len(classes) < 2 or len(classes) > max(MOST_NUMBERED_CLASSES, (cells != "").sum() / 2):
        raise ZooError(
            f"{table.path}, column {columns[0]}: {len(classes):,} distinct labels in {(cells != '').sum():,} labelled "
            "rows cannot be learned as classes. Check --label" + ", or give --task regression." * (len(classes) > 1)
        )
    if doubtful := sorted({*spelt_alike(classes), *(name for name in classes if name.lower() in GAPS)}):
        table.warn(
            columns[0], f"each of these is a class of its own; for no label, leave the cell empty: {listed(doubtful)}"
        )
    return make_task(kind, level, len(classes), options.metric, classes)


def encode_labels(table: Table, columns: Sequence[str], task: Task) -> np.ndarray:
    """Classes and targets are matched with the task's by name. Values are in double precision."""
    if isinstance(task, Classification):
        if len(columns) > 1:
            raise ZooError("The model predicts one class per row, so it takes one --label column.")
        return _classes(table, columns[0], task.class_names)
    values = np.full((len(table), task.out_dim), np.nan)
    for column, place in zip(columns, _places(columns, task), strict=True):
        found = values[:, place] = _numbers(table, column)
        if isinstance(task, MultiLabel):
            table.require(np.isin(found, (0, 1)) | np.isnan(found), column, "is neither 0 nor 1")
    return values


def _classes(table: Table, column: str, names: Sequence[str]) -> np.ndarray:
    """A cell is the class of its name; or else of its number or truth value; or else it is a gap."""
    codes, cells = pd.factorize(same_truths(table.text(column), names))
    numbers = {name: number for number, name in enumerate(names)}
    for pattern in (NEEDLESS_DECIMALS, re.compile(r"(?<=\d)[.,]0+$")):
        numbers = {pattern.sub("", name): number for name, number in numbers.items()} | numbers
        numbers = {cell: numbers[bare] for cell in cells if (bare := pattern.sub("", cell)) in numbers} | numbers
    classes = np.array([numbers.get(cell, -1 if cell.lower() in GAPS else -2) for cell in cells], np.int64)[codes]
    table.require(classes >= -1, column, f"is none of the model's classes, {listed(names)}")
    return classes


def _places(columns: Sequence[str], task: Task) -> list[int]:
    """The target that each label column holds. A lone target may go by any name."""
    names = [name.lower() for name in task.names]
    if len(set(columns)) < len(columns):
        raise ZooError(f"--label names {max(columns, key=columns.count)} twice.")
    if set(columns) <= set(names):
        return [names.index(column) for column in columns]
    if len(columns) == task.out_dim and (task.out_dim == 1 or not names):
        return list(range(task.out_dim))
    wanted = (
        f"are {listed(names)}, and are matched by name"
        if names
        else f"number {task.out_dim}, so it takes as many columns"
    )
    raise ZooError(f"The model's targets {wanted}. Check --label, which names {listed(columns)}.")


def is_labelled(labels: np.ndarray) -> np.ndarray:
    return labels >= 0 if labels.ndim == 1 else ~np.isnan(labels).all(axis=1)
