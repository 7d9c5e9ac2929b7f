"""Spare the page faults of large tensors. This changes the whole process, so only commands call it."""

import ctypes
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# Larger blocks still go straight back to the system, which keeps large graphs from fragmenting the heap.
LARGEST_KEPT_BLOCK = 32 * 2**20
# Python's default of 700 spends a fifth of PyTorch's import on looking for garbage.
YOUNG_OBJECTS = 100_000


def keep_freed_memory() -> None:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages; PyTorch reads this when it first allocates
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
