"""The optimiser and its learning rate."""

import math
from collections.abc import Iterable

import torch
from torch import nn

from zoo.trainers.options import TrainOptions
from zoo.trainers.soap import SOAP

PLATEAU_EPOCHS = 20


def make_optimizer(model: nn.Module, options: TrainOptions) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if options.optimizer == "soap":
        return SOAP(parameters, options.lr, options.weight_decay)
    kind = torch.optim.AdamW if options.optimizer == "adamw" else torch.optim.Adam
    return kind(parameters, options.lr, weight_decay=options.weight_decay, fused=not parameters[0].is_meta)


def learning_rate(options: TrainOptions, update: int, updates_per_epoch: int) -> float:
    """Return the rate of update number `update`, counted from 0. The first and the last are above 0."""
    total = options.epochs * updates_per_epoch
    warmup = min(round(options.warmup * updates_per_epoch), total // 2)
    if update < warmup:
        return options.lr * (update + 1) / warmup
    if options.schedule == "trapezoid":
        return options.lr * min(1, 2 * (total - update) / total)
    if options.schedule != "cosine":
        return options.lr
    return options.lr * (1 + math.cos(math.pi * (update - warmup) / (total - warmup))) / 2


def plateau_factor(scores: Iterable[tuple[int, tuple[float, ...]]]) -> float:
    """Return the rate's factor, which halves whenever `PLATEAU_EPOCHS` bring no better score. `scores` are by epoch."""
    factor, best, since = 1.0, None, 0
    for epoch, score in scores:
        if best is None or score > best:
            best, since = score, epoch
        elif epoch - since > PLATEAU_EPOCHS:
            factor, since = factor / 2, epoch
    return factor
