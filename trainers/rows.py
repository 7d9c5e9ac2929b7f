"""Training on rows that each have their view of one graph: links, labelled edges, or nodes in time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from zoo.datasets.tasks.base import Scores
from zoo.trainers.ranks import Ranks
from zoo.trainers.scoring import score
from zoo.trainers.source import RunContext, Source, Step

DEFAULT_ROWS = 4096
DEFAULT_STEPS = 5


class RowSupply(Protocol):
    """Gives sheets: a ``graph`` and its ``inputs``, with the ``places``, ``targets`` and ``rows`` that it describes."""

    def lessons(self, train: np.ndarray, seed: int) -> Sequence[Any]: ...

    def sheets(self, shown: np.ndarray, items: np.ndarray) -> Iterator[Any]: ...


class RowSource(Source):
    """A step runs the network on one view, and learns some of its rows. Evaluation shows the training part."""

    assembles_on_host = False

    def __init__(self, context: RunContext[RowSupply], trains: bool) -> None:
        super().__init__(context)
        self._supply, self.steps_per_epoch = context.preprocessed, context.options.epoch_steps or DEFAULT_STEPS
        self._lessons = self._supply.lessons(context.split.train, context.seed) if trains else []

    def step(self, epoch: int, index: int) -> Step:
        rng, sizes = self.random(epoch, index), np.array([len(sheet.places) for sheet in self._lessons])
        sheet = self._lessons[rng.choice(len(sizes), p=sizes / sizes.sum())]
        count = min(len(sheet.places), self.context.options.batch_size or DEFAULT_ROWS)
        chosen = rng.choice(len(sheet.places), count, replace=False)
        step = Step(None, {"rows": sheet.rows(chosen)}, sheet.targets[chosen]).to(self.context.device)
        return replace(step, graph=sheet.graph, inputs=sheet.inputs | step.inputs)

    def on_device(self, step: Step) -> Step:
        return step

    def evaluate(
        self, model: nn.Module, parts: Mapping[str, np.ndarray], check: Callable[[], None] = lambda: None
    ) -> dict[str, Scores]:
        found = self._of_parts(model, list(parts.values()), check)
        task, loss = self.context.dataset.task, self.context.loss
        return {name: score(task, loss, [own], Ranks()) for name, own in zip(parts, found, strict=True)}

    def predict(self, model: nn.Module, ids: np.ndarray) -> Iterator[tuple[Tensor, Any]]:
        return self._of_parts(model, [ids], lambda: None)

    def _of_parts(
        self, model: nn.Module, parts: Sequence[np.ndarray], check: Callable[[], None]
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each part's outputs and targets."""
        dataset, split = self.context.dataset, self.context.split
        items, val = np.unique(np.concatenate(parts)), np.sort(split.val)
        is_validation = bool(self._lessons) and np.isin(items, val).all()
        sheets = self._validation if is_validation else self._supply.sheets(split.train, items)
        rows = dataset.label_rows(val if is_validation else items)
        outputs = self._outputs(model, sheets, check)
        for own in map(dataset.label_rows, parts):
            yield outputs[np.searchsorted(rows, own)], dataset.as_tensor(dataset.labels[own])

    @cached_property
    def _validation(self) -> list[Any]:
        return list(self._supply.sheets(self.context.split.train, np.sort(self.context.split.val)))

    @torch.no_grad()
    def _outputs(self, model: nn.Module, sheets: Iterable[Any], check: Callable[[], None]) -> Tensor:
        head, graph = model.get_submodule("row_head"), None
        places, outputs = [np.zeros(0, np.int64)], [torch.zeros(0, self.context.dataset.task.out_dim)]
        for sheet in sheets:
            check()
            if sheet.graph is not graph:
                graph, states = sheet.graph, self.outputs_of(model, sheet.graph, **sheet.inputs)
            places.append(sheet.places)
            outputs.append(self.outputs_of(head, states, sheet.rows(slice(None)).to(self.context.device)).cpu())
        return torch.cat(outputs)[np.argsort(np.concatenate(places))]
