"""All that a run needs to go on exactly where it stopped."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from zoo.datasets.tasks.base import Scores
from zoo.trainers.averaging import MovingAverage
from zoo.trainers.ranks import Ranks
from zoo.trainers.source import Source
from zoo.utils.paths import STATE_FILE
from zoo.utils.tensors import read_tensors, write_tensors

KIND = "training state"


@dataclass
class Position:
    steps: int = 0
    epochs: int = 0
    """Epochs that are trained and, where due, validated."""
    seconds: float = 0.0
    best_epoch: int | None = None
    """Counted from 1."""
    best_scores: Scores | None = None
    fold_scores: dict[str, Scores] = field(default_factory=dict)
    """The best scores of each fold of the validation part."""
    history: list[dict[str, Any]] = field(default_factory=list)


class State:
    """Random draws follow from the seed and the position, so no generator is stored."""

    def __init__(
        self, model: nn.Module, optimizer: torch.optim.Optimizer, source: Source, folder: Path, ranks: Ranks
    ) -> None:
        self.model, self.optimizer, self._ranks = model, optimizer, ranks
        self.folder, self._path = folder, folder / STATE_FILE
        self.source, self.position = source, Position()
        self.split, self.seed, self.is_stopped = 0, source.context.seed, False
        decay = source.context.options.average
        self.average = MovingAverage(model, decay) if decay else None
        self.best_weights: dict[str, Tensor] = {}
        self.fold_weights: dict[str, dict[str, Tensor]] = {}
        self.loss_sums = torch.zeros(2, device=next(model.parameters()).device)
        """The current epoch's summed loss and its number of terms."""

    def stop(self) -> None:
        """End the run with the present epoch."""
        self.is_stopped = True

    def save(self) -> None:
        if not self._ranks.leads:
            return
        groups = {"model": self.model.state_dict(), "best": self.best_weights, "epoch": {"loss": self.loss_sums}}
        groups |= {"source": self.source.state_dict(), **self.fold_weights}
        if self.average:
            groups["average"] = self.average.weights
        groups |= {f"optimizer.{index}": moments for index, moments in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": tensor for group, members in groups.items() for name, tensor in members.items()}
        record = {"position": asdict(self.position)}
        write_tensors(self._path, KIND, tensors, record)

    def restore(self) -> bool:
        """Load the saved state, and tell whether there was one."""
        saved = self._ranks.from_leader(lambda: self._path.exists() and read_tensors(self._path, KIND))
        if not saved:
            return False
        tensors, record = saved
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = tensor
        self.model.load_state_dict(groups.pop("model"))
        self.position, self.best_weights = Position(**record["position"]), groups.pop("best", {})
        self.fold_weights = {fold: groups.pop(fold) for fold in self.position.fold_scores}
        self.loss_sums.copy_(groups.pop("epoch")["loss"])
        if self.average:
            self.average.weights = {name: own.to(self.loss_sums.device) for name, own in groups.pop("average").items()}
        if "source" in groups:
            self.source.load_state_dict(groups.pop("source"))
        moments = {int(group.removeprefix("optimizer.")): members for group, members in groups.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        return True
