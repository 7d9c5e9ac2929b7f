"""One number or several per node or graph."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from zoo.datasets.tasks import metrics
from zoo.datasets.tasks.base import Scores, Task, masked_mean
from zoo.storage.cache import Arrays


@dataclass(frozen=True)
class Regression(Task):
    """Labels are [items, targets]; NaN marks a missing one."""

    any_units: bool = False
    """True where the values may be far from 1 in size, so that a model must scale its outputs."""

    kind = "regression"
    losses = ("l1", "mse")

    def loss(self, outputs: Tensor, targets: Tensor, kind: str) -> tuple[Tensor, Tensor]:
        known, function = ~targets.isnan(), functional.l1_loss if kind == "l1" else functional.mse_loss
        return masked_mean(
            function(outputs, targets.nan_to_num().to(outputs.dtype), reduction="none"), known
        ), known.sum()

    def scores(self, collected: Arrays) -> Scores:
        names = (self.metric, "mae") if self.metric == "r2" else (self.metric,)
        return {name: metrics.OF_VALUES[name](collected["labels"], collected["outputs"]) for name in names}
