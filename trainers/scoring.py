"""The loss and the metrics of a whole part of a split, from its batches."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.datasets.tasks.base import Scores, Task
from zoo.trainers.ranks import Ranks
from zoo.utils.cache import concatenate


def score(task: Task, loss: str, batches: Iterable[tuple[Tensor, Any]], ranks: Ranks) -> Scores:
    """Each rank brings its own `batches` of outputs and targets. Outputs that are not finite leave no score."""
    collected = []
    for outputs, targets in batches:
        mean, count = task.training_loss(outputs, targets, loss)
        sums = torch.stack([mean.double() * count, count.double(), outputs.sum().double()])
        collected.append({"sums": sums[None].cpu().numpy(), **task.collect(outputs, targets)})
        if task.user_metric is not None:
            collected[-1] |= {"own outputs": outputs.cpu().numpy(), "own targets": targets.cpu().numpy()}
    collected = [batch for share in ranks.gather(collected) for batch in share]
    if not collected:
        return {task.metric: None, "loss": None}
    joined = concatenate(collected)
    total, count, output_sum = joined["sums"].sum(axis=0)
    if not np.isfinite([total, output_sum]).all():
        return {task.metric: None, "loss": math.nan}
    own = task.user_metric and task.user_scores(
        *(torch.from_numpy(joined[f"own {name}"]) for name in ("outputs", "targets"))
    )
    return {**task.scores(joined), **(own or {}), "loss": float(total / count) if count else None}


def diverged(scores: Scores) -> bool:
    """Tell whether some scores come from outputs that are not finite."""
    return any(score is not None and math.isnan(score) for score in scores.values())
