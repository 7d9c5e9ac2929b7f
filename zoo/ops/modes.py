"""The states of PyTorch that decide how a kernel runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch


def transforming() -> bool:
    """Whether ``torch.func`` is transforming the caller. Kernels then run their plain formula, which it can trace."""
    return torch._C._are_functorch_transforms_active()


def untransformed() -> AbstractContextManager[object]:
    """Step out of ``torch.func``, under which no tensor can become a NumPy array."""
    return torch._C._DisableFuncTorch()


def autocast_device(device: torch.device) -> str:
    """Name the autocast context that governs a device."""
    return "cuda" if device.type == "cuda" else "cpu"


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Products in their operands' own precision, whatever autocast or TF32 setting the caller has."""
    with torch.autocast(autocast_device(device), enabled=False):
        if device.type != "cuda":
            yield
            return
        # PyTorch 2.9 added a second switch, and refuses to read the first once the second is set.
        matmul = torch.backends.cuda.matmul
        name, exact = ("fp32_precision", "ieee") if torch.__version__ >= "2.9" else ("allow_tf32", False)
        before = getattr(matmul, name)
        setattr(matmul, name, exact)
        try:
            yield
        finally:
            setattr(matmul, name, before)
