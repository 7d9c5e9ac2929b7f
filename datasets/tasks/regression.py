"""One number or several per node or graph."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.base import Level, Scores, Task, masked_mean
from zoo.utils.cache import Arrays


@dataclass(frozen=True)
class Regression(Task):
    """Labels are [items, targets]; NaN marks a missing one."""

    scales: tuple[float, ...] = ()
    """If given, each target's deviation in training. Errors count in these units, so that the targets weigh alike."""

    kind = "regression"
    losses = ("l1", "mse")
    metric_names = tuple(metrics.OF_VALUES)
    is_continuous = True

    @classmethod
    def of(cls, level: Level, size: int, metric: str = "auto", names: Sequence[str] = ()) -> Self:
        return replace(super().of(level, size, metric, names), default_loss="mse" if metric == "rmse" else "l1")

    def scaled_to(self, labels: np.ndarray) -> Self:
        """Take each target's deviation in these training `labels` for its unit, or 1 where it has none."""
        deviations = np.ma.masked_invalid(labels.astype(np.float64)).std(0)
        return replace(self, scales=tuple(np.ma.masked_equal(deviations, 0).filled(1).tolist()))

    @property
    def selection_metric(self) -> str:
        has_units = self.metric in metrics.LOWER_IS_BETTER
        return f"scaled-{self.metric}" if has_units and len(self.scales) > 1 else self.metric

    def loss(self, outputs: Tensor, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        known, errors = ~targets.isnan(), outputs - targets.nan_to_num().to(outputs.dtype)
        if self.scales:
            errors = torch.stack(
                [column / scale for column, scale in zip(errors.unbind(-1), self.scales, strict=True)], -1
            )
        return masked_mean(errors.abs() if kind == "l1" else errors.square(), known), known.sum()

    def scores(self, collected: Arrays) -> Scores:
        found = {
            name: self.each_target(metrics.OF_VALUES[name], collected) for name in dict.fromkeys([self.metric, "mae"])
        }
        scores = {key: score for name, each in found.items() for key, score in self.by_target(name, each).items()}
        if self.selection_metric != self.metric:
            pairs = zip(found[self.metric], self.scales, strict=True)
            scaled = [error / scale for error, scale in pairs if error is not None]
            scores[self.selection_metric] = metrics.mean_or_none(scaled)
        return scores

    def constant_answer(self, labels: np.ndarray) -> np.ndarray:
        known = np.ma.masked_invalid(labels.astype(np.float64))
        return np.ma.filled(np.ma.median(known, 0) if self.metric == "mae" else known.mean(0), 0)
