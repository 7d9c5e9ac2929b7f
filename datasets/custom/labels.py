"""Finding the task that a table's labels ask for, and encoding them for it."""

import re
import shlex
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.datasets.custom.cells import MISSING, SURELY_MISSING, Written
from zoo.datasets.custom.columns import Column, find_names, merge_truths, spelt_alike
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.datasets.tasks.base import Level, Task
from zoo.datasets.tasks.classification import MultiLabel
from zoo.datasets.tasks.kinds import task_class
from zoo.utils.console import listed
from zoo.utils.errors import ZooError
from zoo.utils.tables import PLAIN_NUMBER

# Whole numbers with at most this many distinct values are classes.
MOST_NUMBERED_CLASSES = 20
CODE_NAME = re.compile(r"(^|[\s_.-])(class|category|code|type|id|cluster|community)$")
ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]0+$")
# The same but for three zeros, as those of 1,000 may be thousands.
SURE_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,](00?|0{4,})$")


def infer_task(table: Table, level: Level, options: CustomOptions) -> Task:
    """Find the task that the label columns ask for, unless the settings name it."""
    columns = label_columns(table, options)
    kind = _infer_kind(table, columns) if options.task == "auto" else options.task
    if not task_class(kind).has_classes:
        for column in columns:
            _check_bounds(table, column, options)
        return task_class(kind).of(
            level, len(columns), options.metric, [table.titles.get(name, name) for name in columns]
        )
    if len(columns) > 1:
        raise ZooError("Classification takes one label column. Several columns of 0 and 1 are --task multilabel.")
    classes = _find_classes(table, columns[0])
    if columns[0] not in options.categorical and table.column(columns[0]).dtype != "category":
        _check_spellings(table, columns[0], classes)
    return task_class(kind).of(level, len(classes), options.metric, classes)


def label_columns(table: Table, options: CustomOptions) -> tuple[str, ...]:
    if not options.label:
        how = "--label COLUMN" if table.is_file else 'label="COLUMN"'
        raise ZooError(f"Say which column of {table.name} holds the labels, with {how}.")
    return options.label


def encode_labels(table: Table, columns: Sequence[str], task: Task) -> np.ndarray:
    """Return each row's class, or −1; or [rows, targets] of values, or NaN. Both are matched with the task by name."""
    if task.has_classes:
        if len(columns) > 1:
            raise ZooError("The model predicts one class per row, so it takes one --label column.")
        return _encode_classes(table, columns[0], task.class_names)
    labels = np.full((len(table), task.out_dim), np.nan)
    for column, target in zip(columns, _targets_of(columns, task), strict=True):
        values = _numbers(table, column)
        if isinstance(task, MultiLabel):
            table.require(np.isin(values, (0, 1)) | np.isnan(values), column, "is neither 0 nor 1")
        labels[:, target] = values
    return labels


def class_values(table: Table, column: str, task: Task, labels: np.ndarray) -> tuple[Any, ...]:
    """Return each class as the number or truth value that a pandas table holds for it. Text classes give none."""
    if table.is_file or not task.has_classes:
        return ()
    first_rows = [np.argmax(labels == number) for number in range(task.out_dim)]
    values = table.column(column).iloc[first_rows].tolist()
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    return tuple(values) if all(isinstance(value, bool | int | float) for value in values) else ()


def _numbers(table: Table, column: str) -> np.ndarray:
    return Column.numeric(table, column).values(table, ". Correct it, or for classes give --task classification")


def _infer_kind(table: Table, columns: Sequence[str]) -> str:
    if len(columns) > 1:
        values = np.column_stack([_numbers(table, column) for column in columns])
        return "multilabel" if np.isin(values[~np.isnan(values)], (0, 1)).all() else "regression"
    (column,) = columns
    if not table.holds_numbers(column):
        return "classification"
    if table.holds_dates(column) and table.column(column).nunique() <= MOST_NUMBERED_CLASSES:
        return "classification"
    values = _numbers(table, column)
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    if (distinct % 1).any() or any(number.is_bound or number.unit for number in table.written(column)):
        return "regression"
    if len(distinct) <= MOST_NUMBERED_CLASSES:
        return "classification"
    are_codes = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all() and len(values) >= 3 * len(distinct)
    if are_codes and not table.has_header:
        return "classification"
    if are_codes or (CODE_NAME.search(column) and len(values) >= 3 * len(distinct)):
        span = f"the whole numbers from {distinct[0]:.0f} to {distinct[-1]:.0f}"
        raise table.refusal(column, f"{span} may be codes or quantities. Give --task classification or regression")
    return "regression"


def _check_bounds(table: Table, column: str, options: CustomOptions) -> None:
    """Refuse a label such as >10, as a score against it would be no error of the true value."""
    if column in options.numeric or not any(number.is_bound for number in table.written(column)):
        return
    codes, cells = table.distinct(column)
    is_exact = np.array([not (number and number.is_bound) for number in map(Written.of, cells)])
    remedy = f"Empty such cells, or give --column {shlex.quote(f'numeric={column}')} to take each for its number"
    table.require(is_exact[codes], column, f"is a bound, and no value. {remedy}")


def _check_spellings(table: Table, column: str, classes: Sequence[str]) -> None:
    """Refuse classes that may be one class in two spellings, or may stand for no label."""
    keep = f"or give --column {shlex.quote(f'categorical={column}')} if they are classes of their own"
    if alike := spelt_alike(classes):
        raise table.refusal(column, f"these labels differ only in spelling: {listed(alike)}. Spell them alike, {keep}")
    if blanks := [name for name in classes if name.lower() in MISSING and name.lower() != "none"]:
        raise table.refusal(column, f"these may stand for no label: {listed(blanks)}. Empty such cells, {keep}")
    if nones := [name for name in classes if name.lower() == "none"]:
        table.warn(column, f"{nones[0]} is a class of its own; for no label, leave the cell empty")


def _class_names(table: Table, column: str) -> np.ndarray:
    """Return each row's class, or an empty name. Among numbers, 1.0 is 1 and NA is no label."""
    codes, cells = table.distinct(column)
    if not table.holds_numbers(column):
        names = np.array(["" if cell.lower() in SURELY_MISSING else _composed(cell) for cell in cells], object)
        return merge_truths(names[codes])
    # 1,000 may be a thousand, unless all numbers end in the same three zeros.
    endings = {cell[-4:] if cell[-4:] in (".000", ",000") else "" for cell in cells if cell.lower() not in MISSING}
    decimals = SURE_ZERO_DECIMALS if len(endings) > 1 else ZERO_DECIMALS
    return np.array(["" if cell.lower() in MISSING else decimals.sub("", cell) for cell in cells], object)[codes]


def _composed(text: str) -> str:
    """Write a letter with an accent as one character, which looks the same as two."""
    return unicodedata.normalize("NFC", text)


def _find_classes(table: Table, column: str) -> list[str]:
    names = _class_names(table, column)
    classes = sorted(set(names) - {""})
    if all(map(PLAIN_NUMBER.fullmatch, classes)):
        classes.sort(key=float)
    labelled = (names != "").sum()
    if not 2 <= len(classes) <= max(MOST_NUMBERED_CLASSES, labelled / 2):
        hint = "Check --label, or give --task regression." if len(classes) > 1 else "Check --label."
        raise ZooError(
            f"{table.name}, column {column}: {len(classes):,} distinct labels in {labelled:,} labelled rows cannot be "
            f"learned as classes. {hint}"
        )
    return classes


def _encode_classes(table: Table, column: str, names: Sequence[str]) -> np.ndarray:
    """Match each cell with the class of its name, or else of its number or truth value. It may also be missing."""
    codes, cells = table.distinct(column)
    cells = merge_truths(cells, names)
    known = pd.Series(range(len(names)), pd.Index(names, dtype=object))
    classes = pd.Series(cells).map(known).fillna(pd.Series(map(_composed, cells)).map(known))
    for decimals in SURE_ZERO_DECIMALS, ZERO_DECIMALS:
        bare = {decimals.sub("", name): number for name, number in known.items()}
        classes = classes.fillna(pd.Series([bare.get(decimals.sub("", cell), np.nan) for cell in cells]))
    classes = classes.fillna(pd.Series(find_names(known.index, cells)).where(lambda positions: positions >= 0))
    is_missing = np.array([cell.lower() in MISSING for cell in cells], bool)
    is_readable = classes.notna().to_numpy() | is_missing
    table.require(is_readable[codes], column, f"is none of the model's classes, {listed(names)}")
    return classes.fillna(-1).to_numpy(np.int64)[codes]


def _targets_of(columns: Sequence[str], task: Task) -> list[int]:
    """Find the target that each label column holds. A lone target may go by any name."""
    names = [name.lower() for name in task.names]
    if len(set(columns)) < len(columns):
        raise ZooError(f"--label names {max(columns, key=columns.count)} twice.")
    if set(columns) <= set(names):
        return [names.index(column) for column in columns]
    if len(columns) == task.out_dim and (task.out_dim == 1 or not names):
        return list(range(task.out_dim))
    if names:
        wanted = f"are {listed(names)}, and are matched by name"
    else:
        wanted = f"number {task.out_dim}, so it takes as many columns"
    raise ZooError(f"The model's targets {wanted}. Check --label, which names {listed(columns)}.")
