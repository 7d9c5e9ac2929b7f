"""What every kind of task provides. A new kind is one subclass of `Task`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks import metrics
from zoo.utils.cache import Arrays
from zoo.utils.errors import ZooError

Scores = dict[str, float | None]

Level = Literal["node", "graph", "edge", "link"]


class UserMetric(NamedTuple):
    name: str
    function: Callable[[Tensor, Tensor], Any]
    higher_is_better: bool = True

    def __call__(self, outputs: Tensor, targets: Tensor) -> float | None:
        if not len(targets):
            return None
        targets = targets.to(outputs.dtype) if targets.is_floating_point() else targets
        found = self.function(outputs, targets)
        try:
            score = float(found)
        except (TypeError, ValueError, RuntimeError):
            raise ZooError(f"The metric {self.name} must give one number, and gave {type(found).__name__}.") from None
        return score if math.isfinite(score) else None


def labelled_rows(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    has_label = targets >= 0 if targets.dim() == 1 else ~targets.isnan().all(1)
    return outputs[has_label], targets[has_label]


def _checked_loss(function: Callable[[Tensor, Any], Any], outputs: Tensor, targets: Any) -> tuple[Tensor, Tensor]:
    """Return the loss, and the number of rows in it."""
    count = torch.full((), len(outputs), device=outputs.device)
    if not len(outputs):
        return outputs.sum(), count
    if isinstance(function, nn.Module):
        function.to(outputs.device)
    loss = function(outputs, targets)
    if not isinstance(loss, Tensor) or loss.numel() != 1 or (outputs.requires_grad and not loss.requires_grad):
        raise ZooError("A loss must give a tensor of one number, the mean over its rows, with a gradient.")
    return loss.reshape(()), count


@dataclass(frozen=True)
class Task:
    """What is predicted, and how it is trained and scored.

    A new kind sets `kind`, `losses` and `metric_names`, and implements `loss`, `scores` and `constant_answer`.
    Other code reads the traits below, and never the kind's name.
    """

    level: Level
    """``edge`` is for the edges of one graph, and ``link`` for a benchmark's links inside each of many graphs."""
    out_dim: int
    metric: str
    default_loss: str
    names: tuple[str, ...] = field(default=(), kw_only=True)
    """Of the classes or the targets, if they have any."""

    any_units: bool = field(default=False, kw_only=True)
    """True where the targets may be far from 1 in size, so that a model must scale its outputs."""
    offsets: tuple[float, ...] = field(default=(), kw_only=True)
    """For classes, what is added to each logit before the largest is chosen, once `fitted_to` has fitted that."""
    user_loss: Callable[[Tensor, Any], Tensor] | None = field(default=None, kw_only=True)
    user_metric: UserMetric | None = field(default=None, kw_only=True)
    """The user's own functions. The metric is scored beside `metric`, and selects the epoch in its place."""

    kind: ClassVar[str]
    """The name that checkpoints store."""
    losses: ClassVar[tuple[str, ...]]
    metric_names: ClassVar[tuple[str, ...]] = ()
    """The losses and the metrics that suit this kind, each with its default first."""
    has_classes: ClassVar[bool] = False
    """Whether an item has exactly one class. Labels are then [items] with −1 for none, and else [items, targets]."""
    is_continuous: ClassVar[bool] = False
    """Whether predictions are real values. Otherwise they are probabilities."""
    finds_links: ClassVar[bool] = False
    """Whether the items are the edges of one graph, which are told from sampled negatives."""
    has_table: ClassVar[bool] = True
    """Whether predictions are a table with a row for each item. A ranking inside each graph is not."""

    @classmethod
    def of(cls, level: Level, size: int, metric: str = "auto", names: Sequence[str] = ()) -> Self:
        """Make the task of custom data with `size` classes or targets."""
        if metric not in ("auto", *cls.metric_names):
            usable = " or ".join(cls.metric_names)
            raise ZooError(f"data.metric={metric} does not fit this {cls.kind} task. Use {usable}.")
        metric = cls.metric_names[0] if metric == "auto" else metric
        return cls(level, size, metric, cls.losses[0], names=tuple(names), any_units=cls.is_continuous)

    def updated(self, **values: Any) -> Self:
        """Replace those of the named fields that this kind of task has."""
        return replace(self, **{name: value for name, value in values.items() if name in vars(self)})

    def suited_to(self, labels: np.ndarray, chooses_metric: bool) -> Self:
        """Adapt the task to custom training `labels`. With `chooses_metric`, it may choose another metric."""
        return self

    def scaled_to(self, labels: np.ndarray) -> Self:
        """Fit the units in which errors count to these training `labels`, if the task has units."""
        return self

    @property
    def class_names(self) -> tuple[str, ...]:
        """The answers that a prediction chooses among."""
        return "0", "1"

    def choices(self, predictions: np.ndarray) -> np.ndarray:
        """Choose the numbers of the answers from their probabilities."""
        return (predictions > 0.5).astype(np.int64)

    def effective_size(self, metric: str, labels: np.ndarray) -> int | None:
        """Count the items that a score between 0 and 1 rests on, or return None if the score is not bounded.

        Every metric but accuracy weighs the classes alike, and so rests on the harmonic mean of their sizes.
        """
        if self.is_continuous:
            return None
        if metric == "accuracy":
            return int(is_labelled(labels).sum())
        truth = self.truth(labels)
        sizes = np.nansum(truth, 0) if self.has_classes else np.nansum([truth, 1 - truth], 1).ravel()
        sizes = sizes[sizes > 0]
        return int(len(sizes) ** 2 / max((1 / sizes).sum(), 1e-9))

    @property
    def target_names(self) -> tuple[str, ...]:
        """The columns of the predicted values in a table."""
        return ("prediction",) if self.out_dim == 1 else self.names or tuple(f"target_{i}" for i in range(self.out_dim))

    def chosen_loss(self, setting: str) -> str:
        """Return the loss that ``train.loss`` means."""
        return self.default_loss if setting == "auto" else setting

    def loss(self, outputs: Tensor, targets: Any, kind: str) -> tuple[Tensor, Tensor]:
        """Return the mean loss, which is 0 if nothing is labelled, and the number of terms in it."""
        raise NotImplementedError

    def training_loss(self, outputs: Tensor, targets: Any, kind: str) -> tuple[Tensor, Tensor]:
        """Return the `loss`, or the user's own."""
        if self.user_loss is None:
            return self.loss(outputs, targets, kind)
        return _checked_loss(self.user_loss, *self.for_user_code(outputs, targets))

    def for_user_code(self, outputs: Tensor, targets: Any) -> tuple[Tensor, Any]:
        """Return the outputs and the targets as a user's own loss and metric get them."""
        return labelled_rows(outputs, targets) if isinstance(targets, Tensor) else (outputs, targets)

    def user_scores(self, outputs: Tensor, targets: Tensor) -> Scores:
        if self.user_metric is None:
            return {}
        score = self.user_metric(*self.for_user_code(outputs, targets))
        oriented = score if score is None or self.user_metric.higher_is_better else -score
        return {self.user_metric.name: score, metrics.CHOOSING: oriented}

    @property
    def official_metric(self) -> str:
        """The metric that a result reports."""
        return self.metric if self.user_metric is None else self.user_metric.name

    def collect(self, outputs: Tensor, targets: Any) -> dict[str, np.ndarray]:
        """Return what the metrics need of one batch. They get all batches joined, never one alone."""
        return {"outputs": outputs.cpu().numpy(), "labels": targets.cpu().numpy()}

    def scores(self, collected: Arrays) -> Scores:
        """Compute the official metric and its companions. One that is undefined is None."""
        raise NotImplementedError

    def constant_answer(self, labels: np.ndarray) -> np.ndarray:
        """Return the one output for all items that suits these `labels` best, in the form that `scores` takes."""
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
        return self.scores(self.collect(outputs, targets)) | self.user_scores(outputs, targets)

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
