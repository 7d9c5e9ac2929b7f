"""What every baseline provides."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from zoo.datasets.custom.context.links import MissingLinksDataset
from zoo.datasets.dataset import Dataset
from zoo.utils.cache import Arrays
from zoo.utils.errors import ZooError
from zoo.utils.options import Options


class Baseline:
    """A model that is no network. It reads the graphs and features of `dataset`, and only the labels given to `fit`.

    All that it learns is in the arrays that `fit` returns, which are what a checkpoint stores. A fit that takes long
    calls `zoo.utils.deadline.check_deadline` between its steps.
    """

    options: ClassVar[type[Options]] = Options
    """The class of its settings, the keys under ``model.``."""
    search: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    """The values that trials try for each setting, the default first."""
    spreads_labels: ClassVar[bool] = False
    """Whether it stores the labels of one graph's nodes, and so cannot predict for another graph."""

    label_arrays: ClassVar[tuple[str, ...]] = ()
    """The names of its arrays that hold training labels or ids. A file to share has them empty."""
    is_bagged: ClassVar[bool] = False
    """Whether the mean of several fits on a graph's nodes beats one fit to all of them."""
    ignores_data: ClassVar[bool] = False
    """Whether it gives all items one answer. Such a model is fitted to all folds at once, or it would rank them."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.task = dataset.task

    @classmethod
    def unsupported_reason(cls, dataset: Dataset) -> str | None:
        """Say why it does not suit this data, in words that follow its name. Return None if it does."""
        return None

    @classmethod
    def reads_labels(cls, options: Any, dataset: Dataset) -> bool:
        """Tell whether other nodes' labels are among its features. It then predicts from the `observed` ones."""
        return False

    @classmethod
    def reads_edges(cls, options: Any) -> bool:
        return not cls.ignores_data

    @classmethod
    def choices(cls, dataset: Dataset) -> Mapping[str, tuple[Any, ...]]:
        """Return those values of `search` that suit this data."""
        return cls.search

    def observed(self, nodes: np.ndarray) -> Self:
        """Return this model on data in which it observes only these items."""
        return type(self)(self.dataset.observing(nodes))

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: Any, seed: int) -> Arrays:
        """Learn from the labelled `rows`. `truth` is [rows, outputs]: one-hot classes, or values with NaN for none."""
        raise NotImplementedError

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        """Return probabilities or values, [rows, outputs]."""
        raise NotImplementedError

    def with_labels(self, arrays: Arrays, rows: np.ndarray, truth: np.ndarray) -> Arrays:
        """Add labels that became known after the fit. Only a model that `spreads_labels` is asked to."""
        return arrays

    @property
    def molecules(self) -> np.ndarray:
        if self.dataset.smiles is None:
            raise ZooError("This model reads fingerprints, so it needs SMILES.")
        return self.dataset.smiles

    @property
    def regresses(self) -> bool:
        return self.task.is_continuous


def moments(truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's mean and deviation over its labels, or 0 and 1 where it has none."""
    known = np.ma.masked_invalid(truth)
    return np.ma.filled(known.mean(0), 0), np.ma.masked_equal(known.std(0), 0).filled(1)


def sample_rows(truth: np.ndarray, most: int, seed: int, favours_rare: bool = False) -> np.ndarray:
    """Draw the indices of at most `most` rows. With `favours_rare`, those with a rare class are the likeliest."""
    if len(truth) <= most:
        return np.arange(len(truth))
    draws = np.random.default_rng(seed).random(len(truth))
    if favours_rare:
        shares = moments(truth)[0].clip(1e-6, 1 - 1e-6)
        draws /= np.nanmax(truth / shares + (1 - truth) / (1 - shares), 1)
    return np.sort(np.argsort(draws)[:most])


class Constant(Baseline):
    """Predicts the classes' shares, or the median for MAE, or else the mean. It ranks links by chance."""

    ignores_data = True

    def fit(self, rows: np.ndarray, truth: np.ndarray, options: Any, seed: int) -> Arrays:
        return {"value": self.task.constant_answer(truth) if self.regresses else moments(truth)[0]}

    def predict(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        if isinstance(self.dataset, MissingLinksDataset):
            return self.dataset.chance(rows)
        return np.repeat(arrays["value"][None], len(rows), 0)
