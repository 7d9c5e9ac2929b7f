"""What every kind of task provides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor

from zoo.datasets.tasks import metrics, own
from zoo.storage.cache import Arrays

Scores = dict[str, float | None]


@dataclass(frozen=True)
class Task:
    """What is predicted, for nodes, graphs, edges or links, and how it is trained and scored."""

    level: Literal["node", "graph", "edge", "link"]
    """``edge`` is for the edges of one graph, and ``link`` for a benchmark's links inside each of many graphs."""
    out_dim: int
    metric: str
    default_loss: str
    names: tuple[str, ...] = field(default=(), kw_only=True)
    """Of the classes or the targets, if they have any."""

    own_loss: Callable[[Tensor, Any], Tensor] | None = field(default=None, kw_only=True)
    own_metric: own.OwnMetric | None = field(default=None, kw_only=True)
    """A user's own. The metric is scored beside `metric`, and chooses in its place."""

    kind: ClassVar[str]
    losses: ClassVar[tuple[str, ...]]
    """The losses that suit this kind, its default first."""
    signed: ClassVar[bool] = True

    @property
    def target_names(self) -> tuple[str, ...]:
        """The columns of the predicted values in a table."""
        return ("prediction",) if self.out_dim == 1 else self.names or tuple(f"target_{i}" for i in range(self.out_dim))

    def chosen_loss(self, setting: str) -> str:
        """The loss that ``train.loss`` means."""
        return self.default_loss if setting == "auto" else setting

    def loss(self, outputs: Tensor, targets: Any, kind: str) -> tuple[Tensor, Tensor]:
        """The mean loss, which is 0 if nothing is labelled, and the number of terms in it."""
        raise NotImplementedError

    def training_loss(self, outputs: Tensor, targets: Any, kind: str) -> tuple[Tensor, Tensor]:
        """Return the `loss`, or the user's own."""
        if self.own_loss is None:
            return self.loss(outputs, targets, kind)
        return own.own_loss(self.own_loss, *self.for_own_code(outputs, targets))

    def for_own_code(self, outputs: Tensor, targets: Any) -> tuple[Tensor, Any]:
        """Return the outputs and the targets as a user's own loss and metric get them."""
        return own.labelled_rows(outputs, targets) if isinstance(targets, Tensor) else (outputs, targets)

    def own_scores(self, outputs: Tensor, targets: Tensor) -> Scores:
        if self.own_metric is None:
            return {}
        score = self.own_metric(*self.for_own_code(outputs, targets))
        oriented = score if score is None or self.own_metric.higher_is_better else -score
        return {self.own_metric.name: score, metrics.CHOOSING: oriented}

    @property
    def official_metric(self) -> str:
        """The metric that a result reports."""
        return self.metric if self.own_metric is None else self.own_metric.name

    def collect(self, outputs: Tensor, targets: Any) -> dict[str, np.ndarray]:
        """What the metrics need of one batch. Metrics see all batches joined, never one batch alone."""
        return {"outputs": outputs.cpu().numpy(), "labels": targets.cpu().numpy()}

    def scores(self, collected: Arrays) -> Scores:
        """The official metric and its companions; None where one is undefined."""
        raise NotImplementedError

    def constant_answer(self, labels: np.ndarray) -> np.ndarray:
        """What `scores` takes as one item's output, if all get the one that suits these `labels` best."""
        raise NotImplementedError

    @property
    def selection_metric(self) -> str:
        """The score that picks an epoch or a trial."""
        return self.metric

    def each_target(self, metric: metrics.Metric, collected: Arrays) -> list[float | None]:
        """Score each target on the items that have a label for it."""
        scores = []
        for labels, outputs in zip(collected["labels"].T, collected["outputs"].T, strict=True):
            known = ~np.isnan(labels)
            scores.append(metric(labels[known], outputs[known]))
        return scores

    def by_target(self, name: str, found: list[float | None]) -> Scores:
        """Return the mean of the targets' scores, and with several targets each one's own."""
        scores = {name: metrics.mean_or_none([score for score in found if score is not None])}
        if len(found) > 1:
            scores |= {f"{name}/{target}": score for target, score in zip(self.target_names, found, strict=True)}
        return scores

    def predictions(self, outputs: Tensor) -> np.ndarray:
        """Turn a network's outputs into values or probabilities, [items, out_dim], which may be averaged."""
        return outputs.numpy()

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        """Invert `predictions`."""
        return torch.from_numpy(predictions.astype(np.float64))

    def score_predictions(self, predictions: np.ndarray, labels: np.ndarray) -> Scores:
        if not len(labels):
            return {self.metric: None}
        outputs, targets = self.outputs_for(predictions), torch.from_numpy(labels)
        return self.scores(self.collect(outputs, targets)) | self.own_scores(outputs, targets)

    def fitted_to(self, predictions: np.ndarray, labels: np.ndarray) -> Self:
        """Fit how an answer is chosen from a prediction, on held-out items. Only classes have such a choice."""
        return self

    def truth(self, labels: np.ndarray) -> np.ndarray:
        """Return the predictions of a perfect model, with NaN where there is no label."""
        return labels.astype(np.float64)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Name the columns of a table of predictions."""
        return dict(zip(self.target_names, predictions.T, strict=True))

    def no_labels(self, count: int) -> np.ndarray:
        return np.full((count, self.out_dim), np.nan, np.float32)


def is_labelled(labels: np.ndarray) -> np.ndarray:
    """Tell for each row whether it has a class, or a label for any target."""
    return labels >= 0 if labels.ndim == 1 else ~np.isnan(labels).all(axis=1)


def masked_mean(terms: Tensor, weights: Tensor) -> Tensor:
    total = weights.sum()
    return (terms * weights).sum() / torch.where(total > 0, total, 1)
