"""The optimiser and its learning rate."""

import functools
import inspect
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from zoo.trainers.options import TrainOptions
from zoo.trainers.soap import SOAP

PLATEAU_EPOCHS = 20


@functools.cache
def _uncompiled(kind: type) -> type:
    """Take the guards for ``torch.compile`` off an optimiser's methods, as they import its compiler for a second."""
    names = "add_param_group", "zero_grad", "state_dict", "load_state_dict"
    methods = {name: inspect.unwrap(getattr(kind, name)) for name in names}
    step = inspect.unwrap(kind.step)  # type: ignore[attr-defined]

    def step_without_gradients(self: Any, closure: Any = None) -> Any:
        with torch.no_grad():
            return step(self, closure)

    return type(kind.__name__, (kind,), methods | {"step": step_without_gradients})


def make_optimizer(model: nn.Module, options: TrainOptions) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if options.optimizer == "soap":
        return _uncompiled(SOAP)(parameters, options.lr, options.weight_decay)
    kind = _uncompiled(torch.optim.AdamW if options.optimizer == "adamw" else torch.optim.Adam)
    return kind(parameters, options.lr, weight_decay=options.weight_decay, fused=not parameters[0].is_meta)


def learning_rate(options: TrainOptions, update: int, updates_per_epoch: int) -> float:
    """The rate of update number `update`, counted from 0. The first and the last are above 0."""
    total = options.epochs * updates_per_epoch
    warmup = min(round(options.warmup * updates_per_epoch), total // 2)
    if update < warmup:
        return options.lr * (update + 1) / warmup
    if options.schedule == "trapezoid":
        return options.lr * min(1, 2 * (total - update) / total)
    if options.schedule != "cosine":
        return options.lr
    return options.lr * (1 + math.cos(math.pi * (update - warmup) / (total - warmup))) / 2


def plateau_factor(merits: Iterable[tuple[int, tuple[float, ...]]]) -> float:
    """Halved each time that more than `PLATEAU_EPOCHS` pass without a better merit. `merits` are by epoch."""
    factor, best, since = 1.0, None, 0
    for epoch, merit in merits:
        if best is None or merit > best:
            best, since = merit, epoch
        elif epoch - since > PLATEAU_EPOCHS:
            factor, since = factor / 2, epoch
    return factor
