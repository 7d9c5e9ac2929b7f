"""The baseline that every model must beat."""

from typing import Any

import numpy as np

from zoo.baselines.base import Baseline, moments
from zoo.datasets.rows.links import LinksDataset
from zoo.storage.cache import Arrays


class Constant(Baseline):
    """Predicts the classes' shares, or the median for MAE, or else the mean. It ranks links by chance."""

    ignores_data = True

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: Any, seed: int) -> Arrays:
        return {"value": self.task.constant_answer(truth) if self.regresses else moments(truth)[0]}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.dataset, LinksDataset):
            return self.dataset.chance(rows)
        return np.repeat(arrays["value"][None], len(rows), 0)
