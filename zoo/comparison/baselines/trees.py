"""Extremely randomised trees (Geurts et al. 2006), fitted by scikit-learn and kept as arrays."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse

from zoo.comparison.baselines.base import Baseline, moments, sample_of
from zoo.comparison.baselines.features import Fingerprints, structure_features
from zoo.datasets.dataset import Dataset
from zoo.storage.cache import Arrays

MOST_ROWS = 100_000
# Leaves grow beyond one row where a tree would otherwise store more values than this.
MOST_VALUES = 200_000
# From here on a tree's walks down the columns leave the cache, unless the table is stored by columns.
MANY_ROWS = 5000
CHUNK_ROWS = 2000


class Trees(Baseline):
    """On Morgan counts and descriptors for molecules, and else on `structure_features`. All targets share them."""

    choices: ClassVar = {"share": ("auto", 0.3, 0.03), "leaf": (1, 3, 10)}

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self._tables: dict[tuple[bytes, bool], np.ndarray] = {}

    def fit(self, rows: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any], seed: int) -> Arrays:
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        kept = sample_of(truth, MOST_ROWS, True, seed)
        (mean, deviation), arrays = moments(truth), self._layout()
        deviation = deviation if self.regresses else np.ones_like(mean)
        targets, table = np.nan_to_num((truth[kept] - mean) / deviation), self._table(arrays)[rows[kept]]
        columns = np.arange(table.shape[1])
        if sparse.issparse(table):  # rare fragments would take most of the time
            holders = np.bincount(table.indices, minlength=len(columns))
            columns = np.sort(np.argsort(-holders, kind="stable")[: 1000 if self.regresses else 2000])
            table = table[:, columns].toarray() if len(kept) < MANY_ROWS else table[:, columns].tocsc()
        elif len(kept) >= MANY_ROWS:
            table = np.asfortranarray(table)
        share = (0.07 if self.regresses else "sqrt") if settings["share"] == "auto" else settings["share"]
        share = 0.33 if settings["share"] == "auto" and table.shape[1] < 100 else share
        has_classes = self.task.kind == "classification"
        forest = (ExtraTreesClassifier if has_classes else ExtraTreesRegressor)(
            100 if self.regresses else 200,
            max_features=share,
            min_samples_leaf=max(settings["leaf"], -(-targets.size // MOST_VALUES)),
            n_jobs=torch.get_num_threads(),
            random_state=seed % 2**32,
        ).fit(table, truth[kept].argmax(1) if has_classes else targets if targets.shape[1] > 1 else targets[:, 0])
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
        is_leaf = children[:, 0] < 0
        children += np.repeat(roots, [tree.node_count for tree in trees])[:, None]
        children[is_leaf] = -1 - np.arange(is_leaf.sum())[:, None]  # the leaf's row of values
        leaves = np.concatenate([tree.value[tree.children_left < 0] for tree in trees])
        leaves = leaves.reshape(len(leaves), -1)
        if has_classes:  # the forest knows only the classes that it has met
            leaves = leaves @ np.eye(self.task.out_dim)[forest.classes_] - mean
        return arrays | {
            "roots": roots,
            "children": children.astype(np.int32),
            "columns": columns[np.concatenate([tree.feature for tree in trees]).clip(0)].astype(np.int32),
            "thresholds": np.concatenate([tree.threshold for tree in trees]),
            "leaves": leaves.astype(np.float32),
            "mean": mean,
            "deviation": deviation,
        }

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        table, chunks = self._table(arrays), np.array_split(rows, 1 + len(rows) // CHUNK_ROWS)
        dense = (table[chunk].toarray() if sparse.issparse(table) else table[chunk] for chunk in chunks)
        expected = arrays["mean"] + arrays["deviation"] * np.concatenate([mean_leaf(arrays, part) for part in dense])
        return expected if self.regresses else expected.clip(0, 1)

    def _layout(self) -> dict[str, np.ndarray]:
        """What decides the columns. Offsets are taken off before the features lose their double precision."""
        if self.dataset.smiles is not None:
            return {}
        signature = self.dataset.signature
        offsets = self.dataset.node_values.mean(0) if signature.double else np.zeros(signature.in_dim, np.float32)
        offsets[: len(signature.categories)] = 0
        return {"offsets": offsets, "directed": np.array([not self.dataset.graphs.symmetric])}

    def _table(self, arrays: Arrays) -> Any:
        if "offsets" not in arrays:
            return self._of_molecules
        if (key := (arrays["offsets"].tobytes(), bool(arrays["directed"][0]))) not in self._tables:
            self._tables[key] = structure_features(self.dataset, arrays["offsets"], key[1])
        return self._tables[key]

    @cached_property
    def _of_molecules(self) -> sparse.csr_array:
        found = Fingerprints.of(self.molecules)
        return sparse.hstack([found.morgan, sparse.csr_array(found.descriptors)], "csr", np.float32)


def mean_leaf(arrays: Arrays, table: np.ndarray) -> np.ndarray:
    """[rows, outputs]: the mean over the trees of the leaf that each row of `table` reaches."""
    children, roots = arrays["children"], arrays["roots"]
    nodes, leaves = np.tile(roots, len(table)), np.empty(len(table) * len(roots), np.int64)
    walks = np.arange(len(nodes))
    while len(walks):
        right = table[walks // len(roots), arrays["columns"][nodes]] > arrays["thresholds"][nodes]
        following = children[nodes, right.astype(np.int8)]
        if ((following >= 0) & (following <= nodes)).any():
            raise ValueError("a tree leads back to one of its nodes")
        leaves[walks[following < 0]] = -1 - following[following < 0]
        walks, nodes = walks[following >= 0], following[following >= 0]
    return arrays["leaves"][leaves].reshape(len(table), len(roots), arrays["leaves"].shape[1]).mean(1, np.float64)
