"""Extremely randomised trees (Geurts et al. 2006), fitted by scikit-learn and kept as arrays."""

import math
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from scipy import sparse

from zoo.automl.baselines.base import moments, sample_rows
from zoo.automl.baselines.forests import ForestBaseline, ForestOptions, commonest_columns, leaf_values
from zoo.datasets.dataset import Dataset
from zoo.utils.cache import Arrays, prefixed, under
from zoo.utils.deadline import check_deadline
from zoo.utils.options import Count, Share

TREES, REGRESSION_TREES = 200, 100
MOST_ROWS = 100_000
# Leaves grow beyond one row where a tree would otherwise store more values than this.
MOST_VALUES = 200_000
# From here on a tree's walks down the columns leave the cache, unless the table is stored by columns.
MANY_ROWS = 5000
# More forests than this share the trees of so many.
FULL_FORESTS, FEWEST_TREES = 4, 20


class TreeOptions(ForestOptions):
    share: Share | Literal["auto"] = "auto"
    """The share of the features that each split draws."""
    leaf: Count = 1
    """The fewest rows in a leaf."""
    trees: Count | None = None
    """The trees of a forest; none means 200, or 100 for a regression."""


class Trees(ForestBaseline):
    """Targets share a forest if the same rows have them, so that a gap is never taken for a value."""

    options = TreeOptions
    search: ClassVar = {"share": ("auto", 0.3, 0.03), "leaf": (1, 3, 10)}

    @classmethod
    def unsupported_reason(cls, dataset: Dataset) -> str | None:
        return "is too slow to rank links, which boosted-trees does" if dataset.task.finds_links else None

    def grow(
        self, table: Any, rows: np.ndarray, truth: np.ndarray, options: TreeOptions, seed: int, is_small: bool
    ) -> Arrays:
        groups = _target_groups(truth)
        trees = options.trees or (REGRESSION_TREES if self.regresses else TREES)
        trees = FEWEST_TREES if is_small else max(FEWEST_TREES, trees * FULL_FORESTS // max(len(groups), FULL_FORESTS))
        if len(groups) == 1:
            return self._fit_forest(table, truth, options, seed, trees)
        arrays = {"group": np.empty(truth.shape[1], np.int64)}
        for number, targets in enumerate(groups):
            arrays["group"][targets] = number
            is_known = ~np.isnan(truth[:, targets[0]])
            known = np.flatnonzero(is_known) if is_known.any() else np.arange(1)  # without a label, a forest says 0
            forest = self._fit_forest(table[known], truth[np.ix_(known, targets)], options, seed, trees)
            arrays |= prefixed(f"{number}.", forest)
        return arrays

    def read_off(self, arrays: Arrays, table: np.ndarray) -> np.ndarray:
        groups = arrays.get("group", np.zeros(self.task.out_dim, np.int64))
        predictions = np.empty((len(table), self.task.out_dim))
        for number in range(groups.max() + 1):
            forest = under(f"{number}.", arrays) if "group" in arrays else arrays
            mean_leaf = leaf_values(forest, table).mean(1, np.float64)
            predictions[:, groups == number] = forest["mean"] + forest["deviation"] * mean_leaf
        return predictions if self.regresses else predictions.clip(0, 1)

    def _fit_forest(
        self, table: Any, truth: np.ndarray, options: TreeOptions, seed: int, trees: int
    ) -> dict[str, np.ndarray]:
        """Fit so many `trees`. A leaf holds its distance from the ``mean``, in units of the ``deviation``."""
        mean, deviation = moments(truth)
        if not self.regresses:
            deviation = np.ones_like(mean)
        sample = sample_rows(truth, MOST_ROWS, seed)
        table, columns = self._for_fitting(table[sample])
        targets = truth[sample] if self.task.has_classes else np.nan_to_num((truth[sample] - mean) / deviation)
        forest = self._grow(table, targets, options, seed, trees)
        arrays = _as_arrays(forest)
        if self.task.has_classes:  # the forest knows only the classes that it has met
            arrays["leaves"] = arrays["leaves"] @ np.eye(self.task.out_dim)[forest.classes_] - mean
        arrays["columns"] = columns[arrays["columns"]].astype(np.int32)
        arrays["leaves"] = arrays["leaves"].astype(np.float32)
        return arrays | {"mean": mean, "deviation": deviation}

    def _for_fitting(self, table: Any) -> tuple[Any, np.ndarray]:
        """Return the table in the form that is fastest to fit, and the numbers of the columns that it keeps."""
        has_many_rows = table.shape[0] >= MANY_ROWS
        if not sparse.issparse(table):
            return np.asfortranarray(table) if has_many_rows else table, np.arange(table.shape[1])
        columns = commonest_columns(table, 1000 if self.regresses else 2000)
        return table[:, columns].tocsc() if has_many_rows else table[:, columns].toarray(), columns

    def _grow(self, table: Any, targets: np.ndarray, options: TreeOptions, seed: int, total: int) -> Any:
        """Fit the forest, some trees at a time, so that a time limit can stop it."""
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        share: Any = options.share
        if share == "auto" and table.shape[1] < 100:
            share = 0.33
        elif share == "auto":
            share = 0.07 if self.regresses else "sqrt"
        has_classes = self.task.has_classes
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
        step = max(torch.get_num_threads(), total // max(1, len(targets) // 1000))
        for count in [*range(step, total, step), total]:
            check_deadline()
            forest.set_params(n_estimators=count).fit(table, targets)
        return forest


def _target_groups(truth: np.ndarray) -> list[np.ndarray]:
    """Group the targets that are known in the same rows."""
    patterns = np.unique(np.packbits(np.isnan(truth), 0), axis=1, return_inverse=True)[1].ravel()
    return [np.flatnonzero(patterns == number) for number in range(patterns.max() + 1)]


def _as_arrays(forest: Any) -> dict[str, np.ndarray]:
    """Join a forest's trees, as `leaf_values` reads them."""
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
