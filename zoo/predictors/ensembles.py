"""Fitted models that are made of others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from zoo.baselines.propagation import LabelPropagation
from zoo.datasets.dataset import Split
from zoo.datasets.problem import Problem
from zoo.predictors.baseline import BaselinePredictor
from zoo.predictors.predictor import Predictor


@dataclass(eq=False, repr=False, kw_only=True)
class MeanPredictor(Predictor):
    """The weighted mean of its members' predictions. Each member has its own encoder."""

    members: Sequence[Predictor]
    weights: Sequence[float]

    @property
    def reads_labels(self) -> bool:
        return any(member.reads_labels for member in self.members)

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        return np.average([member.predictions(problem, split, items) for member in self.members], 0, self.weights)

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, record = super().stored()
        member_tensors, members = _store_members(self.members)
        return tensors | member_tensors, record | {"members": members, "weights": list(self.weights)}


@dataclass(eq=False, repr=False, kw_only=True)
class CorrectedPredictor(BaselinePredictor):
    """Correct & Smooth after a `network`. The arrays hold the training labels."""

    network: Predictor

    @property
    def reads_labels(self) -> bool:
        return self.network.reads_labels

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        dataset = problem.dataset
        probabilities = self.network.predictions(problem, split, dataset.items)
        with self._explaining_faults():
            return LabelPropagation(dataset).correct_and_smooth(self.arrays, probabilities)[items]

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, record = super().stored()
        member_tensors, members = _store_members([self.network])
        return tensors | member_tensors, record | {"members": members}


def _store_members(members: Sequence[Predictor]) -> tuple[dict[str, Tensor], list[dict[str, Any]]]:
    """Return the tensors of several models, each under its place, and their records."""
    tensors: dict[str, Tensor] = {}
    records = []
    for place, member in enumerate(members):
        own_tensors, record = member.stored()
        tensors |= {f"{place}/{name}": tensor for name, tensor in own_tensors.items()}
        records.append(record)
    return tensors, records
