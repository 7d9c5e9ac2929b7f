"""Conformal intervals and sets (Vovk et al. 2005), from the errors on held-out items.

Each class has a threshold of its own, as has each answer to a yes-or-no label, so that a rare one is covered too.
A regression's intervals widen where the model is unsure: small boosted trees learn each item's error scale, and the
threshold is taken on the scaled errors (Papadopoulos et al. 2008). That keeps the coverage even if the trees are wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from zoo.automl.baselines.boosting import boost, leaf_sums
from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.base import Task
from zoo.utils.cache import Arrays, prefixed, under
from zoo.utils.errors import ZooError

REPORTED = 0.9
MOST_KEPT, FEWEST_KEPT = 20_000, 2000
FEWEST_ERRORS, MOST_ERRORS, MOST_FEATURES = 100, 10_000, 200
FOLDS, STOPPING_FOLDS = 3, 5
# No scale is further than this factor from the mean error.
WIDEST_FACTOR = 8.0
SETTINGS = {"objective": "gamma", "learning_rate": 0.1, "num_leaves": 5, "min_data_in_leaf": 20}

# The names of its tensors. Those with a slash are no weights.
ERRORS, SCALE_TREES = "conformal/errors", "conformal/scale/"


@dataclass(frozen=True, eq=False)
class Calibration:
    errors: np.ndarray
    """What `kept_errors` gives."""
    scale_trees: Arrays = field(default_factory=dict)
    """What `fit_scales` gives, if the errors are in units of their scales."""

    @classmethod
    def restore(cls, arrays: Arrays) -> Self | None:
        return cls(arrays[ERRORS], under(SCALE_TREES, arrays)) if ERRORS in arrays else None

    def tensors(self, labels: bool = True) -> dict[str, Tensor]:
        """Return its tensors. Without `labels` the errors are sorted, as their order would tell of the labels."""
        arrays = {ERRORS: self.errors if labels else np.sort(self.errors, 0), **prefixed(SCALE_TREES, self.scale_trees)}
        return {name: torch.tensor(array) for name, array in arrays.items()}

    def thresholds(self, task: Task, coverage: float) -> np.ndarray:
        """Find for each column the ⌈(n + 1) · coverage⌉-th smallest of its n errors.

        An answer with too few errors for that is in every set.
        """
        if not 0 < coverage < 1:
            raise ZooError(f"The coverage is a share between 0 and 1, such as 0.9, not {coverage:g}.")
        errors = self.errors
        counts = (~np.isnan(errors)).sum(0)
        ranks = np.ceil((counts + 1) * coverage - 1e-9).astype(np.int64)
        count = counts.min() if task.is_continuous else counts.max()
        if coverage > count / (count + 1) + 1e-9:
            raise ZooError(f"{count:,} held-out labels can promise a coverage of {count / (count + 1):.3f} at most.")
        found = np.sort(errors, 0)[np.minimum(ranks, len(errors)) - 1, np.arange(errors.shape[1])]
        return np.where(ranks > counts, np.inf, found)

    def limits(
        self, task: Task, coverage: float, predictions: np.ndarray, dataset: Dataset | None, rows: Any = slice(None)
    ) -> np.ndarray:
        """Return the `thresholds`, each times its error scale for the `predictions` of some `rows` of a dataset."""
        limits = self.thresholds(task, coverage)
        if not self.scale_trees:
            return limits
        return limits * scales_of(self.scale_trees, scale_inputs(predictions, dataset, rows), task.out_dim)


def nonconformity(task: Task, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return [items, targets] of absolute errors, or [items, answers] with 1 − the probability of each true answer.

    All other entries are NaN.
    """
    truth = task.truth(labels)
    if task.is_continuous:
        return np.abs(predictions - truth)
    return np.where(_answers(task, truth) == 1, 1 - _answers(task, predictions), np.nan).reshape(len(labels), -1)


def kept_errors(task: Task, predictions: np.ndarray, labels: np.ndarray, scales: np.ndarray | float = 1) -> np.ndarray:
    """Return the held-out errors that a model keeps: a column for each target or answer, filled up with NaN.

    A regression's errors may be in units of `scales`, [items, targets]. Its limits are then such multiples too.
    """
    columns = [column[~np.isnan(column)] for column in (nonconformity(task, predictions, labels) / scales).T]
    most = max(FEWEST_KEPT, MOST_KEPT // len(columns))
    columns = [column[:: 1 + len(column) // most] for column in columns]
    rows = max(map(len, columns))
    return np.column_stack([np.pad(column, (0, rows - len(column)), constant_values=np.nan) for column in columns])


def conformal_columns(task: Task, predictions: np.ndarray, limits: np.ndarray) -> dict[str, np.ndarray]:
    """Return ``lower`` and ``upper``, or a ``set`` with bars between its answers. Each target has its own."""
    has_one = task.has_classes or task.out_dim == 1
    prefixes = [""] if has_one else [f"{name}_" for name in task.target_names]
    if task.is_continuous:
        ends = {"lower": predictions - limits, "upper": predictions + limits}
        return {prefix + end: values[:, i] for i, prefix in enumerate(prefixes) for end, values in ends.items()}
    names: Sequence[str] = task.class_names
    if any("|" in name for name in names):
        names = [name.replace("\\", r"\\").replace("|", r"\|") for name in names]
    answers, members = np.array(names, object), _members(task, predictions, limits)
    return {
        f"{prefix}set": np.array(["|".join(answers[row]) for row in members[:, i]], object)
        for i, prefix in enumerate(prefixes)
    }


def measure_coverage(task: Task, predictions: np.ndarray, labels: np.ndarray, limits: np.ndarray) -> dict[str, float]:
    """Measure the share of the `labels` that are ``covered``, and the mean ``size`` of an interval or a set.

    For sets, ``rarest`` is the covered share of the rarest answer.
    """
    if task.is_continuous:
        errors = nonconformity(task, predictions, labels)
        return {"covered": float((errors <= limits)[~np.isnan(errors)].mean()), "size": float(2 * limits.mean())}
    members, is_true = _members(task, predictions, limits), _answers(task, task.truth(labels)) == 1
    counts, hits = is_true.sum(0).ravel(), (is_true & members).sum(0).ravel()
    rarest = np.where(counts > 0, counts, np.inf).argmin()
    return {
        "covered": float(hits.sum() / counts.sum()),
        "size": float(members.sum(-1).mean()),
        "rarest": float(hits[rarest] / counts[rarest]),
    }


def _answers(task: Task, shares: np.ndarray) -> np.ndarray:
    """Return [items, targets, answers] from the classes' probabilities, or from those of yes."""
    return shares[:, None] if task.has_classes else np.stack([1 - shares, shares], -1)


def _members(task: Task, predictions: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return [items, targets, answers]: which answers are in each set. The predicted one always is."""
    shares = _answers(task, predictions)
    # An earlier release's model has one threshold for all answers of a target.
    members = 1 - shares <= limits.reshape(shares.shape[1], -1) + 1e-12
    if task.has_classes and task.offsets:
        return members | (task.choices(predictions)[:, None, None] == np.arange(task.out_dim))
    return members | (shares == shares.max(-1, keepdims=True))


def scale_inputs(predictions: np.ndarray, dataset: Dataset | None, rows: np.ndarray | slice) -> np.ndarray:
    """Return what a scale is learned from: the `predictions`, and for nodes also their degrees and features."""
    if dataset is None or dataset.task.level == "graph":
        return predictions
    if dataset.has_context:  # whose degrees would count edges that a row must not see
        own = dataset.edge_values if dataset.task.level == "edge" else dataset.node_values
        return predictions if own is None else np.column_stack([predictions, own[rows, :MOST_FEATURES]])
    degrees = np.bincount(np.concatenate(dataset.graphs.edges()), minlength=dataset.graphs.num_nodes)
    return np.column_stack([predictions, degrees[rows], dataset.node_values[rows, :MOST_FEATURES]])


def fit_scales(inputs: np.ndarray, errors: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Fit to absolute `errors`, [rows, targets] with NaN for none. A target with few of them keeps the scale 1.

    Return the trees, and each row's scales by trees that were fitted without it.
    """
    arrays: dict[str, np.ndarray] = {}
    scales = np.ones(errors.shape)
    for target, column in enumerate(errors.T):
        rows = np.flatnonzero(~np.isnan(column))
        if len(rows) < FEWEST_ERRORS or not column[rows].any():
            continue
        sizes = (column / column[rows].mean()).clip(1 / WIDEST_FACTOR**2, 2 * WIDEST_FACTOR)
        rows = np.random.default_rng(0).permutation(rows)
        for fold in np.array_split(rows, FOLDS):
            scales[fold, target] = _read_off(_fit(inputs, sizes, rows[~np.isin(rows, fold)]), inputs[fold])
        arrays |= prefixed(f"{target}.", _fit(inputs, sizes, rows))
    return arrays, scales


def scales_of(arrays: Arrays, inputs: np.ndarray, targets: int) -> np.ndarray:
    """Return [rows, targets]."""
    forests = (under(f"{target}.", arrays) for target in range(targets))
    return np.column_stack([_read_off(forest, inputs) if forest else np.ones(len(inputs)) for forest in forests])


def _fit(inputs: np.ndarray, sizes: np.ndarray, rows: np.ndarray) -> Arrays:
    rows = rows[:MOST_ERRORS]
    return boost(inputs[rows], sizes[rows], np.arange(len(rows)) % STOPPING_FOLDS == 0, SETTINGS, refits=False)


def _read_off(forest: Arrays, inputs: np.ndarray) -> np.ndarray:
    return np.exp(leaf_sums(forest, inputs)[:, 0]).clip(1 / WIDEST_FACTOR, WIDEST_FACTOR)
