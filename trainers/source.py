"""What the loop asks of a training mode: its steps in their order, and the scores of a part of the split."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from zoo.datasets.dataset import Dataset
from zoo.datasets.splits import Split
from zoo.datasets.tasks.base import Scores, Task
from zoo.graph.kernels.containers import TensorContainer
from zoo.graph.kernels.modes import autocast_device
from zoo.trainers.options import TrainOptions
from zoo.trainers.ranks import Ranks
from zoo.utils.cache import concatenate
from zoo.utils.devices import free_on, has_bfloat16

# Data stays on the device if it takes less than this share of the free memory; activations need the rest.
RESIDENT_SHARE = 0.1

Loader = TypeVar("Loader", covariant=True)


class GraphLoader(Protocol):
    """Gives the graph of each step, as the model reads it. The trainer passes it on unread."""

    def batch(self, ids: np.ndarray) -> TensorContainer: ...

    def part(self, nodes: np.ndarray, whole_degrees: bool, rescale: bool) -> TensorContainer: ...

    def sample(
        self, seeds: np.ndarray, fanouts: Sequence[int], seed: int, rescale: bool
    ) -> tuple[np.ndarray, TensorContainer]: ...


@dataclass(frozen=True, eq=False)
class Step(TensorContainer):
    """One batch: the model's arguments and their targets."""

    graph: Any
    inputs: dict[str, Any]
    targets: Any
    rows: Tensor | None = None
    """The rows of the output that have targets; None means all."""
    counts: bool = True
    """False for the filler of a rank that has run out of data and must still join the others' gradient sum."""


@dataclass(frozen=True)
class RunContext(Generic[Loader]):
    """All that one run's source is made from."""

    dataset: Dataset
    split: Split
    preprocessed: Loader
    options: TrainOptions
    device: torch.device
    seed: int = 0
    ranks: Ranks = Ranks()  # noqa: RUF009 (immutable)
    first_ranks: int = 1
    """The number of ranks that the experiment began on. It fixes the size of a step, whoever shares it now."""

    @property
    def loss(self) -> str:
        return self.dataset.task.chosen_loss(self.options.loss)

    def room(self) -> float:
        return RESIDENT_SHARE * free_on(self.device)


class Source:
    """A step depends on the seed, the epoch and its index alone, so any process can make it, in any order."""

    steps_per_epoch: int
    assembles_on_host = True

    def __init__(self, context: RunContext) -> None:
        self.context = context
        self._shuffled: tuple[int, np.ndarray] | None = None

    def step(self, epoch: int, index: int) -> Step:
        raise NotImplementedError

    def before_update(self, model: nn.Module, epoch: int, index: int) -> None:
        """Prepare for the update that starts with this step."""

    def forget_pass(self) -> None:
        """Drop what the last evaluation left for the next step, as the model now has other weights."""

    def state_dict(self) -> dict[str, Tensor]:
        """Return what the source carries from one step to the next."""
        return {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Continue from what `state_dict` gave."""

    def on_device(self, step: Step) -> Step:
        return step.to(self.context.device)

    def forward(self, model: nn.Module, step: Step) -> Tensor:
        return self.outputs_of(model, step.graph, **step.inputs)

    def outputs_of(self, function: Callable[..., Tensor], *arguments: Any, **inputs: Any) -> Tensor:
        with self.autocast():
            outputs = function(*arguments, **inputs)
        return outputs.float() if outputs.dtype == torch.bfloat16 else outputs

    def evaluate(
        self, model: nn.Module, parts: Mapping[str, np.ndarray], check: Callable[[], None] = lambda: None
    ) -> dict[str, Scores]:
        """Score each named part, with the same result on every rank. `check` may raise to stop the work."""
        raise NotImplementedError

    def predict(self, model: nn.Module, ids: np.ndarray) -> Iterator[tuple[Tensor, Any]]:
        """Yield the outputs and the targets of the nodes or graphs `ids`, in their order."""
        raise NotImplementedError

    def autocast(self) -> torch.autocast:
        precision, device = self.context.options.precision, self.context.device
        wanted = precision == "bfloat16" or (precision == "auto" and has_bfloat16(device))
        return torch.autocast(autocast_device(device), torch.bfloat16, enabled=wanted)

    def random(self, epoch: int, index: int) -> np.random.Generator:
        return np.random.default_rng((self.context.seed, epoch, index, self.context.ranks.index, 1))

    def shuffled(self, items: np.ndarray, epoch: int) -> np.ndarray:
        """Return the epoch's order of a source's one list of items. All ranks have the same."""
        if self._shuffled is None or self._shuffled[0] != epoch:
            self._shuffled = epoch, np.random.default_rng((self.context.seed, epoch)).permutation(items)
        return self._shuffled[1]

    def count_steps(self, items: int, per_step: int) -> int:
        whole = -(-items // (per_step * self.context.first_ranks))
        return min(whole, self.context.options.epoch_steps or whole)

    def share(self, items: np.ndarray, per_step: int, epoch: int, index: int) -> tuple[np.ndarray, bool]:
        """Return this rank's items for a step, and whether they count in the loss."""
        ranks = self.context.ranks
        size = per_step * self.context.first_ranks
        together = self.shuffled(items, epoch)[index * size : (index + 1) * size]
        # Dealing may reorder the items, which on one rank would only change the dropout draws of a seed.
        own = together if ranks.count == 1 else self.assign_to_ranks(together)[ranks.index]
        return (own, True) if len(own) else (together[:1], False)

    def assign_to_ranks(self, items: np.ndarray) -> list[np.ndarray]:
        """Divide a step's items among the ranks."""
        return np.array_split(items, self.context.ranks.count)


class _Steps(torch.utils.data.Dataset):
    def __init__(self, source: Source) -> None:
        self._source = source

    def __getitem__(self, number: int) -> Step:
        return self._source.step(*divmod(number, self._source.steps_per_epoch))


def _unchanged(step: Any) -> Step:
    return step


def feed(source: Source, first: int) -> Generator[Step, None, None]:
    """Yield the run's steps from number `first` on, on the device. Workers may assemble them ahead."""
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


def score(task: Task, loss: str, batches: Iterable[tuple[Tensor, Any]], ranks: Ranks) -> Scores:
    """Score the `batches` of outputs and targets that the ranks bring. Outputs that are not finite leave no score."""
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
