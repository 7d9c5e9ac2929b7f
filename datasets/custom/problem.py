"""Data as it was read: typed, and with nothing fitted to it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from zoo.datasets.catalog import CUSTOM_DATA, is_unnamed
from zoo.datasets.custom.columns import Column
from zoo.datasets.custom.joined import JoinedTable
from zoo.datasets.custom.matrices import Block
from zoo.datasets.custom.options import CustomOptions
from zoo.datasets.custom.table import Table
from zoo.datasets.custom.times import Reading
from zoo.datasets.options import DataOptions
from zoo.datasets.problem import Problem, encode
from zoo.datasets.tasks.base import is_labelled
from zoo.utils.cache import digest, hashes_of


class Features(NamedTuple):
    """A table of nodes or edges, and those of its columns that have no other role."""

    table: Table
    columns: tuple[str, ...]


class Listing(NamedTuple):
    """The rows of a table of edges as the user gave them, of which several may be one item."""

    items: np.ndarray
    ids: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class CustomProblem(Problem):
    """What an adapter returns. An `CustomPreprocessor` turns it into the `Dataset` that a model reads."""

    name: str = CUSTOM_DATA
    options: DataOptions = field(default_factory=CustomOptions)
    nodes: Features | None = None
    edges: Features | None = None
    """The features that came in tables, with a row for each node or edge of the graphs."""
    matrix: sparse.csr_array | None = None
    """More features beside the table of nodes, with a row for each."""
    blocks: tuple[Block, ...] = ()
    """Which of its columns belong to which table."""
    conditions: Features | None = None
    """The columns beside the SMILES that are features, with a row for each molecule."""
    item_names: np.ndarray | None = None
    """The user's name of each item. Items are what a split divides: the nodes of one graph, or else the graphs."""
    item_keys: np.ndarray | None = None
    """What a seeded split knows each item by. The rows of one molecule have one key."""
    item_lines: np.ndarray | None = None
    """Each item's first line in the user's table."""
    listing: Listing | None = None
    """Where the items are edges."""
    parents: np.ndarray | None = None
    """For each molecule, a hash of its parent, which its salts and spellings share."""
    reading: Reading = field(default_factory=Reading)
    states_direction: bool = False
    """Whether the data itself says if its edges have a direction."""
    lists_edges: bool = False
    """Whether the edges came as a mere list, which does not say if they have a direction."""
    has_drawn_split: bool = False
    """Whether the data brought no split, so that the splits come from the seed."""
    left_out: tuple[int, ...] = ()
    """The columns of features that came as numbers, and count the nodes or copy the label."""
    row_errors: np.ndarray | None = None
    """For each row that the user gave, why it is left out of the dataset, or an empty string."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """Return a benchmark's problem in the form that the AutoML layer reads."""
        return problem if isinstance(problem, cls) else cls(problem.dataset, problem.name, problem.options)

    def node_names(self) -> np.ndarray | None:
        if self.nodes is None:
            return None
        table, column = self.nodes.table, self.custom_options.id
        return table.as_given(column) if isinstance(table, JoinedTable) else table.names(column)

    def with_options(self, **changes: Any) -> Self:
        return replace(self, options=self.options.model_copy(update=changes))

    @property
    def custom_options(self) -> CustomOptions:
        assert isinstance(self.options, CustomOptions)
        return self.options

    @property
    def settled(self) -> dict[str, Any]:
        """The settings that reading has decided, and that a model must store to read other data alike."""
        names: tuple[str, ...] = ("directed", "level", "time", "bipartite")
        if self.dataset.graphs.types is not None:
            names += ("label", "relation")
        return {name: getattr(self.options, name) for name in names}

    @property
    def is_one_custom_graph(self) -> bool:
        """Whether models read known labels by default, which they do not on benchmarks."""
        return self.dataset.is_custom and self.dataset.is_one_graph

    @property
    def label_names(self) -> tuple[str, ...]:
        """The columns of the labels, as their table spells them."""
        if self.dataset.task.finds_links:
            return ("links",)
        labelled = self.edges if self.dataset.task.level == "edge" else self.nodes
        titles = labelled.table.predicted.table.titles if labelled else {}
        return tuple(str(titles.get(name, name)) for name in getattr(self.options, "label", ()))

    @property
    def row_order(self) -> np.ndarray | slice:
        """The order in which the user gave the rows that get a prediction."""
        if self.listing is not None:
            return self.listing.items
        if self.nodes is None or self.dataset.task.level != "node":
            return slice(None)
        order = np.argsort(self.nodes.table.lines)
        return order[self.nodes.table.predicted.in_table[order]]

    @property
    def keys(self) -> np.ndarray:
        return self.dataset.items if self.item_keys is None else self.item_keys

    @cached_property
    def strata(self) -> np.ndarray:
        """Each item's class, or 0 where labels are no classes of items, or −1 if it has no label."""
        dataset = self.dataset
        if dataset.task.finds_links:
            return np.where(dataset.is_predicted, 0, -1)
        has_label = is_labelled(dataset.labels)
        if len(has_label) > len(dataset.items):  # the labels belong to the nodes of several graphs
            has_label = np.bincount(dataset.item_index, has_label, len(dataset)) > 0
        elif dataset.labels.ndim == 1:
            return dataset.labels
        return np.where(has_label, 0, -1)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the items' keys and classes, in any order. Data with the same one gets the same seeded split."""
        order = np.argsort(self.keys, kind="stable")
        return digest(self.keys[order].tolist(), self.strata[order])

    @property
    def custom_digest(self) -> str | None:
        """The `digest`, unless this is a built-in dataset, which its name and settings identify."""
        return self.digest if is_unnamed(self.name) or self.dataset.is_custom else None

    def has_digest(self, stored: str | None) -> bool:
        """Also accept the hash of the encoded data that formats 1 and 2 stored. Their models read no edge summaries."""
        if stored == self.custom_digest or not self.dataset.is_custom:
            return stored == self.custom_digest
        preprocessor = encode(self)[0]
        return not preprocessor.summaries and stored == preprocessor.digest(self)

    @cached_property
    def digest(self) -> str:
        """A hash of all in the data that changes a fit: values, names, roles, groups and splits."""
        dataset = self.dataset
        parts: list[Any] = [dataset.digest(), dataset.task.kind, dataset.task.level, dataset.task.names]
        if dataset.groups is not None:
            parts.append(pd.factorize(dataset.groups)[0])
        if self.item_keys is not None:
            parts.append(self.item_keys.tolist())
        if dataset.times is not None:
            parts.append(dataset.times)
        if text := getattr(self.options, "text", ()):
            parts.append(text)
        if self.left_out:
            parts.append(self.left_out)
        if self.matrix is not None:
            parts += [self.matrix.indptr.astype(np.int64), self.matrix.indices.astype(np.int64), self.matrix.data]
        for table, columns in filter(None, (self.nodes, self.edges, self.conditions)):
            for name in columns:
                parts += [name, *self._content(table.part_with(name).table, name)]
        return digest(*parts)

    def _content(self, table: Table, column: str) -> list[Any]:
        """Return what a column means, however it was written."""
        if column in (*self.custom_options.categorical, *self.custom_options.text) or not table.holds_numbers(column):
            codes, names = table.distinct(column)
            return [hashes_of(names)[codes]]
        values = Column.numeric(table, column).values(table)
        return [np.nan_to_num(values), np.isnan(values)]
