"""Where and how preprocessing is done."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import nn

from zoo.utils.pool import FEWEST_ITEMS_FOR_WORKERS


@dataclass(frozen=True)
class Placement:
    device: torch.device
    """The device that the results will be used on, and that the block solver computes on."""
    dtype: str = "float32"
    cache: Path | None = None

    @classmethod
    def of(cls, module: nn.Module, cache: Path | None = None) -> Self:
        weight = next(module.parameters(), torch.zeros(0))
        return cls(weight.device, "float64" if weight.dtype == torch.float64 else "float32", cache)

    def solver_device(self, graphs: int) -> str:
        """Name the device for so many graphs. Workers solve on the CPU, as each would open a CUDA context."""
        return str(self.device) if self.device.type == "cuda" and graphs < FEWEST_ITEMS_FOR_WORKERS else "cpu"
