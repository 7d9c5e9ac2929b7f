"""The rows that a model was fitted and tested on, as hashes by which it knows them again in other data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from zoo.datasets.custom.identity import ROUNDS, by_item, hash_rows, mix, refine
from zoo.datasets.custom.problem import CustomProblem
from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import TEST, Split, parts_of
from zoo.utils.cache import hashes_of

PREFIX = "rows/"
# Features tell the nodes apart if this share of the rows is distinct. Otherwise the neighbours' count too.
DISTINCT_SHARE = 0.99
# Equal ids mean equal things if their rows agree by this much beyond chance, as Cohen's κ measures it.
LEAST_AGREEMENT = 0.3
NO_NEIGHBOUR = np.iinfo(np.uint64).max
PER_ROW = ("ids", "contents", "surroundings", "parts")


@dataclass(frozen=True)
class SeenItems:
    """One entry for each node, graph or molecule that was in a part of the split.

    An id alone does not tell, as other data may count from 0 too. So ids are trusted where their rows resemble the
    stored ones, and otherwise rows are known by their content. A molecule's id is its parent, and is always trusted.
    """

    ids: np.ndarray
    contents: np.ndarray
    """Hashes of the features, refined over `rounds` hops."""
    surroundings: np.ndarray
    """Of a node, the least hash of its neighbours' ids, which few new edges change. Of a graph, its size."""
    parts: np.ndarray
    rounds: np.ndarray
    labelling: np.ndarray
    """One hash of all ids with their labels."""
    whole: np.ndarray
    """One hash of all features, edges and labels, whatever their ids and their order."""
    labels: np.ndarray | None = None
    """For a model that reads labels, those of its own rows, which come first. The test rows have none."""
    period: np.ndarray | None = None
    """For rows in time: the time up to which the first tenth of them came, and the time of the last."""

    @classmethod
    def of(cls, problem: CustomProblem, dataset: Dataset, split: Split) -> Self:
        """Record the parts of `split`. `dataset` is the encoded `problem`."""
        distinct = len(pd.unique(hash_rows(dataset.node_values))) / dataset.graphs.num_nodes
        rounds = 0 if dataset.item_name == "node" and distinct >= DISTINCT_SHARE else ROUNDS
        parts = parts_of(split, len(dataset.items))
        rows = cls._of_all(problem, dataset, rounds, parts)._take(parts >= 0)
        return (
            rows if dataset.times is None else replace(rows, period=np.nanquantile(dataset.times[parts >= 0], [0.1, 1]))
        )

    @classmethod
    def restore(cls, tensors: Mapping[str, Tensor]) -> Self | None:
        found = {
            field.name: tensors[PREFIX + field.name].numpy() for field in fields(cls) if PREFIX + field.name in tensors
        }
        return cls(**found) if found.keys() >= {*PER_ROW, "rounds", "labelling", "whole"} else None

    def tensors(self, labels: bool = True) -> dict[str, Tensor]:
        arrays = {field.name: getattr(self, field.name) for field in fields(self) if labels or field.name != "labels"}
        return {PREFIX + name: torch.tensor(array) for name, array in arrays.items() if array is not None}

    def with_labels(self, dataset: Dataset, split: Split) -> Self:
        """Add the labels outside the test part of the `split` that these rows were recorded from."""
        known = dataset.without_labels_outside(np.union1d(split.train, split.val))
        return replace(self, labels=known.labels[parts_of(split, len(dataset.items)) >= 0])

    def after(self, earlier: "SeenItems") -> Self:
        """Add the rows that an `earlier` model has seen, whose weights this one started from."""
        added = earlier._take((earlier.parts < TEST) & ~np.isin(earlier.ids, self.ids))
        return replace(self, **{name: np.concatenate([getattr(self, name), getattr(added, name)]) for name in PER_ROW})

    def describes(self, dataset: Dataset) -> bool:
        """Tell whether this is the very data that the model was fitted to, in any order and under any ids."""
        return bool(self.whole[0] == _whole(dataset)[0])

    def parts_of_molecules(self, parents: np.ndarray) -> np.ndarray:
        return _look_up(parents.view(np.int64), self._part_by_id)

    def parts_in(self, problem: CustomProblem, dataset: Dataset) -> np.ndarray:
        """Return the part that each item of some data had, or −1 for a new one. `dataset` is the encoded `problem`."""
        if problem.parents is not None:
            return self.parts_of_molecules(problem.parents)
        new = self._of_all(problem, dataset, int(self.rounds[0]), np.full(len(dataset.items), -1))
        by_id = _look_up(new.ids, self._part_by_id)
        if dataset.task.level == "edge":
            return by_id if self._shares_edges_with(new) else np.full_like(by_id, -1)
        trusts_ids = self._shares_ids_with(new)
        if trusts_ids and problem.item_names is not None:
            return by_id
        by_content = _look_up(new.contents, _least_by(self.contents, self.parts))
        is_distinctive = ~pd.Index(self.contents).duplicated(keep=False)
        if trusts_ids or np.isin(self.contents, new.contents).mean() < 0.5:  # nodes that are alike may be so by chance
            by_content[~np.isin(new.contents, self.contents[is_distinctive])] = -1
        return np.where(by_content < 0, by_id, by_content) if trusts_ids else by_content

    def positions_in(self, problem: CustomProblem, dataset: Dataset) -> np.ndarray:
        """Return the number of the row that each node of a graph is, or −1 if it is new or cannot be told."""
        new = self._of_all(problem, dataset, int(self.rounds[0]), np.full(len(dataset.items), -1))
        positions = np.arange(len(self.ids))
        is_distinctive = ~pd.Index(self.contents).duplicated(keep=False)
        by_content = _look_up(new.contents, _least_by(self.contents[is_distinctive], positions[is_distinctive]))
        by_id = _look_up(new.ids, _least_by(self.ids, positions))
        if dataset.task.level == "edge":
            return by_content if self._shares_edges_with(new) else np.full_like(by_id, -1)
        if not self._shares_ids_with(new):
            return by_content if np.isin(self.contents, new.contents).mean() >= 0.5 else np.full_like(by_id, -1)
        return by_id if problem.item_names is not None else np.where(by_content < 0, by_id, by_content)

    @classmethod
    def _of_all(cls, problem: CustomProblem, dataset: Dataset, rounds: int, parts: np.ndarray) -> Self:
        if dataset.task.level == "edge":
            return cls._of_edges(problem.keys, dataset, parts)
        ids = hashes_of(problem.keys) if problem.parents is None else problem.parents
        contents = by_item(dataset, refine(dataset, hash_rows(dataset.node_values), rounds))
        labelling = mix(ids ^ by_item(dataset, hash_rows(dataset.labels))).sum(keepdims=True)
        return cls(
            ids.view(np.int64),
            contents.view(np.int64),
            _surroundings(dataset, ids).astype(np.int32),
            parts.astype(np.int8),
            np.array([rounds]),
            labelling.view(np.int64),
            _whole(dataset),
        )

    @classmethod
    def _of_edges(cls, ids: np.ndarray, dataset: Dataset, parts: np.ndarray) -> Self:
        """Record edges. An id is a hash of the ends' ids and the time, and the content adds the edge's features."""
        contents = ids if dataset.edge_values is None else mix(ids ^ hash_rows(dataset.edge_values))
        whole, surroundings = _whole(dataset), np.zeros(len(ids), np.int8)
        return cls(
            ids.view(np.int64), contents.view(np.int64), surroundings, parts.astype(np.int8), np.zeros(1), whole, whole
        )

    def _shares_edges_with(self, new: "SeenItems") -> bool:
        """Tell whether it is the same graph. Two graphs whose ids count from 0 share a few edges by chance."""
        return bool(np.isin(new.ids, self.ids).sum() >= LEAST_AGREEMENT * min(len(self.ids), len(new.ids)))

    @cached_property
    def _part_by_id(self) -> pd.Series:
        return _least_by(self.ids, self.parts)

    def _take(self, rows: np.ndarray) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in PER_ROW})

    def _shares_ids_with(self, new: "SeenItems") -> bool:
        positions = _look_up(new.ids, _least_by(self.ids, np.arange(len(self.ids))))
        old, new = self._take(positions[positions >= 0]), new._take(positions >= 0)
        by_content = _agreement(old.contents, new.contents)
        by_surroundings = _agreement(old.surroundings, new.surroundings)
        return bool(old.labelling[0] == new.labelling[0]) or max(by_content, by_surroundings) >= LEAST_AGREEMENT


def _least_by(keys: np.ndarray, values: np.ndarray) -> pd.Series:
    return pd.Series(values, dtype=np.int64).groupby(keys).min()


def _look_up(keys: np.ndarray, values: pd.Series) -> np.ndarray:
    """Return the value under each key, or −1 if there is none."""
    return np.array(values.reindex(keys, fill_value=-1))


def _agreement(old: np.ndarray, new: np.ndarray) -> float:
    """Return Cohen's κ: 1 where all entries are equal, and 0 where as many are as by chance."""
    if not len(old):
        return 0.0
    shares = [pd.Series(values).value_counts(normalize=True) for values in (old, new)]
    chance = shares[0].mul(shares[1], fill_value=0).sum()
    return float(((old == new).mean() - chance) / max(1 - chance, 1e-9))


def _surroundings(dataset: Dataset, ids: np.ndarray) -> np.ndarray:
    graphs = dataset.graphs
    if dataset.item_name == "graph":
        return graphs.sizes
    least = np.full(len(ids), NO_NEIGHBOUR)
    sources, targets = graphs.edges()
    np.minimum.at(least, targets, ids[sources])
    np.minimum.at(least, sources, ids[targets])
    return least


def _whole(dataset: Dataset) -> np.ndarray:
    if dataset.task.level == "edge":
        sources, targets = refine(dataset, hash_rows(dataset.node_values), 1)[np.stack(dataset.graphs.edges())]
        labels = 0 if dataset.task.finds_links else hash_rows(dataset.labels)
        return mix((sources + targets) ^ labels).sum(keepdims=True).view(np.int64)
    colours, labels = refine(dataset, hash_rows(dataset.node_values), 1), hash_rows(dataset.labels)
    if dataset.task.level == "graph":
        colours = by_item(dataset, colours)
    return mix(colours ^ labels).sum(keepdims=True).view(np.int64)
