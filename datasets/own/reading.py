"""What the readers of tables and of SMILES share: the dataset that they give, and a trained model's say in it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.core.options import Options
from zoo.datasets.dataset import Dataset, Split
from zoo.datasets.options import OwnOptions
from zoo.datasets.own.columns import Column
from zoo.datasets.own.labels import Level, encode_labels, infer_task
from zoo.datasets.own.splits import seeded_parts
from zoo.datasets.tasks.base import Task
from zoo.storage.cache import digest
from zoo.storage.tables import Table, read_table
from zoo.system.console import note

# Without a setting, these roles go to a column of one of these names, if there is one.
USUAL_NAMES = {"graph": ("graph", "graph_id"), "weight": ("weight",), "split": ("split",)}


class Schema(Options):
    """How tables became features."""

    nodes: tuple[Column, ...] = ()
    edges: tuple[Column, ...] = ()
    weighted: bool = False
    fingerprint: str = ""
    """Of the ids and labels, to know the data that the seeded split was made for."""


def meaning(schema: Schema | None, table: str) -> list[tuple[Any, ...]]:
    """What the features of the ``nodes`` or the ``edges`` stand for, as far as it is known."""
    return [(column.name, column.categories, column.marks_gaps) for column in getattr(schema, table, ())]


class Trained(NamedTuple):
    """What new data must be read as, to fit a checkpoint."""

    task: Task
    schema: Schema | None
    reads_labels: bool


@dataclass(frozen=True, eq=False, repr=False)
class TableDataset(Dataset):
    schema: Schema = field(default_factory=Schema)
    row_names: dict[str, np.ndarray] = field(default_factory=dict)
    """The columns that name each row of `labels`."""
    split_names: np.ndarray | None = None
    """The name of each node, or graph, that a split deals out."""

    def ids(self) -> dict[str, np.ndarray]:
        return self.row_names

    def digest(self) -> str:
        return digest(super().digest(), self.schema.model_dump(mode="json"), self.task.names)


def schema_of(dataset: Dataset) -> Schema | None:
    return dataset.schema if isinstance(dataset, TableDataset) else None


def split_table(dataset: Dataset) -> pd.DataFrame:
    parts = np.full(len(dataset.labels) if dataset.is_one_graph else len(dataset), "", object)
    for name, members in zip(Split._fields, dataset.splits[0], strict=True):
        parts[members] = name
    names = dataset.split_names if isinstance(dataset, TableDataset) else np.arange(len(parts))
    return pd.DataFrame({"graph" if len(dataset) > 1 and dataset.task.level == "node" else "id": names, "split": parts})


def open_table(path: Any, options: OwnOptions, role: str) -> Table:
    return read_table(Path(path), getattr(options, role), f" Name another with --column {role}=NAME.")


def column_for(table: Table, options: OwnOptions, role: str, required: bool = True) -> str | None:
    """The column in an optional role. One that the settings name must exist if it is `required`."""
    if (name := getattr(options, role)) is None:
        taken = (*options.label, *options.ignore, *options.categorical)
        return next((name for name in USUAL_NAMES[role] if name in table and name not in taken), None)
    if required:
        table.text(name)
    return name if name in table else None


def read_labels(table: Table, level: Level, options: OwnOptions, trained: Trained | None) -> tuple[Task, np.ndarray]:
    """The task, and a label for each row."""
    if trained and not trained.reads_labels:
        return trained.task, trained.task.no_labels(len(table))
    if not options.label:
        raise ZooError(f"Say which column of {table.path} holds the labels, with --label COLUMN.")
    task = trained.task if trained else infer_task(table, level, options)
    return task, encode_labels(table, options.label, task)


def deal(
    given: np.ndarray | None, keys: np.ndarray, strata: np.ndarray, options: OwnOptions, trained: Trained | None
) -> tuple[np.ndarray, str]:
    """The part of each node or graph, and the fingerprint. Data that a model has never seen is all test data."""
    order = np.argsort(keys, kind="stable")
    fingerprint = digest(keys[order].tolist(), strata[order])
    if given is not None:
        return np.where(strata >= 0, given, -1), fingerprint
    if trained and (trained.schema is None or trained.schema.fingerprint != fingerprint):
        if trained.reads_labels:
            note("The ids or labels are not those of the training run, so all labelled rows count as test data.")
        return np.where(strata >= 0, 2, -1), fingerprint
    return seeded_parts(keys, strata, options.seed), fingerprint
