"""The processes that torchrun starts. A lone process is a group of one."""

import atexit
import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from zoo.utils.devices import make_current
from zoo.utils.errors import ZooError

Value = TypeVar("Value")

# The others wait while one rank decomposes or evaluates a large graph. A rank that dies is noticed at once.
LONGEST_WAIT = timedelta(hours=12)


@dataclass(frozen=True)
class Ranks:
    index: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        return self.index == 0

    def from_leader(self, work: Callable[[], Value]) -> Value:
        """Run `work` on the first rank alone. Every rank gets its result, or its refusal."""
        if self.count == 1:
            return work()
        box: list[Any] = [None]
        try:
            box[0] = work() if self.leads else None
        except ZooError as error:
            box[0] = error
        distributed.broadcast_object_list(box, device=torch.device("cpu"))
        if isinstance(box[0], ZooError):
            raise box[0]
        return box[0]

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def total(self, value: Tensor) -> Tensor:
        if self.count > 1:
            distributed.all_reduce(value := value.clone())
        return value

    def any(self, flag: bool) -> bool:
        """Tell whether any rank's flag is set. This runs on the host, so it does not wait for a GPU."""
        return flag if self.count == 1 else bool(self.total(torch.tensor(int(flag))))

    def replicate(self, model: nn.Module) -> nn.Module:
        return model if self.count == 1 else nn.parallel.DistributedDataParallel(model)

    def share_buffers(self, model: nn.Module) -> None:
        """Give every rank the first one's batch statistics."""
        for buffer in model.buffers() if self.count > 1 else ():
            distributed.broadcast(buffer, 0)


def join_ranks(device: torch.device) -> Ranks:
    """Join torchrun's process group. It lasts as long as the process, so that a script can train more than once."""
    make_current(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return Ranks()
    if not distributed.is_initialized():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=LONGEST_WAIT)
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
    return Ranks(distributed.get_rank(), distributed.get_world_size())
