"""What every baseline provides, and the simplest one."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Dataset
from zoo.storage.cache import Arrays


class Baseline:
    """It reads the graphs and features of `dataset`, and no labels but those that `fit` is given."""

    choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    """The values that trials try for each setting, the default first."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.task = dataset, dataset.task

    @classmethod
    def misfit(cls, dataset: Dataset) -> str | None:
        """Why it does not suit this data."""
        return None

    def fit(self, rows: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any], seed: int) -> Arrays:
        """`truth` is [rows, outputs], as `Task.truth` gives it. Each row has a label."""
        raise NotImplementedError

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        """[rows, outputs], as `Task.expected` gives it."""
        raise NotImplementedError

    @property
    def molecules(self) -> np.ndarray:
        if self.dataset.smiles is None:
            raise ZooError("This model reads fingerprints, so it needs SMILES.")
        return self.dataset.smiles

    @property
    def regresses(self) -> bool:
        return self.task.kind == "regression"


def moments(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each target's mean and deviation over its labels; 0 and 1 where there is none."""
    known = np.ma.masked_invalid(truth)
    return np.ma.filled(known.mean(0), 0), np.ma.masked_equal(known.std(0), 0).filled(1)


def sample_of(truth: np.ndarray, most: int, regresses: bool, seed: int) -> np.ndarray:
    """The places of at most `most` rows. Those with a rare class or label are the likeliest."""
    if len(truth) <= most:
        return np.arange(len(truth))
    shares = moments(truth)[0].clip(1e-6, 1 - 1e-6)
    rarity = np.ones(len(truth)) if regresses else np.nanmax(truth / shares + (1 - truth) / (1 - shares), 1)
    return np.sort(np.argsort(np.random.default_rng(seed).random(len(truth)) / rarity)[:most])


class Constant(Baseline):
    """The classes' shares, or the median for MAE, or else the mean."""

    def fit(self, rows: np.ndarray, truth: np.ndarray, settings: Mapping[str, Any], seed: int) -> Arrays:
        return {"value": self.task.constant_answer(truth) if self.regresses else moments(truth)[0]}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        return np.repeat(arrays["value"][None], len(rows), 0)
