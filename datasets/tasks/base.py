"""What every kind of task provides."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from zoo.datasets.tasks import metrics
from zoo.storage.cache import Arrays
from zoo.storage.tables import Table

Scores = dict[str, float | None]


@dataclass(frozen=True)
class Task:
    """What is predicted, for nodes, graphs or links, and how it is trained and scored."""

    level: Literal["node", "graph", "link"]
    out_dim: int
    metric: str
    default_loss: str
    names: tuple[str, ...] = field(default=(), kw_only=True)
    """Of the classes or the targets, if they have any."""

    kind: ClassVar[str]
    losses: ClassVar[tuple[str, ...]]
    """The losses that suit this kind, its default first."""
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
        pairs = zip(collected["labels"].T, collected["outputs"].T, strict=True)
        return [metric(labels[known], outputs[known]) for labels, outputs in pairs for known in [~np.isnan(labels)]]

    def by_target(self, name: str, found: list[float | None]) -> Scores:
        """The mean of the targets' scores, and with several targets each one's own."""
        each = {f"{name}/{target}": score for target, score in zip(self.target_names, found, strict=True)}
        return {name: metrics.mean_or_none([score for score in found if score is not None])} | (
            each if len(found) > 1 else {}
        )

    def expected(self, outputs: Tensor) -> np.ndarray:
        """[items, out_dim] in double precision: values or probabilities, which may be averaged over models."""
        return outputs.double().numpy()

    def outputs_for(self, expected: np.ndarray) -> Tensor:
        """The inverse of `expected`."""
        return torch.from_numpy(expected.astype(np.float64))

    def truth(self, labels: np.ndarray) -> np.ndarray:
        """What `expected` would be for a perfect model, with NaN where there is no label."""
        return labels.astype(np.float64)

    def columns(self, outputs: Tensor) -> dict[str, np.ndarray]:
        """The columns of a table of predictions."""
        return dict(zip(self.target_names, outputs.numpy().T, strict=True))

    def read_columns(self, table: Table) -> np.ndarray:
        """What `scores` takes as outputs, from a table of predictions."""
        return np.column_stack([table.numbers(name.lower()) for name in self.target_names])

    def no_labels(self, count: int) -> np.ndarray:
        return np.full((count, self.out_dim), np.nan, np.float32)


def masked_mean(terms: Tensor, weights: Tensor) -> Tensor:
    total = weights.sum()
    return (terms * weights).sum() / torch.where(total > 0, total, 1)
