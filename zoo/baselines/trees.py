"""Extremely randomised trees (Geurts et al. 2006), fitted by scikit-learn and kept as arrays."""

import math
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from scipy import sparse

from zoo.baselines.base import Baseline, moments, sample_rows
from zoo.baselines.features import Fingerprints, structure_features
from zoo.core.options import Count, Options, Share
from zoo.storage.cache import Arrays, digest
from zoo.system.deadline import check_deadline

MOST_ROWS = 100_000
# Leaves grow beyond one row where a tree would otherwise store more values than this.
MOST_VALUES = 200_000
# From here on a tree's walks down the columns leave the cache, unless the table is stored by columns.
MANY_ROWS = 5000
CHUNK_ROWS = 2000
# More forests than this share the trees of so many.
FULL_FORESTS, FEWEST_TREES = 4, 20
FOREST = ("roots", "children", "columns", "thresholds", "leaves", "mean", "deviation")


class TreeOptions(Options):
    share: Share | Literal["auto"] = "auto"
    """The share of the features that each split draws."""
    leaf: Count = 1
    """The fewest rows in a leaf."""


class Trees(Baseline):
    """Reads Morgan counts and descriptors for molecules, and else `structure_features`.

    Targets share a forest if the same rows have them, so that a gap is never taken for a value.
    """

    options = TreeOptions
    search: ClassVar = {"share": ("auto", 0.3, 0.03), "leaf": (1, 3, 10)}

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: TreeOptions, seed: int) -> Arrays:
        layout = self._layout(rows)
        table, groups = self._table(layout), _target_groups(truth)
        if len(groups) == 1:
            return layout | self._fit_forest(table, rows, truth, options, seed, 1)
        arrays = layout | {"group": np.empty(truth.shape[1], np.int64)}
        for number, targets in enumerate(groups):
            arrays["group"][targets] = number
            is_known = ~np.isnan(truth[:, targets[0]])
            known = np.flatnonzero(is_known) if is_known.any() else np.arange(1)  # without a label, a forest says 0
            forest = self._fit_forest(table, rows[known], truth[np.ix_(known, targets)], options, seed, len(groups))
            arrays |= {f"{number}.{name}": array for name, array in forest.items()}
        return arrays

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        table = self._table(arrays)
        groups = arrays.get("group", np.zeros(self.task.out_dim, np.int64))
        forests = [arrays]
        if "group" in arrays:
            forests = [{name: arrays[f"{number}.{name}"] for name in FOREST} for number in range(groups.max() + 1)]
        predictions = np.empty((len(rows), self.task.out_dim))
        for places in np.array_split(np.arange(len(rows)), 1 + len(rows) // CHUNK_ROWS):
            chunk = table[rows[places]].toarray() if sparse.issparse(table) else table[rows[places]]
            for number, forest in enumerate(forests):
                check_deadline()
                found = forest["mean"] + forest["deviation"] * mean_leaf(forest, chunk)
                predictions[np.ix_(places, groups == number)] = found
        return predictions if self.regresses else predictions.clip(0, 1)

    def _fit_forest(
        self, table: Any, rows: np.ndarray, truth: np.ndarray, options: TreeOptions, seed: int, forests: int
    ) -> dict[str, np.ndarray]:
        """Fit one of so many `forests` to these `rows` of the table, and return the arrays that `FOREST` names."""
        mean, deviation = moments(truth)
        if not self.regresses:
            deviation = np.ones_like(mean)
        sample = sample_rows(truth, MOST_ROWS, seed)
        table, columns = self._for_fitting(table[rows[sample]])
        if self.task.kind == "classification":
            targets = truth[sample]
        else:
            targets = np.nan_to_num((truth[sample] - mean) / deviation)
        forest = self._grow(table, targets, options, seed, forests)
        arrays = _as_arrays(forest)
        if self.task.kind == "classification":  # the forest knows only the classes that it has met
            arrays["leaves"] = arrays["leaves"] @ np.eye(self.task.out_dim)[forest.classes_] - mean
        arrays["columns"] = columns[arrays["columns"]].astype(np.int32)
        arrays["leaves"] = arrays["leaves"].astype(np.float32)
        return arrays | {"mean": mean, "deviation": deviation}

    def _for_fitting(self, table: Any) -> tuple[Any, np.ndarray]:
        """Return the table in the form that is fastest to fit, and the numbers of the columns that it keeps."""
        has_many_rows = table.shape[0] >= MANY_ROWS
        if not sparse.issparse(table):
            return np.asfortranarray(table) if has_many_rows else table, np.arange(table.shape[1])
        holders = np.bincount(table.indices, minlength=table.shape[1])  # rare fragments would take most of the time
        columns = np.sort(np.argsort(-holders, kind="stable")[: 1000 if self.regresses else 2000])
        return table[:, columns].tocsc() if has_many_rows else table[:, columns].toarray(), columns

    def _grow(self, table: Any, targets: np.ndarray, options: TreeOptions, seed: int, forests: int) -> Any:
        """Fit the forest, some trees at a time, so that a time limit can stop it."""
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        share: Any = options.share
        if share == "auto" and table.shape[1] < 100:
            share = 0.33
        elif share == "auto":
            share = 0.07 if self.regresses else "sqrt"
        has_classes = self.task.kind == "classification"
        forest = (ExtraTreesClassifier if has_classes else ExtraTreesRegressor)(
            max_features=share,
            min_samples_leaf=max(options.leaf, math.ceil(targets.size / MOST_VALUES)),
            n_jobs=torch.get_num_threads(),
            random_state=seed % 2**32,
            warm_start=True,
        )
        if has_classes:
            targets = targets.argmax(1)
        elif targets.shape[1] == 1:
            targets = targets[:, 0]
        total = 100 if self.regresses else 200
        total = max(FEWEST_TREES, total * FULL_FORESTS // max(forests, FULL_FORESTS))
        step = max(torch.get_num_threads(), total // max(1, len(targets) // 1000))
        for count in [*range(step, total, step), total]:
            check_deadline()
            forest.set_params(n_estimators=count).fit(table, targets)
        return forest

    def _layout(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return what decides the table. Offsets are taken off before the features lose their double precision."""
        dataset, signature = self.dataset, self.dataset.signature
        if dataset.smiles is not None:
            return {}
        offsets = np.zeros(signature.in_dim, np.float32)
        if signature.double:
            nodes = rows if self.task.level == "node" else dataset.graphs.node_rows(rows)
            offsets = dataset.node_values[nodes].mean(0)
            offsets[: len(signature.categories)] = 0
        return {"offsets": offsets, "directed": np.array([not dataset.graphs.symmetric])}

    def _table(self, layout: Arrays) -> Any:
        dataset = self.dataset
        if "offsets" not in layout:
            found = Fingerprints.of(self.molecules, dataset.memo)
            return sparse.hstack([found.morgan, sparse.csr_array(found.descriptors)], "csr", np.float32)
        offsets, directed = layout["offsets"], bool(layout["directed"][0])
        key = dataset.graphs, digest(dataset.node_values, dataset.categories, offsets, directed)
        return dataset.memo.get("trees' table", key, lambda: structure_features(dataset, offsets, directed))


def _target_groups(truth: np.ndarray) -> list[np.ndarray]:
    """Group the targets that are known in the same rows."""
    patterns = np.unique(np.packbits(np.isnan(truth), 0), axis=1, return_inverse=True)[1].ravel()
    return [np.flatnonzero(patterns == number) for number in range(patterns.max() + 1)]


def _as_arrays(forest: Any) -> dict[str, np.ndarray]:
    """Join a forest's trees. A negative child, −1 − i, stands for row i of ``leaves``."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([np.column_stack([tree.children_left, tree.children_right]) for tree in trees])
    is_leaf = children[:, 0] < 0
    children += np.repeat(roots, sizes)[:, None]
    children[is_leaf] = -1 - np.arange(is_leaf.sum())[:, None]
    leaves = np.concatenate([tree.value[tree.children_left < 0] for tree in trees])
    return {
        "roots": roots,
        "children": children.astype(np.int32),
        "columns": np.concatenate([tree.feature for tree in trees]).clip(0),
        "thresholds": np.concatenate([tree.threshold for tree in trees]),
        "leaves": leaves.reshape(len(leaves), -1),
    }


def mean_leaf(arrays: Arrays, table: np.ndarray) -> np.ndarray:
    """Return [rows, outputs]: the mean over the trees of the leaf that each row of `table` reaches."""
    children, roots = arrays["children"], arrays["roots"]
    nodes = np.tile(roots, len(table))  # where each walk, of one row down one tree, is now
    walks = np.arange(len(nodes))
    leaves = np.empty(len(nodes), np.int64)
    while len(walks):
        goes_right = table[walks // len(roots), arrays["columns"][nodes]] > arrays["thresholds"][nodes]
        following = children[nodes, goes_right.astype(np.int8)]
        has_ended = following < 0
        if (following <= nodes)[~has_ended].any():
            raise ValueError("a tree leads back to one of its nodes")
        leaves[walks[has_ended]] = -1 - following[has_ended]
        walks, nodes = walks[~has_ended], following[~has_ended]
    return arrays["leaves"][leaves].reshape(len(table), len(roots), arrays["leaves"].shape[1]).mean(1, np.float64)
