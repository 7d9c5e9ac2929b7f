"""An exponential moving average of the weights, which is validated and kept in their place."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from zoo.trainers.source import Source

# Batch normalisation takes its statistics from at most this many training steps.
NORM_STEPS = 32


class MovingAverage:
    """After update t, counted from 1: average ← d · average + (1 − d) · weights, with d = min(decay, t / (t + 9)).

    The second term lets a short run forget its random start.
    """

    def __init__(self, model: nn.Module, decay: float) -> None:
        self._model, self._decay = model, decay
        self._trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.weights: dict[str, Tensor] = {name: weight.detach().clone() for name, weight in self._trained.items()}

    @torch.no_grad()
    def update(self, updates: int) -> None:
        """Take in the weights that update number `updates` has left."""
        decay = min(self._decay, updates / (updates + 9))
        for name, weight in self._trained.items():
            self.weights[name].lerp_(weight, 1 - decay)

    @contextmanager
    def in_place_of_weights(self, source: Source, epoch: int) -> Iterator[None]:
        """Give the model the averaged weights, with their own batch statistics. Afterwards it is as it was."""
        before = {name: tensor.clone() for name, tensor in self._model.state_dict().items()}
        try:
            self._model.load_state_dict(self.weights, strict=False)
            fit_batch_norms(self._model, source, epoch)
            yield
        finally:
            self._model.load_state_dict(before)
            source.forget_pass()


@torch.no_grad()
def fit_batch_norms(model: nn.Module, source: Source, epoch: int) -> None:
    """Set each batch normalisation's statistics to their mean over some steps of an epoch, without dropout.

    The running means belong to other weights, and an average of them is not the statistics of the averaged weights.
    """
    norms = [module for module in model.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
    if not norms:
        return
    momenta = [norm.momentum for norm in norms]
    steps = min(NORM_STEPS, max(1, source.steps_per_epoch - 1))  # an epoch's last batch may be tiny
    model.eval()
    try:
        for index in range(steps):
            for norm in norms:
                norm.train().momentum = 1 / (index + 1)
            source.forward(model, source.on_device(source.step(epoch, index)))
    finally:
        model.eval()
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.momentum = momentum
