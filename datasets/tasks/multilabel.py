"""Several yes-or-no labels per node or graph."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn import functional

from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.base import Scores, Task, masked_mean
from zoo.storage.cache import Arrays


@dataclass(frozen=True)
class MultiLabel(Task):
    """Labels are [items, targets] of 0 and 1; NaN marks a missing one."""

    kind = "multilabel"
    losses = ("bce",)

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
