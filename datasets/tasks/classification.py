"""One class, or several yes-or-no labels, for each node or graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from zoo.datasets.tasks import decisions, metrics
from zoo.datasets.tasks.base import Level, Scores, Task, masked_mean
from zoo.utils.cache import Arrays
from zoo.utils.errors import ZooError

LOG_CE_OFFSET = 1 - float(np.log(2))
# Where one class has this share of the labels, a constant answer's accuracy is too near to that of a good model.
DOMINANT_SHARE = 0.85


@dataclass(frozen=True)
class Classification(Task):
    """One class per item; −1 marks an item without a label."""

    evaluator: str | None = None
    """The OGB dataset whose evaluator gives the score."""
    positive: int = 1
    """Of two classes, the one whose average precision, precision and recall are measured."""
    shares: tuple[float, ...] = ()
    """The classes' shares in training, if the choice of a class is to be fitted to the metric."""

    kind = "classification"
    losses = ("ce", "weighted-ce", "log-ce")
    metric_names = (*metrics.OF_CLASSES, "ap")
    has_classes = True

    @classmethod
    def of(cls, level: Level, size: int, metric: str = "auto", names: Sequence[str] = ()) -> Self:
        if metric == "roc-auc" and size != 2:
            raise ZooError(f"data.metric=roc-auc does not fit this classification task of {size} classes. Use ap.")
        return super().of(level, size, metric, names)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, range(self.out_dim)))

    def suited_to(self, labels: np.ndarray, chooses_metric: bool) -> Self:
        """Suit the task to a user's training `labels`. With `chooses_metric`, rare classes make that ``ap``."""
        counts = np.bincount(labels[labels >= 0], minlength=self.out_dim)
        shares = counts / max(counts.sum(), 1)
        metric = "ap" if chooses_metric and shares.max() >= DOMINANT_SHARE else self.metric
        if metric == "accuracy":  # which the likeliest class serves best
            return self
        positive = 0 if self.out_dim == 2 and shares[0] < 1 / 3 else 1
        return replace(self, metric=metric, positive=positive, shares=tuple(shares.tolist()))

    def fitted_to(self, predictions: np.ndarray, labels: np.ndarray) -> Self:
        """Fit the choice of a class to held-out `predictions`, if the task asks for that."""
        known = labels >= 0
        if not self.shares or not known.any():
            return self
        logits = self.outputs_for(predictions[known]).numpy()
        offsets = decisions.fit_offsets(logits, labels[known], np.array(self.shares), self._goal)
        return replace(self, offsets=tuple(offsets.tolist()))

    def choices(self, predictions: np.ndarray) -> np.ndarray:
        """Choose each item's class from its probabilities, [items, classes]."""
        return (self.outputs_for(predictions).numpy() + self.offsets if self.offsets else predictions).argmax(1)

    def loss(self, outputs: Tensor, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        terms = functional.cross_entropy(outputs, targets, ignore_index=-1, reduction="none")
        weights = labelled = (targets >= 0).to(terms.dtype)
        count = labelled.sum()
        if kind == "log-ce":
            terms = torch.log1p(terms / LOG_CE_OFFSET)
        elif kind == "weighted-ce":
            classes = targets.clamp_min(0)
            others = count - terms.new_zeros(self.out_dim).index_add_(0, classes, labelled)[classes]
            weights = labelled * torch.where((others * labelled).sum() > 0, others, 1)  # one class alone: plain CE
        return masked_mean(terms, weights), count

    def collect(self, outputs: Tensor, targets: Tensor) -> dict[str, np.ndarray]:
        if self.metric == "ap" or self.shares or self.offsets:
            return super().collect(outputs.double(), targets)
        predictions = outputs[:, 1] - outputs[:, 0] if self.metric == "roc-auc" else outputs.argmax(1)
        return super().collect(predictions, targets)

    def scores(self, collected: Arrays) -> Scores:
        labelled = collected["labels"] >= 0
        labels, outputs = collected["labels"][labelled], collected["outputs"][labelled]
        if not len(labels):
            return {self.metric: None}
        if self.evaluator:
            return {self.metric: metrics.ogb_accuracy(self.evaluator, labels, outputs)}
        if outputs.ndim == 1:
            return {self.metric: metrics.OF_CLASSES[self.metric](labels, outputs)}
        scores = {self.metric: self._score_logits(labels, outputs)}
        if self.offsets and self.out_dim == 2:
            is_chosen = (outputs + self.offsets).argmax(1) == self.positive
            is_positive = labels == self.positive
            scores["precision"] = metrics.mean_or_none(is_positive[is_chosen])
            scores["recall"] = metrics.mean_or_none(is_chosen[is_positive])
        return scores

    def _score_logits(self, labels: np.ndarray, logits: np.ndarray) -> float | None:
        """Score [items, classes]. A choice that is not yet fitted is fitted to other items than it is scored on."""
        if self.metric in ("ap", "roc-auc") and self.out_dim == 2:
            margins = logits[:, self.positive] - logits[:, 1 - self.positive]
            return metrics.OF_LABELS[self.metric](labels == self.positive, margins)
        if self.metric == "ap":
            columns = enumerate(special.log_softmax(logits, 1).T)
            found = (metrics.average_precision(labels == number, column) for number, column in columns)
            return metrics.mean_or_none([score for score in found if score is not None])
        if self.offsets:
            chosen = (logits + self.offsets).argmax(1)
        else:
            chosen = decisions.cross_fitted_choices(logits, labels, np.array(self.shares), self._goal)
        return metrics.OF_CLASSES[self.metric](labels, chosen)

    @property
    def _goal(self) -> decisions.Goal:
        """What the choice of a class serves. Average precision and ROC AUC ask for none, and get their nearest."""
        if self.metric == "ap" and self.out_dim == 2:
            return decisions.Goal(uses_f1=True, classes=slice(self.positive, self.positive + 1))
        return decisions.Goal(uses_f1=self.metric in ("ap", "macro-f1"))

    def constant_answer(self, labels: np.ndarray) -> np.ndarray:
        if self.metric == "ap":
            return np.zeros(self.out_dim)
        return np.array(np.bincount(labels[labels >= 0], minlength=1).argmax())

    def predictions(self, outputs: Tensor) -> np.ndarray:
        return outputs.double().softmax(1).numpy()

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        return super().outputs_for(predictions).clamp_min(1e-300).log()

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels[:, None] >= 0, labels[:, None] == np.arange(self.out_dim), np.nan)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        chosen = self.choices(predictions)
        probabilities = {f"p_{name}": column for name, column in zip(self.class_names, predictions.T, strict=True)}
        return {"prediction": np.array(self.names, object)[chosen] if self.names else chosen, **probabilities}

    def no_labels(self, count: int) -> np.ndarray:
        return np.full(count, -1)


@dataclass(frozen=True)
class MultiLabel(Task):
    """Labels are [items, targets] of 0 and 1; NaN marks a missing one."""

    kind = "multilabel"
    losses = ("bce",)
    metric_names = tuple(metrics.OF_LABELS)

    def loss(self, outputs: Tensor, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        known, filled = ~targets.isnan(), targets.nan_to_num().to(outputs.dtype)
        return masked_mean(
            functional.binary_cross_entropy_with_logits(outputs, filled, reduction="none"), known
        ), known.sum()

    def scores(self, collected: Arrays) -> Scores:
        return self.by_target(self.metric, self.each_target(metrics.OF_LABELS[self.metric], collected))

    def constant_answer(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(self.out_dim)

    def predictions(self, outputs: Tensor) -> np.ndarray:
        # An infinite output is a fault, and no certainty.
        return outputs.double().sigmoid().where(outputs.isfinite(), np.nan).numpy()

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        return super().outputs_for(predictions).logit(1e-15)
