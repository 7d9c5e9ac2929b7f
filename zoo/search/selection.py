"""Greedy selection of an ensemble's members, with replacement (Caruana et al. 2004)."""

import numpy as np

from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.metrics import selection_score

ROUNDS = 8


def greedy_weights(task: Task, predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Weigh the members whose `predictions` are [members, items, outputs], by how often each is selected.

    Each round adds the member with which the mean scores best in the task's metric. Among equals, and where the metric
    is undefined, the squared error decides.
    """
    from sklearn import config_context

    truth = task.truth(labels)

    def merit(mean: np.ndarray) -> tuple[float, float]:
        score = selection_score(task.metric, task.score_predictions(mean, labels))
        return -np.inf if score is None else score, -float(np.nansum(np.square(mean - truth)))

    counts, total = np.zeros(len(predictions)), np.zeros(predictions.shape[1:])
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for size in range(1, ROUNDS + 1):
            merits = [merit((total + member) / size) for member in predictions]
            best = merits.index(max(merits))
            counts[best] += 1
            total += predictions[best]
    return counts / ROUNDS
