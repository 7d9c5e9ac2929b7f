"""Conformal intervals and sets (Vovk et al. 2005), from the errors on held-out items."""

import numpy as np

from zoo.core.errors import ZooError
from zoo.datasets.tasks.base import Task

REPORTED = 0.9
MOST_KEPT = 20_000


def nonconformity(task: Task, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return [items, targets]: the absolute error, or 1 − the true answer's probability; NaN without a label."""
    errors = np.abs(predictions - task.truth(labels))
    return errors[np.arange(len(labels)), labels, None] if task.kind == "classification" else errors


def calibration(task: Task, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the errors on held-out items that a model keeps, at most `MOST_KEPT` of them."""
    return nonconformity(task, predictions, labels)[:: 1 + len(labels) // MOST_KEPT]


def thresholds(errors: np.ndarray, coverage: float) -> np.ndarray:
    """Find for each target the ⌈(n + 1) · coverage⌉-th smallest of its n `errors`."""
    if not 0 < coverage < 1:
        raise ZooError(f"The coverage is a share between 0 and 1, such as 0.9, not {coverage:g}.")
    counts = (~np.isnan(errors)).sum(0)
    ranks = np.ceil((counts + 1) * coverage - 1e-9).astype(np.int64)
    if (ranks > counts).any():
        fewest = counts.min()
        raise ZooError(f"{fewest:,} held-out labels can promise a coverage of {fewest / (fewest + 1):.3f} at most.")
    return np.sort(errors, 0)[ranks - 1, np.arange(errors.shape[1])]


def _members(task: Task, predictions: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return [items, targets, answers]: which answers are in each set. The likeliest always is."""
    shares = predictions[:, None] if task.kind == "classification" else np.stack([1 - predictions, predictions], -1)
    return (1 - shares <= limits[:, None] + 1e-12) | (shares == shares.max(-1, keepdims=True))


def columns(task: Task, predictions: np.ndarray, limits: np.ndarray) -> dict[str, np.ndarray]:
    """Return ``lower`` and ``upper``, or a ``set`` with bars between its answers. Each target has its own."""
    prefixes = [""] if len(limits) == 1 else [f"{name}_" for name in task.target_names]
    if task.kind == "regression":
        ends = {"lower": predictions - limits, "upper": predictions + limits}
        return {prefix + end: values[:, i] for i, prefix in enumerate(prefixes) for end, values in ends.items()}
    answers = np.array(getattr(task, "class_names", ("0", "1")), object)
    members = _members(task, predictions, limits)
    return {
        f"{prefix}set": np.array(["|".join(answers[row]) for row in members[:, i]], object)
        for i, prefix in enumerate(prefixes)
    }


def measure(task: Task, predictions: np.ndarray, labels: np.ndarray, limits: np.ndarray) -> dict[str, float]:
    """Measure the share of the `labels` that are ``covered``, and the mean ``size`` of an interval or a set."""
    errors = nonconformity(task, predictions, labels)
    known = ~np.isnan(errors)
    if task.kind == "regression":
        return {"covered": float((errors <= limits)[known].mean()), "size": float(2 * limits.mean())}
    members = _members(task, predictions, limits)
    answers = np.nan_to_num(labels).astype(np.int64).reshape(*known.shape, 1)
    return {
        "covered": float(np.take_along_axis(members, answers, -1)[known].mean()),
        "size": float(members.sum(-1).mean()),
    }
