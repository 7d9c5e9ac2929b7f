"""Conformal intervals and sets (Vovk et al. 2005), from the errors on held-out items.

Each class has a threshold of its own, as has each answer to a yes-or-no label, so that a rare one is covered too.
"""

import numpy as np

from zoo.core.errors import ZooError
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.classification import Classification

REPORTED = 0.9
MOST_KEPT, FEWEST_KEPT = 20_000, 2000


def nonconformity(task: Task, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return [items, targets] of absolute errors, or [items, answers] with 1 − the probability of each true answer.

    All other entries are NaN.
    """
    truth = task.truth(labels)
    if task.kind == "regression":
        return np.abs(predictions - truth)
    return np.where(_answers(task, truth) == 1, 1 - _answers(task, predictions), np.nan).reshape(len(labels), -1)


def calibration(task: Task, predictions: np.ndarray, labels: np.ndarray, scales: np.ndarray | float = 1) -> np.ndarray:
    """Return the held-out errors that a model keeps: a column for each target or answer, filled up with NaN.

    A regression's errors may be in units of `scales`, [items, targets]. Its limits are then such multiples too.
    """
    columns = [column[~np.isnan(column)] for column in (nonconformity(task, predictions, labels) / scales).T]
    most = max(FEWEST_KEPT, MOST_KEPT // len(columns))
    columns = [column[:: 1 + len(column) // most] for column in columns]
    rows = max(map(len, columns))
    return np.column_stack([np.pad(column, (0, rows - len(column)), constant_values=np.nan) for column in columns])


def thresholds(errors: np.ndarray, coverage: float, gives_sets: bool) -> np.ndarray:
    """Find for each column the ⌈(n + 1) · coverage⌉-th smallest of its n `errors`.

    An answer with too few errors for that is in every set.
    """
    if not 0 < coverage < 1:
        raise ZooError(f"The coverage is a share between 0 and 1, such as 0.9, not {coverage:g}.")
    counts = (~np.isnan(errors)).sum(0)
    ranks = np.ceil((counts + 1) * coverage - 1e-9).astype(np.int64)
    count = counts.max() if gives_sets else counts.min()
    if coverage > count / (count + 1) + 1e-9:
        raise ZooError(f"{count:,} held-out labels can promise a coverage of {count / (count + 1):.3f} at most.")
    found = np.sort(errors, 0)[np.minimum(ranks, len(errors)) - 1, np.arange(errors.shape[1])]
    return np.where(ranks > counts, np.inf, found)


def columns(task: Task, predictions: np.ndarray, limits: np.ndarray) -> dict[str, np.ndarray]:
    """Return ``lower`` and ``upper``, or a ``set`` with bars between its answers. Each target has its own."""
    has_one = isinstance(task, Classification) or task.out_dim == 1
    prefixes = [""] if has_one else [f"{name}_" for name in task.target_names]
    if task.kind == "regression":
        ends = {"lower": predictions - limits, "upper": predictions + limits}
        return {prefix + end: values[:, i] for i, prefix in enumerate(prefixes) for end, values in ends.items()}
    names = getattr(task, "class_names", ("0", "1"))
    if any("|" in name for name in names):
        names = [name.replace("\\", r"\\").replace("|", r"\|") for name in names]
    answers, members = np.array(names, object), _members(task, predictions, limits)
    return {
        f"{prefix}set": np.array(["|".join(answers[row]) for row in members[:, i]], object)
        for i, prefix in enumerate(prefixes)
    }


def measure(task: Task, predictions: np.ndarray, labels: np.ndarray, limits: np.ndarray) -> dict[str, float]:
    """Measure the share of the `labels` that are ``covered``, and the mean ``size`` of an interval or a set.

    For sets, ``rarest`` is the covered share of the rarest answer.
    """
    if task.kind == "regression":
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
    return shares[:, None] if isinstance(task, Classification) else np.stack([1 - shares, shares], -1)


def _members(task: Task, predictions: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return [items, targets, answers]: which answers are in each set. The predicted one always is."""
    shares = _answers(task, predictions)
    # An earlier release's model has one threshold for all answers of a target.
    members = 1 - shares <= limits.reshape(shares.shape[1], -1) + 1e-12
    if isinstance(task, Classification) and task.offsets:
        return members | (task.choices(predictions)[:, None, None] == np.arange(task.out_dim))
    return members | (shares == shares.max(-1, keepdims=True))
