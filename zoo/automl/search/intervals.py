"""Scores with their 95% intervals, and whether two differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.base import Task
from zoo.datasets.tasks.margins import CONFIDENCE, bounded_margin, student_margin

BLOCKS = 20


class Estimate(NamedTuple):
    mean: float
    samples: np.ndarray
    """Their spread gives the standard error. They are the splits' scores, or the jackknife's pseudo-values."""
    items: int | None = None
    """For a score between 0 and 1, the number of items that it rests on."""

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's interval, if there are enough samples for one. That of a bounded score never has a width of 0."""
        margin = student_margin(self.samples)
        if margin is None or np.isnan(self.mean):
            return None
        if self.items is None:
            return self.mean - margin, self.mean + margin
        margin = bounded_margin(margin, self.mean, self.items)
        return max(self.mean - margin, 0), min(self.mean + margin, 1)

    def differs_from(self, other: "Estimate", tries: int = 1) -> bool:
        """Make a paired t-test, with Bonferroni's correction for `tries`. Both must be of the same items or splits."""
        margin = student_margin(self.samples - other.samples, 1 - (1 - CONFIDENCE) / tries)
        return margin is not None and abs(self.mean - other.mean) > margin + 1e-12


def blocks_of(dataset: Dataset, items: np.ndarray) -> np.ndarray:
    """Assign each label of these nodes or graphs a block of the jackknife. A graph or a group stays in one block."""
    return dataset.assign_folds(dataset.label_rows(items), BLOCKS, np.random.default_rng(0))


def jackknife(metric: str, runs: Sequence[tuple[Task, np.ndarray]], labels: np.ndarray, blocks: np.ndarray) -> Estimate:
    """Estimate the mean score of several runs' predictions for the same items, leaving out one block at a time."""
    from sklearn import config_context

    def score(kept: np.ndarray | slice) -> float:
        scores = [task.score_predictions(predictions[kept], labels[kept]).get(metric) for task, predictions in runs]
        return np.array(scores, float).mean()

    with config_context(assume_finite=True, skip_parameter_validation=True):
        whole = score(slice(None))
        without_each = np.array([score(blocks != block) for block in np.unique(blocks)])
    count = len(without_each)
    return Estimate(whole, count * whole - (count - 1) * without_each)
