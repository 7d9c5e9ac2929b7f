"""What every adapter provides, and what those of tables share."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.datasets.custom.adapters.frames import as_pandas, column_name, table_of
from zoo.datasets.custom.adapters.typed_files import is_typed_file, read_typed_file
from zoo.datasets.custom.cells import MISSING, truth_of
from zoo.datasets.custom.csv import Headerless, read_csv
from zoo.datasets.custom.labels import class_values, encode_labels, label_columns
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.preprocessor import CustomPreprocessor
from zoo.datasets.custom.problem import CustomProblem, Features
from zoo.datasets.custom.table import Table
from zoo.datasets.custom.times import USUAL_NAME, Clock, Reading, TimeColumn, has_usual_time
from zoo.datasets.diagnostics import Diagnostics
from zoo.datasets.splits import TRAIN, Split, split_of
from zoo.datasets.tasks.base import Task
from zoo.utils.errors import ZooError

# Without a setting, these roles go to a column of one of these names, if there is one.
USUAL_NAMES = {"graph": ("graph", "graph_id"), "weight": ("weight",), "split": ("split",), "group": ()}
PART_WORDS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
# What a table holds, by the role of the column that it must have.
CONTENTS = {"id": "nodes", "source": "edges", "smiles": "molecules"}


@dataclass(frozen=True)
class Purpose:
    """What some data is read for: to train on, or for a fitted model that has its `reading`."""

    reading: Reading = field(default_factory=Reading)
    trains: bool = False
    encoder: CustomPreprocessor | None = None
    """That of the fitted model."""
    diagnostics: Diagnostics = field(default_factory=Diagnostics)


class Adapter:
    """Reads one kind of data. `labelled` is false where the data is only predicted, so its labels are not read."""

    def __init__(self, options: CustomOptions, labelled: bool, purpose: Purpose) -> None:
        self.options = options
        self.labelled = labelled
        self.purpose, self.diagnostics, self.clock = purpose, purpose.diagnostics, purpose.reading.clock

    def settle_time(self, table: Table, is_stated: bool = False) -> None:
        """Give the role to a column named ``time`` of the table whose rows are predicted, if it is free to have it."""
        if not self.options.time and has_usual_time(table, self.options, is_stated):
            self.options = self.options.model_copy(update={"time": USUAL_NAME})

    def clock_for(self, columns: Sequence[TimeColumn]) -> Clock:
        """Return the `Clock` that parses these time columns. In training, it records their format."""
        if self.purpose.trains:
            self.clock = self.clock.remembering(columns)
        return self.clock

    def read_times(self, *columns: TimeColumn) -> list[np.ndarray | None]:
        return self.clock_for(columns).times(*columns)

    @property
    def reading(self) -> Reading:
        """What a model must know to read new data as this was read."""
        return self.purpose.reading.model_copy(update={"clock": self.clock})

    def check_roles(self) -> None:
        """Refuse training data that lacks a column which the settings name, or whose columns could mean two things."""

    def has_labels(self) -> bool:
        return False

    def infer_task(self) -> Task:
        """Find the task that the labels ask for."""
        raise NotImplementedError

    def problem(self, task: Task) -> CustomProblem:
        """Return the data with its labels encoded for `task`. It has splits only if it brings its own."""
        raise NotImplementedError

    def role(self, table: Table, role: str, options: CustomOptions | None = None) -> str | None:
        """Return the column of `table` that has an optional role, if there is one."""
        options = options or self.options
        if name := getattr(options, role):
            return name if name in table else None
        taken = (*options.label, *options.ignore, *options.categorical)
        return next((name for name in USUAL_NAMES[role] if name in table and name not in taken), None)

    def split_columns(self, table: Table) -> set[str | None]:
        """Return the columns that say how the rows of `table` are split."""
        table = table.predicted.table
        return {self.role(table, "split"), self.role(table, "group"), *self.mask_columns(table).values()}

    def features(self, table: Table, roles: set[str | None]) -> Features:
        """Return the columns that have none of the `roles`, nor one that the settings give."""
        options = self.options
        ignored = tuple(f"{name}[" for name in options.ignore)  # the entries of a column of vectors
        entries = [name for name in table.columns if name.startswith(ignored)]
        taken = {*roles, options.time, options.known, *options.label, *options.ignore, *table.copied, *entries}
        return Features(table, tuple(name for name in table.columns if name not in taken))

    def known_times(self, table: Table, known: np.ndarray | None, has_label: np.ndarray) -> np.ndarray | None:
        """Check when each label became `known`. A row without a label has infinity."""
        column = self.options.known
        if column is None:
            return None
        if not self.options.time:
            raise ZooError("--column known= needs the rows' own times too. Give --column time=NAME.")
        if known is None:
            table.column(column)
        assert known is not None
        table.require(~np.isnan(known) | ~has_label, column, "is empty, but its row has a label")
        return np.nan_to_num(known, nan=np.inf)

    def given_labels(self, table: Table, task: Task) -> tuple[np.ndarray, tuple[Any, ...]]:
        """Read each row's label, if the task has any and they are wanted, and the `class_values`."""
        if not self.labelled or task.finds_links:
            return task.no_labels(len(table)), ()
        part = table.predicted
        labels = encode_labels(part.table, label_columns(part.table, self.options), task)
        values = class_values(part.table, self.options.label[0], task, labels)
        return part.spread(labels, -1 if labels.ndim == 1 else np.nan), values

    def given_parts(self, table: Table) -> np.ndarray | None:
        """Read each row's part from the split column, or else from the columns of masks, if there are any."""
        part = table.predicted
        column = self.role(part.table, "split")
        parts = self._masked_parts(part.table) if column is None else self._named_parts(part.table, column)
        return None if parts is None else part.spread(parts, -1)

    def _named_parts(self, table: Table, column: str) -> np.ndarray:
        numbers = dict.fromkeys(MISSING, -1) | {word: part for part, words in enumerate(PART_WORDS) for word in words}
        codes, names = table.distinct(column)
        parts = np.array([numbers.get(name.lower(), -2) for name in names])[codes]
        table.require(parts >= -1, column, "is not train, val, test or empty")
        return parts

    def mask_columns(self, table: Table) -> dict[int, str]:
        """Return the columns that mark the rows of a part, such as ``train_mask`` and ``is_test``, by their parts."""
        options = self.options
        taken = (*options.label, *options.ignore, *options.categorical, *options.numeric)
        found = {}
        for part, words in enumerate(PART_WORDS):
            pattern = re.compile(rf"(is[\s_.-]?|in[\s_.-]|mask[\s_.-]?)?({'|'.join(words)})([\s_.-]?(mask|set))?")
            for name in (name for name in table.frame if name not in taken and pattern.fullmatch(name)):
                if "mask" in name or all(_is_marked(cell) is not None for cell in table.distinct(name)[1]):
                    found[part] = name
        is_lone_word = len(found) == 1 and any(name in words for name in found.values() for words in PART_WORDS)
        return {} if is_lone_word else found  # a lone column named test or training is likelier to be a feature

    def _masked_parts(self, table: Table) -> np.ndarray | None:
        masks: dict[int, np.ndarray] = {}
        for part, column in self.mask_columns(table).items():
            codes, names = table.distinct(column)
            marks = list(map(_is_marked, names))
            table.require(np.array([mark is not None for mark in marks])[codes], column, "is neither true nor false")
            mask = np.array(marks, bool)[codes]
            for other in masks.values():
                table.require(~(mask & other), column, "puts a row in a second part")
            masks[part] = mask
        return parts_from_masks(masks) if masks else None

    def given_groups(self, table: Table) -> np.ndarray | None:
        """Read each row's group from the group column, if there is one."""
        part = table.predicted
        column = self.role(part.table, "group")
        if column is None:
            return None
        groups = part.table.names(column)
        part.table.require(groups != "", column, "is empty, but every row needs a group")
        return part.spread(groups, "")


def parts_from_masks(masks: Mapping[int, np.ndarray]) -> np.ndarray:
    """Give each item the part whose mask marks it. Without a mask of the training part, all others train."""
    return np.select(list(masks.values()), list(masks), -1 if TRAIN in masks else TRAIN)


def _is_marked(cell: str) -> bool | None:
    truth = 0 if not cell else truth_of(cell.removesuffix(".0"))
    return None if truth is None else bool(truth)


def with_given_split(problem: CustomProblem, parts: np.ndarray | None) -> CustomProblem:
    """Give a problem the split that each item's part describes. Items without a label are in no part."""
    if parts is None:
        return problem
    split: Split = split_of(np.where(problem.strata >= 0, parts, -1))
    return problem.with_splits((split,))


def open_table(
    source: Any,
    role: str,
    options: CustomOptions,
    diagnostics: Diagnostics,
    headerless: Headerless | None,
    chunk_rows: int | None = None,
    names: Sequence[str] = (),
    title: str | None = None,
    may_be_empty: bool = False,
) -> Iterator[Table]:
    """Open a file or a table from Python that has a column in `role`: as one table, or in tables of `chunk_rows` rows.

    That column has one of the `names`, by default the one in the settings. `title` says what the table holds.
    """
    source, names = as_pandas(source), names or [getattr(options, role)]
    keys = {options.id, options.source, options.target, options.graph, options.group, *USUAL_NAMES["graph"]}
    whole_cells = {*keys, *names, *options.categorical, *options.label}
    hint = f"Name another with --column {role}=NAME."
    tables: Iterator[Table]
    if isinstance(source, pd.DataFrame):
        has_ids = role != "id" or any(column_name(name) in names for name in [*source, *source.index.names])
        name = f"The table of {title or CONTENTS[role]}"
        tables = table_of(source, name, diagnostics, None if has_ids else names[0], whole_cells).chunks(chunk_rows)
    elif not isinstance(source, str | Path):
        raise ZooError(f"Expected a file or a table of {title or CONTENTS[role]}, not {type(source).__name__}.")
    elif is_typed_file(source):
        tables = read_typed_file(Path(source), names, diagnostics, hint, whole_cells).chunks(chunk_rows)
    else:
        guess = None if options.changed(role) else headerless
        tables = read_csv(Path(source), names, diagnostics, hint, guess, chunk_rows)
    decimal = {"point": ".", "comma": ","}.get(options.decimal)
    day_first = {"day-first": True, "month-first": False}.get(options.dates)
    return (
        replace(table if may_be_empty else _with_rows(table), decimal=decimal or table.decimal, day_first=day_first)
        for table in tables
    )


def _with_rows(table: Table) -> Table:
    if not len(table):
        raise ZooError(f"{table.name} has no rows{' below its header' if table.is_file else ''}.")
    return table
