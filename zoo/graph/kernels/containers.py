"""Records of tensors that move between devices as one."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import torch


def _map(value: Any, function: Callable[[Any], Any], done: dict[int, Any]) -> Any:
    """Apply `function` to all that lives on a device. What is shared before stays shared after."""
    if id(value) not in done:
        mapped = value
        if isinstance(value, TensorContainer):
            fields = {
                field.name: _map(getattr(value, field.name), function, done) for field in dataclasses.fields(value)
            }
            mapped = dataclasses.replace(value, **fields)
        elif isinstance(value, dict):
            mapped = {key: _map(item, function, done) for key, item in value.items()}
        elif isinstance(value, tuple):
            mapped = tuple(_map(item, function, done) for item in value)
        elif hasattr(value, "to"):  # a tensor or a DGL graph
            mapped = function(value)
        done[id(value)] = mapped
    return done[id(value)]


@dataclasses.dataclass(frozen=True, eq=False)
class TensorContainer:
    """A dataclass whose tensors, at any depth, move together."""

    def to(self, device: torch.device | str) -> Self:
        """Return a copy on `device`. The host does not wait for transfers of pinned tensors."""
        waits = torch.device(device).type == "cpu"
        return _map(self, lambda item: item.to(device, non_blocking=not waits), {})

    def pin_memory(self) -> Self:
        return _map(self, lambda item: item.pin_memory() if isinstance(item, torch.Tensor) else item, {})

    def size_in_bytes(self) -> int:
        sizes: list[int] = []
        _map(self, lambda item: sizes.append(getattr(item, "nbytes", 0)), {})
        return sum(sizes)
