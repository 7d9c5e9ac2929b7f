"""One class per node or graph."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.base import Scores, Task, masked_mean
from zoo.storage.cache import Arrays

LOG_CE_OFFSET = 1 - float(np.log(2))


@dataclass(frozen=True)
class Classification(Task):
    """One class per item; −1 marks an item without a label."""

    evaluator: str | None = None
    """The OGB dataset whose evaluator gives the score."""

    kind = "classification"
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

    def collect(self, outputs: Tensor, targets: Tensor) -> dict[str, np.ndarray]:
        predictions = outputs[:, 1] - outputs[:, 0] if self.metric == "roc-auc" else outputs.argmax(1)
        return super().collect(predictions, targets)

    def scores(self, collected: Arrays) -> Scores:
        labelled = collected["labels"] >= 0
        labels, outputs = collected["labels"][labelled], collected["outputs"][labelled]
        if not len(labels):
            return {self.metric: None}
        if self.evaluator:
            return {self.metric: metrics.ogb_accuracy(self.evaluator, labels, outputs)}
        return {self.metric: metrics.OF_CLASSES[self.metric](labels, outputs)}

    def constant_answer(self, labels: np.ndarray) -> np.ndarray:
        return np.array(np.bincount(labels[labels >= 0], minlength=1).argmax())

    def predictions(self, outputs: Tensor) -> np.ndarray:
        return outputs.double().softmax(1).numpy()

    def outputs_for(self, predictions: np.ndarray) -> Tensor:
        return super().outputs_for(predictions).clamp_min(1e-300).log()

    def truth(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels[:, None] >= 0, labels[:, None] == np.arange(self.out_dim), np.nan)

    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        chosen = predictions.argmax(1)
        probabilities = {f"p_{name}": column for name, column in zip(self.class_names, predictions.T, strict=True)}
        return {"prediction": np.array(self.names, object)[chosen] if self.names else chosen, **probabilities}

    def no_labels(self, count: int) -> np.ndarray:
        return np.full(count, -1)
