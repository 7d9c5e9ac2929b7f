"""Choosing the device, and what to say when it is full."""

import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from zoo.utils.errors import ZooError
from zoo.utils.memory import free_memory

# Only CUDA's caching allocator has an error of its own. The CPU's, the driver and its libraries raise a RuntimeError.
OUT_OF_MEMORY = re.compile(r"can't allocate memory|out of memory|_STATUS_ALLOC_FAILED")


def make_current(device: torch.device) -> None:
    """Let all that names no GPU, such as a loader's thread that pins memory, use this one."""
    if device.type == "cuda":
        torch.cuda.set_device(device)


def choose_device(name: str) -> torch.device:
    """`name` is auto, cpu, cuda or cuda:N. Under torchrun, each process of a machine takes its own GPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ZooError(f"Unknown device '{name}'. Choose auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise ZooError(
            f"There is no GPU cuda:{index}: PyTorch {torch.__version__} sees {torch.cuda.device_count()}. "
            "Use --device cpu, or run `zoo doctor`."
        )
    return torch.device("cuda", index)


@functools.cache
def has_bfloat16(device: torch.device) -> bool:
    """Tell whether a device multiplies in bfloat16 natively. An emulation is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def free_on(device: torch.device) -> int:
    """Count the bytes that this process can still use there. Those that PyTorch has only cached are among them."""
    if device.type != "cuda":
        return free_memory()
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or OUT_OF_MEMORY.search(str(error)):
            raise ZooError(f"Out of memory. {advice}") from error
        raise


def dgl_reaches(device: torch.device) -> bool:
    import dgl

    try:
        dgl.graph(([0], [0])).to(device)
    except dgl.DGLError:
        return False
    return True


def usable_device(chosen: torch.device, needs_dgl: bool) -> torch.device:
    """Keep a network on the CPU if it computes with DGL's kernels, and the installed DGL has none for a GPU."""
    if needs_dgl and chosen.type == "cuda" and not dgl_reaches(chosen):
        return torch.device("cpu")
    return chosen
