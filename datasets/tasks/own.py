"""A user's own loss and metric. Both are called as ``function(outputs, targets)``, on the rows that have a label."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from zoo.core.errors import ZooError


class OwnMetric(NamedTuple):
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


def own_loss(function: Callable[[Tensor, Any], Any], outputs: Tensor, targets: Any) -> tuple[Tensor, Tensor]:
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
