"""Time and peak memory. Each side of a comparison lives in a process of its own, so neither pays for the other."""

import ctypes
import gc
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

from zoo.graph.kernels.dense import linear
from zoo.utils.devices import choose_device
from zoo.utils.memory import keep_freed_memory


class Work(NamedTuple):
    run: Callable[[], Any]
    outputs: Any
    """What the two sides must agree on, before any training."""
    epochs: int = 1
    """Epochs in one run, where one alone would be too short to time."""


def timed(run, device):
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    started = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - started


def reset_peak(device):
    """Returns the bytes in use. On the host this needs Linux."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        return torch.cuda.memory_allocated(device)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return psutil.Process().memory_info().rss


def peak(device):
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def product_rate(device):
    """FLOP/s of a large single-precision matrix product."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device)
    return 2 * size**3 / min(timed(lambda: linear(matrix, matrix), device) for _ in range(8))


def serve(pipe, build, device_name, precision):
    """Builds one side's work, and answers "time", "peak" and "flops" until the pipe closes."""
    warnings.simplefilter("ignore")
    keep_freed_memory()  # as the zoo command does, and here for both sides
    device = choose_device(device_name)
    work = build(device, precision)
    pipe.send(torch.as_tensor(work.outputs).detach().cpu().numpy())
    while request := pipe.recv():
        if request == "time":
            pipe.send(timed(work.run, device) / work.epochs)
        elif request == "peak":
            resting = reset_peak(device)
            work.run()
            pipe.send(peak(device) - resting)
        else:
            with FlopCounterMode(display=False) as counter:
                work.run()
            pipe.send(counter.get_total_flops() / work.epochs)
