"""Measuring the free memory, refusing work that cannot fit, and tuning the allocator."""

import ctypes
import os
import platform
from pathlib import Path

import psutil

from zoo.utils.errors import ZooError

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# Larger blocks still go straight back to the system, which keeps large graphs from fragmenting the heap.
LARGEST_KEPT_BLOCK = 32 * 2**20
# Python's default of 700 spends a fifth of PyTorch's import on looking for garbage.
YOUNG_OBJECTS = 100_000


def free_memory() -> int:
    """Count the bytes that this process can still take, under the machine's, its container's and its own limits."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    limits = [path.read_text().strip() for path in CONTAINER_LIMITS if path.exists()]
    room += [int(limit) - used.rss for limit in limits if limit.isdigit()]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        room.append(cap - used.vms)
    return max(min(room), 0)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def require_memory(size: float, work: str, remedy: str, free: int | None = None) -> None:
    if size < 1e8:  # not worth the system calls, which would dominate on small graphs
        return
    free = free_memory() if free is None else free
    if size > free:
        raise ZooError(f"{work} needs about {gigabytes(size)}, and {gigabytes(free)} is free. {remedy}")


def keep_freed_memory() -> None:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages; PyTorch reads this when it first allocates
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
