"""Tasks own their loss and their metric."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zoo.core.cache import Arrays
from zoo.datasets import metrics

Scores = dict[str, float | None]

LOG_CE_OFFSET = 1 - float(np.log(2))


@dataclass(frozen=True)
class Task:
    level: Literal["node", "graph", "link"]
    out_dim: int
    metric: str
    default_loss: str
    names: tuple[str, ...] = field(default=(), kw_only=True)
    """Of the classes or the targets, if they have any."""

    losses: ClassVar[tuple[str, ...]]
    signed: ClassVar[bool] = True

    @property
    def lower_is_better(self) -> bool:
        return self.metric in metrics.LOWER_IS_BETTER

    @property
    def target_names(self) -> tuple[str, ...]:
        """The columns of the predicted values in a table."""
        return ("prediction",) if self.out_dim == 1 else self.names or tuple(f"target_{i}" for i in range(self.out_dim))

    def loss(self, outputs: Tensor, targets: Any, kind: str) -> tuple[Tensor, Tensor]:
        """The mean loss, which is 0 if nothing is labelled, and the number of terms in it."""
        raise NotImplementedError

    def digest(self, outputs: Tensor, targets: Any) -> dict[str, np.ndarray]:
        """What the metrics need of one batch. Metrics see all batches' digests joined, never one batch alone."""
        return {"outputs": outputs.cpu().numpy(), "labels": targets.cpu().numpy()}

    def scores(self, digest: Arrays) -> Scores:
        """The official metric and its companions; None where one is undefined."""
        raise NotImplementedError


def masked_mean(terms: Tensor, weights: Tensor) -> Tensor:
    total = weights.sum()
    return (terms * weights).sum() / torch.where(total > 0, total, 1)


@dataclass(frozen=True)
class Classification(Task):
    """One class per item; −1 marks an item without a label."""

    evaluator: str | None = None
    """The OGB dataset whose evaluator gives the score."""

    losses = ("ce", "weighted-ce", "log-ce")
    signed = False

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, range(self.out_dim)))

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

    def digest(self, outputs: Tensor, targets: Tensor) -> dict[str, np.ndarray]:
        predictions = outputs[:, 1] - outputs[:, 0] if self.metric == "roc-auc" else outputs.argmax(1)
        return super().digest(predictions, targets)

    def scores(self, digest: Arrays) -> Scores:
        labelled = digest["labels"] >= 0
        labels, outputs = digest["labels"][labelled], digest["outputs"][labelled]
        if not len(labels):
            return {self.metric: None}
        if self.evaluator:
            return {self.metric: metrics.ogb_accuracy(self.evaluator, labels, outputs)}
        return {self.metric: metrics.OF_CLASSES[self.metric](labels, outputs)}


@dataclass(frozen=True)
class Values(Task):
    """Regression, or several yes-or-no labels; NaN marks a missing value."""

    any_units: bool = False
    """True where the values may be far from 1 in size, so that a model must scale its outputs."""

    @property
    def losses(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("bce",) if self.metric == "ap" else ("l1", "mse")

    def loss(self, outputs: Tensor, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        known = ~targets.isnan()
        function: dict[str, Callable[..., Tensor]] = {
            "bce": functional.binary_cross_entropy_with_logits,
            "l1": functional.l1_loss,
            "mse": functional.mse_loss,
        }
        terms = function[kind](outputs, targets.nan_to_num().to(outputs.dtype), reduction="none")
        return masked_mean(terms, known), known.sum()

    def scores(self, digest: Arrays) -> Scores:
        names = (self.metric, "mae") if self.metric == "r2" else (self.metric,)
        return {name: metrics.OF_VALUES[name](digest["labels"], digest["outputs"]) for name in names}
