"""Fitted baselines, and fitted models that are made of others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import numpy as np
import torch

from zoo.automl.baselines.base import Baseline
from zoo.automl.baselines.propagation import LabelPropagation, OtherGraph
from zoo.automl.predictors.seen_items import PREFIX
from zoo.datasets.problem import LabelUse, Problem
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import is_labelled
from zoo.models.registry import baseline_entry
from zoo.runs.predictors.card import Card
from zoo.runs.predictors.network import NetworkPredictor
from zoo.runs.predictors.observed_labels import in_order, passes
from zoo.runs.predictors.predictor import Predictor, Stored
from zoo.utils.cache import Arrays
from zoo.utils.devices import memory_advice
from zoo.utils.errors import ZooError

ENSEMBLE = "ensemble"


@dataclass(eq=False, repr=False, kw_only=True)
class BaselinePredictor(Predictor):
    """All that the baseline has learned is in `arrays`."""

    arrays: Arrays
    hint: str = ""
    """What to use instead, on a graph that it cannot predict for."""

    @property
    def label_use(self) -> LabelUse:
        if self.reads_labels:
            return "optional"
        return self._use_of_new_labels if baseline_entry(self.card.model).baseline.spreads_labels else "ignored"

    def predictions(self, problem: Problem, split: Split, items: np.ndarray) -> np.ndarray:
        dataset = self.card.encode(problem)
        baseline = baseline_entry(self.card.model).baseline(dataset)
        with self._explaining_faults():
            if not self.reads_labels:
                return baseline.predict(self._with_new_labels(baseline, split), dataset.label_rows(items))
            found = [
                (positions, baseline.observed(observed).predict(self.arrays, dataset.label_rows(items[positions])))
                for observed, positions in passes(dataset, split, items)
            ]
            return in_order(found, dataset.task.out_dim)

    def stored(self, labels: bool = True) -> Stored:
        tensors, record = super().stored(labels)
        hidden = () if labels else self._label_arrays
        arrays = {name: array[:0] if name in hidden else array for name, array in self.arrays.items()}
        return tensors | {name: torch.tensor(array) for name, array in arrays.items()}, record

    @property
    def _label_arrays(self) -> tuple[str, ...]:
        return baseline_entry(self.card.model).baseline.label_arrays

    @property
    def _use_of_new_labels(self) -> LabelUse:
        return "optional" if self.card.knows_rows else "ignored"

    def _with_new_labels(self, baseline: Baseline, split: Split) -> Arrays:
        """Add the labels of the training part, unless the model cannot tell them from held-out ones."""
        dataset = baseline.dataset
        rows = dataset.label_rows(split.train)
        if not (self.card.knows_rows and baseline.spreads_labels and len(rows)):
            return self.arrays
        rows = rows[is_labelled(dataset.labels[rows])]
        return baseline.with_labels(self.arrays, rows, dataset.task.truth(dataset.labels[rows]))

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            with memory_advice("Predict for fewer graphs at a time."):
                yield
        except OtherGraph as error:
            raise ZooError(f"{self.name} cannot predict here: {error}. {self.hint}".strip()) from None
        except ZooError:
            raise
        except (KeyError, IndexError, ValueError) as error:
            raise ZooError(f"The stored arrays are no {self.name} model for this data ({error}).") from error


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

    def single_network(self) -> NetworkPredictor | None:
        first = self.members[0]
        if not isinstance(first, NetworkPredictor) or not self._is_bag:
            return None
        return replace(first, card=first.card.updated(seen=self.card.seen, cross_validated=self.card.cross_validated))

    def configured(self, changes: Mapping[str, Mapping[str, Any]]) -> Self:
        if not self._is_bag:
            return super().configured(changes)
        return replace(self, members=[member.configured(changes) for member in self.members])

    @property
    def _is_bag(self) -> bool:
        """Whether its members are fits of one model on several folds."""
        return self.card.model != ENSEMBLE

    def stored(self, labels: bool = True) -> Stored:
        tensors, record = super().stored(labels)
        members = [member.stored(labels) for member in self.members]
        return with_members((tensors, record | {"weights": list(self.weights)}), members)


@dataclass(eq=False, repr=False, kw_only=True)
class CorrectedPredictor(BaselinePredictor):
    """Correct & Smooth after a `network`. The arrays hold the training labels."""

    network: Predictor
    _label_arrays = LabelPropagation.label_arrays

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

    def stored(self, labels: bool = True) -> Stored:
        return with_members(super().stored(labels), [self.network.stored(labels)])


def with_members(whole: Stored, members: Sequence[Stored]) -> Stored:
    """Add the members' tensors, each under its number, and their records. Only the whole keeps the seen items."""
    tensors = dict(whole[0])
    for number, (own, _) in enumerate(members):
        tensors |= {f"{number}/{name}": tensor for name, tensor in own.items() if not name.startswith(PREFIX)}
    return tensors, whole[1] | {"members": [record for _, record in members]}


def weighted_members(predictor: Predictor) -> Iterator[tuple[Predictor, float]]:
    """Yield the single models whose predictions add up to a model's, with their weights."""
    if not isinstance(predictor, MeanPredictor):
        yield predictor, 1.0
        return
    for member, weight in zip(predictor.members, predictor.weights, strict=True):
        yield from ((single, share * weight / sum(predictor.weights)) for single, share in weighted_members(member))
