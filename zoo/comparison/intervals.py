"""Scores with their 95% intervals, and whether two differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import special

from zoo.datasets.dataset import Dataset
from zoo.datasets.tasks.base import Scores, Task

BLOCKS = 20


class Estimate(NamedTuple):
    mean: float
    samples: np.ndarray
    """Whose spread gives the standard error: one score per split, or the jackknife's pseudo-values."""

    @property
    def margin(self) -> float | None:
        """Half the width of Student's interval."""
        if (count := len(samples := self.samples[np.isfinite(self.samples)])) < 2:
            return None
        return float(special.stdtrit(count - 1, 0.975) * samples.std(ddof=1) / np.sqrt(count))

    def differs_from(self, other: "Estimate") -> bool:
        """By a paired test. Both must come from the same items or splits."""
        margin = Estimate(0, self.samples - other.samples).margin
        return margin is not None and abs(self.mean - other.mean) > margin + 1e-12


def scores_of(task: Task, expected: np.ndarray, labels: np.ndarray) -> Scores:
    if not len(labels):
        return {task.metric: None}
    return task.scores(task.collect(task.outputs_for(expected), torch.from_numpy(labels)))


def blocks_of(dataset: Dataset, ids: np.ndarray) -> np.ndarray:
    """The jackknife's block for each label of these nodes or graphs. A graph, like a group, stays in one block."""
    codes = pd.factorize(ids if dataset.groups is None else dataset.groups[ids])[0]
    blocks = np.random.default_rng(0).permutation(codes.max(initial=-1) + 1)[codes] % BLOCKS
    return np.repeat(blocks, dataset.graphs.sizes[ids]) if len(dataset.label_rows(ids)) > len(ids) else blocks


def jackknife(task: Task, metric: str, runs: Sequence[np.ndarray], labels: np.ndarray, blocks: np.ndarray) -> Estimate:
    """Of the mean score of several `runs` on the same items, leaving out one block at a time."""
    from sklearn import config_context

    def score(kept: np.ndarray | slice) -> float:
        return np.array([scores_of(task, run[kept], labels[kept]).get(metric) for run in runs], float).mean()

    with config_context(assume_finite=True, skip_parameter_validation=True):
        whole, others = score(slice(None)), np.array([score(blocks != block) for block in np.unique(blocks)])
    return Estimate(whole, len(others) * whole - (len(others) - 1) * others)
