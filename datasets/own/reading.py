"""What the readers of tables and of SMILES share: the dataset that they give, and a trained model's say in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.core.options import Options
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.checks import class_warnings, leak_warnings, part_warnings
from zoo.datasets.own.columns import Column
from zoo.datasets.own.labels import Level, encode_labels, infer_task
from zoo.datasets.own.splits import new_splits, split_of
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import Classification
from zoo.datasets.tasks.regression import Regression
from zoo.storage.cache import digest
from zoo.storage.delimited import Headerless, read_chunks
from zoo.storage.frames import table_of
from zoo.storage.tables import Remarks, Table

# Without a setting, these roles go to a column of one of these names, if there is one.
USUAL_NAMES = {"graph": ("graph", "graph_id"), "weight": ("weight",), "split": ("split",), "group": ()}
ROLES = {"id": "nodes", "source": "edges", "smiles": "molecules"}
# Single precision loses the differences among values whose size is more than this many times their deviation.
MOST_OFFSET = 1000

Own = TypeVar("Own", bound=Dataset)


class Schema(Options):
    """How tables became features."""

    nodes: tuple[Column, ...] = ()
    edges: tuple[Column, ...] = ()
    weighted: bool = False
    fingerprint: str = ""
    """Of the ids and labels, to know the data that the seeded split was made for."""
    classes: tuple[bool | int | float | str, ...] = ()
    """The classes with their types, if the labels came from Python and are not text."""


def meaning(schema: Schema | None, table: str) -> list[tuple[Any, ...]]:
    """What the features of the ``nodes`` or the ``edges`` stand for, as far as it is known."""
    return [
        (column.name, column.categories, column.marks_gaps, bool(column.dates)) for column in getattr(schema, table, ())
    ]


class Trained(NamedTuple):
    """What new data must be read as, to fit a checkpoint."""

    task: Task
    schema: Schema | None
    reads_labels: bool
    double: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class TableDataset(Dataset):
    schema: Schema = field(default_factory=Schema)
    row_names: dict[str, np.ndarray] = field(default_factory=dict)
    """The columns that name each row of `labels`."""
    split_names: np.ndarray | None = None
    """The name of each node, or graph, that a split deals out."""
    faults: np.ndarray | None = None
    """For each of `row_names`, why it was left out of the dataset, or an empty string."""

    def ids(self) -> dict[str, np.ndarray]:
        return self.row_names

    def digest(self) -> str:
        spelling = {"__all__": {"dates", "decimal", "percent"}}  # how numbers were written does not change them
        schema = self.schema.model_dump(mode="json", exclude={"nodes": spelling, "edges": spelling, "classes": True})
        return digest(super().digest(), schema, self.task.names)


def schema_of(dataset: Dataset) -> Schema | None:
    return dataset.schema if isinstance(dataset, TableDataset) else None


def split_table(dataset: Dataset) -> pd.DataFrame:
    parts = np.full(len(dataset.labels) if dataset.is_one_graph else len(dataset), "", object)
    for name, members in zip(Split._fields, dataset.splits[0], strict=True):
        parts[members] = name
    names = dataset.split_names if isinstance(dataset, TableDataset) else np.arange(len(parts))
    return pd.DataFrame({"graph" if len(dataset) > 1 and dataset.task.level == "node" else "id": names, "split": parts})


def open_table(path: Any, options: OwnOptions, role: str, remarks: Remarks, headerless: Headerless) -> Table:
    (table,) = open_chunks(path, options, role, remarks, headerless, None)
    return table


def open_chunks(
    path: Any, options: OwnOptions, role: str, remarks: Remarks, headerless: Headerless, rows: int | None
) -> Iterator[Table]:
    """A file or a pandas table, in tables of so many `rows`."""
    if isinstance(path, pd.DataFrame):
        yield from table_of(path, f"The table of {ROLES[role]}", remarks, options.id if role == "id" else None).chunks(
            rows
        )
        return
    key, remedy = getattr(options, role), f" Name another with --column {role}=NAME."
    decimal, day_first = {"point": ".", "comma": ","}, {"day-first": True, "month-first": False}
    for table in read_chunks(
        Path(path), key, remedy, remarks, lambda cells: None if options.changed(role) else headerless(cells), rows
    ):
        yield replace(table, decimal=decimal.get(options.decimal), day_first=day_first.get(options.dates))


def column_for(table: Table, options: OwnOptions, role: str, required: bool = True) -> str | None:
    """The column in an optional role. One that the settings name must exist if it is `required`."""
    if (name := getattr(options, role)) is None:
        taken = (*options.label, *options.ignore, *options.categorical)
        return next((name for name in USUAL_NAMES[role] if name in table and name not in taken), None)
    if required:
        table.text(name)
    return name if name in table else None


def groups_in_column(table: Table, column: str | None) -> np.ndarray | None:
    if column:
        table.require(table.text(column) != "", column, "is empty, but every row needs a group")
    return table.text(column) if column else None


def typed_classes(table: Table, task: Task, labels: np.ndarray, options: OwnOptions) -> tuple[Any, ...]:
    """Each class as a value of the label column, where that is no text. `labels` has a class for each row."""
    if table.values is None or not isinstance(task, Classification):
        return ()
    values = table.typed(options.label[0])[[np.argmax(labels == number) for number in range(task.out_dim)]].tolist()
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    return tuple(values) if all(isinstance(value, bool | int | float) for value in values) else ()


def read_labels(table: Table, level: Level, options: OwnOptions, trained: Trained | None) -> tuple[Task, np.ndarray]:
    """The task, and a label for each row."""
    if trained and not trained.reads_labels:
        return trained.task, trained.task.no_labels(len(table))
    if not options.label:
        how = "--label COLUMN" if table.values is None else 'label="COLUMN"'
        raise ZooError(f"Say which column of {table.path} holds the labels, with {how}.")
    task = trained.task if trained else infer_task(table, level, options)
    return task, encode_labels(table, options.label, task)


def fingerprint_of(keys: np.ndarray, strata: np.ndarray) -> str:
    order = np.argsort(keys, kind="stable")
    return digest(keys[order].tolist(), strata[order])


def deal(
    given: np.ndarray | None,
    keys: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray | None,
    options: OwnOptions,
    trained: Trained | None,
    remarks: Remarks,
) -> tuple[tuple[Split, ...], str]:
    """The splits of the nodes or graphs, and the fingerprint. Data that a model has never seen is all test data."""
    fingerprint = fingerprint_of(keys, strata)
    if given is not None:
        if not trained and (unused := options.changed("split_by", "folds")):
            raise ZooError(f"The data has a split column, so data.{unused[0]} needs --column ignore=split.")
        return (split_of(np.where(strata >= 0, given, -1)),), fingerprint
    if trained and (trained.schema is None or trained.schema.fingerprint != fingerprint):
        if trained.reads_labels:
            remarks.warnings.append(
                "The ids or labels are not those of the training run, so all labelled rows count as test data. "
                "Any that the model was trained on flatter the score."
            )
        return (split_of(np.where(strata >= 0, 2, -1)),), fingerprint
    return new_splits(keys, strata, groups, options), fingerprint


def finished(
    dataset: Own, options: OwnOptions, trained: Trained | None, names: Sequence[str] = (), remedy: str = ""
) -> Own:
    """In the precision that its values need, with its targets' scales and its warnings. `names` are the features'."""
    tables = {"node_values": dataset.node_values, "edge_values": dataset.edge_values, "labels": dataset.labels}
    numeric = {name: table for name, table in tables.items() if table is not None and table.ndim == 2}
    if dataset.node_values.dtype == np.uint8 and dataset.categories:  # atoms and bonds
        numeric = {name: table for name, table in numeric.items() if name == "labels"}
    double = trained.double if trained else options.rules > 1 and any(map(_has_large_offset, numeric.values()))
    cast: dict[str, Any] = {
        name: table.astype(np.float64 if double else np.float32, copy=False) for name, table in numeric.items()
    }
    dataset = replace(dataset, double=double, is_own=True, **cast)
    if not trained and isinstance(dataset.task, Regression) and options.rules > 1:
        dataset = replace(
            dataset, task=dataset.task.scaled_to(dataset.labels[dataset.label_rows(dataset.splits[0].train)])
        )
    warnings = dataset.remarks.warnings
    for number in range(len(dataset.splits)) if not trained or trained.reads_labels else ():
        warnings += [f"Split {number}: " * (len(dataset.splits) > 1) + text for text in part_warnings(dataset, number)]
    if not trained:
        warnings += [*class_warnings(dataset), *(leak_warnings(dataset, names, remedy) if names else ())]
    return dataset


def _has_large_offset(table: np.ndarray) -> bool:
    if table.dtype.itemsize < 4 or table.dtype == np.float32 or not table.size:
        return False
    known = np.ma.masked_invalid(table[:: 1 + len(table) // 100_000].astype(np.float64))
    deviations, varies = known.std(0), known.max(0) > known.min(0)
    return bool((varies & (abs(known.mean(0)) > MOST_OFFSET * deviations)).filled(False).any())
