"""Fitted models that are made of others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import numpy as np
from torch import Tensor

from zoo.baselines.propagation import LabelPropagation
from zoo.datasets.dataset import Split
from zoo.datasets.own.adapters.base import LabelUse
from zoo.datasets.problem import Problem
from zoo.predictors.baseline import BaselinePredictor
from zoo.predictors.card import Card
from zoo.predictors.network import NetworkPredictor
from zoo.predictors.predictor import Predictor
from zoo.predictors.rows import PREFIX

ENSEMBLE = "ensemble"


@dataclass(eq=False, repr=False, kw_only=True)
class MeanPredictor(Predictor):
    """The weighted mean of its members' predictions. Each member has its own encoder."""

    members: Sequence[Predictor]
    weights: Sequence[float]

    @property
    def reads_labels(self) -> bool:
        return any(member.reads_labels for member in self.members)

    @property
    def label_use(self) -> LabelUse:
        return max((member.label_use for member in self.members), key=get_args(LabelUse).index)

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        return np.average([member.predictions(problem, split, items) for member in self.members], 0, self.weights)

    def cards(self) -> list[Card]:
        return [self.card, *(card for member in self.members for card in member.cards())]

    def weighted_members(self) -> Iterator[tuple[Predictor, float]]:
        for member, weight in zip(self.members, self.weights, strict=True):
            yield from ((single, share * weight / sum(self.weights)) for single, share in member.weighted_members())

    def single_network(self) -> NetworkPredictor | None:
        first = self.members[0]
        if not isinstance(first, NetworkPredictor) or not self._is_bag:
            return None
        return replace(first, card=first.card.updated(rows=self.card.rows, cross_validated=self.card.cross_validated))

    def configured(self, changes: Mapping[str, Mapping[str, Any]]) -> Self:
        if not self._is_bag:
            return super().configured(changes)
        return replace(self, members=[member.configured(changes) for member in self.members])

    @property
    def _is_bag(self) -> bool:
        """Whether its members are fits of one model on several folds."""
        return self.card.model != ENSEMBLE

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, record = super().stored()
        member_tensors, members = _store_members(self.members)
        return tensors | member_tensors, record | {"members": members, "weights": list(self.weights)}


@dataclass(eq=False, repr=False, kw_only=True)
class CorrectedPredictor(BaselinePredictor):
    """Correct & Smooth after a `network`. The arrays hold the training labels."""

    network: Predictor

    def cards(self) -> list[Card]:
        return [self.card, *self.network.cards()]

    @property
    def reads_labels(self) -> bool:
        return self.network.reads_labels

    @property
    def label_use(self) -> LabelUse:
        return max(self.network.label_use, self._use_of_new_labels, key=get_args(LabelUse).index)

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        spreading = LabelPropagation(problem.dataset)
        probabilities = self.network.predictions(problem, split, problem.dataset.items)
        with self._explaining_faults():
            return spreading.correct_and_smooth(self._with_new_labels(spreading, split), probabilities)[items]

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        tensors, record = super().stored()
        member_tensors, members = _store_members([self.network])
        return tensors | member_tensors, record | {"members": members}


def _store_members(members: Sequence[Predictor]) -> tuple[dict[str, Tensor], list[dict[str, Any]]]:
    """Return the tensors of several models, each under its place, and their records. The whole knows their rows."""
    tensors: dict[str, Tensor] = {}
    records = []
    for place, member in enumerate(members):
        own_tensors, record = member.stored()
        tensors |= {f"{place}/{name}": tensor for name, tensor in own_tensors.items() if not name.startswith(PREFIX)}
        records.append(record)
    return tensors, records
