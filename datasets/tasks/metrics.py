"""Official metrics and their margins of error. scikit-learn is imported on use, as it takes a second."""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

LOWER_IS_BETTER = {"mae", "rmse", "log-mse", "top5-slowdown"}

CHOOSING = "(choosing)"
"""The score of a user's own metric, with the sign that makes higher better."""
Metric = Callable[[np.ndarray, np.ndarray], float | None]
CONFIDENCE = 0.95


def oriented(metric: str, score: float) -> float:
    """Return a score of `metric` with the sign that makes higher better. Everything that ranks scores uses this."""
    return -score if metric in LOWER_IS_BETTER else score


def selection_score(metric: str, scores: Mapping[str, float | None]) -> float | None:
    """Return the score that epochs, trials and runs are chosen by, oriented. Several targets count alike in it."""
    if CHOOSING in scores:
        return scores[CHOOSING]
    score = scores.get(f"scaled-{metric}", scores.get(metric))
    return None if score is None else oriented(metric, score)


def mean_or_none(values: Any) -> float | None:
    return float(np.mean(values)) if len(values) else None


def accuracy(labels: np.ndarray, predictions: np.ndarray) -> float | None:
    return mean_or_none(labels == predictions)


def balanced_accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Return the mean recall of the classes that occur in the labels."""
    from sklearn.metrics import recall_score

    return float(recall_score(labels, predictions, labels=np.unique(labels), average="macro"))


def macro_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    from sklearn.metrics import f1_score

    return float(f1_score(labels, predictions, average="macro", zero_division=0))


def _has_both(labels: np.ndarray) -> bool:
    return bool((labels == 0).any() and (labels == 1).any())


def roc_auc(labels: np.ndarray, scores: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(labels, scores)) if _has_both(labels) else None


def average_precision(labels: np.ndarray, scores: np.ndarray) -> float | None:
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(labels, scores)) if _has_both(labels) else None


def _errors(labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return the absolute errors, sorted, so that their sum rounds alike for any order of the rows."""
    return np.sort(np.abs(labels.astype(np.float64) - outputs))


def mean_absolute_error(labels: np.ndarray, outputs: np.ndarray) -> float | None:
    return mean_or_none(_errors(labels, outputs))


def root_mean_squared_error(labels: np.ndarray, outputs: np.ndarray) -> float | None:
    return float(np.sqrt(np.square(_errors(labels, outputs)).mean())) if len(labels) else None


def log_mean_squared_error(labels: np.ndarray, outputs: np.ndarray) -> float | None:
    """Return the logarithm of the mean squared error, to the base 10."""
    error = root_mean_squared_error(labels, outputs)
    return None if error is None else 2 * float(np.log10(max(error, 1e-30)))


def r2(labels: np.ndarray, outputs: np.ndarray) -> float | None:
    if not len(labels) or not np.ptp(labels):
        return None
    variance = np.sort(labels.astype(np.float64)).var()
    return float(1 - np.square(_errors(labels, outputs)).mean() / variance)


@functools.cache
def _ogb_evaluator(name: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ogb imports every graph library that it finds, with their deprecations
        from ogb.nodeproppred import Evaluator
    return Evaluator(name)


def ogb_accuracy(name: str, labels: np.ndarray, predictions: np.ndarray) -> float:
    return float(_ogb_evaluator(name).eval({"y_true": labels[:, None], "y_pred": predictions[:, None]})["acc"])


OF_CLASSES: dict[str, Metric] = {
    "accuracy": accuracy,
    "balanced-accuracy": balanced_accuracy,
    "macro-f1": macro_f1,
    "roc-auc": roc_auc,
}
OF_LABELS: dict[str, Metric] = {"ap": average_precision, "roc-auc": roc_auc}
OF_VALUES: dict[str, Metric] = {
    "mae": mean_absolute_error,
    "rmse": root_mean_squared_error,
    "log-mse": log_mean_squared_error,
    "r2": r2,
}


def student_margin(samples: np.ndarray, confidence: float = CONFIDENCE) -> float | None:
    """Return half the width of Student's interval for the mean, if there are enough finite samples for one."""
    from scipy import special

    samples = samples[np.isfinite(samples)]
    if len(samples) < 2:
        return None
    return float(special.stdtrit(len(samples) - 1, (1 + confidence) / 2) * samples.std(ddof=1) / len(samples) ** 0.5)


def bounded_margin(margin: float, score: float, count: int) -> float:
    """Widen the margin of a score between 0 and 1 by what its `count` items may have missed.

    A sample's spread says nothing of a kind of item that it lacks, so a perfect score would have a margin of 0. Such
    items may be a share of up to 1 − 0.025^(1/count), which is Clopper and Pearson's bound.
    """
    unseen = 1 - ((1 - CONFIDENCE) / 2) ** (1 / max(count, 1))
    return float(np.hypot(margin, unseen * max(score, 1 - score)))


def margin_of_mean(values: np.ndarray) -> float | None:
    """Return the margin of error of the mean of some values between 0 and 1."""
    if not len(values):
        return None
    return bounded_margin(student_margin(values.astype(float)) or 0.0, float(values.mean()), len(values))
