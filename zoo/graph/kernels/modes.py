"""The states of PyTorch that decide how a kernel runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor


def transforming() -> bool:
    """Tell whether ``torch.func``, ``torch.compile`` or ``torch.export`` is tracing the caller.

    Kernels then run their plain formula, which those can trace.
    """
    return torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active()


def untransformed() -> AbstractContextManager[object]:
    """Step out of ``torch.func``, under which no tensor can become a NumPy array."""
    return torch._C._DisableFuncTorch()


def autocast_device(device: torch.device) -> str:
    """Name the autocast context that governs a device."""
    return "cuda" if device.type == "cuda" else "cpu"


def as_activation(x: Tensor) -> Tensor:
    """Round float32 states to bfloat16 if autocast asks for it, so that they stay so from layer to layer."""
    kind = autocast_device(x.device)
    wanted = torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.bfloat16
    return x.bfloat16() if wanted and x.dtype == torch.float32 else x


def product_dtype(constant: Tensor, x: Tensor) -> torch.dtype:
    """Choose the precision of a graph's `constant` times states: the constant's, unless they are bfloat16."""
    return x.dtype if x.dtype == torch.bfloat16 else constant.dtype


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Multiply in the operands' own precision inside the block, whatever autocast or TF32 setting the caller has."""
    with torch.autocast(autocast_device(device), enabled=False):
        if device.type != "cuda":
            yield
            return
        # PyTorch 2.9 added a second switch, and refuses to read the first once the second is set.
        matmul = torch.backends.cuda.matmul
        name, exact = ("fp32_precision", "ieee") if torch.__version__ >= "2.9" else ("allow_tf32", False)
        before = getattr(matmul, name)
        if name == "fp32_precision":  # writing back an inherited value would cut it off from the global switch
            setattr(matmul, name, "none")
            before = "none" if getattr(matmul, name) == before else before
        setattr(matmul, name, exact)
        try:
            yield
        finally:
            setattr(matmul, name, before)
