"""The steps of a run in their order, assembled ahead by workers if there are any."""

from collections.abc import Generator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from zoo.trainers.source import Source, Step


class _Steps(Dataset):
    def __init__(self, source: Source) -> None:
        self._source = source

    def __getitem__(self, number: int) -> Step:
        return self._source.step(*divmod(number, self._source.steps_per_epoch))


def _unchanged(step: Any) -> Step:
    return step


def feed(source: Source, first: int) -> Generator[Step, None, None]:
    """The steps from number `first` of the whole run on, on the device."""
    context, steps = source.context, _Steps(source)
    numbers = range(first, context.options.epochs * source.steps_per_epoch)
    pins = context.device.type == "cuda"
    if not source.assembles_on_host or not (pins or context.options.workers):
        yield from (source.on_device(steps[number]) for number in numbers)
        return
    if context.options.workers:
        source.step(0, 0)  # builds the source's lazy tables once, for all workers to inherit
    loader = DataLoader(
        steps,
        batch_size=None,
        sampler=numbers,
        num_workers=context.options.workers,
        collate_fn=_unchanged,
        pin_memory=pins,
        generator=torch.Generator(),  # leaves the global generator alone
    )
    yield from map(source.on_device, loader)
