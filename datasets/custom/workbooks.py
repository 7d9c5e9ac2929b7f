"""Reading a workbook in a process of its own, whose memory is limited.

A small file can stand for gigabytes, by one far cell or one repeated text. Calamine then aborts the process that runs
it. A new process imports this module, so it imports no PyTorch.
"""

import os
from concurrent.futures import BrokenExecutor
from pathlib import Path

import pandas as pd
import psutil

from zoo.utils.errors import ZooError, needing_extra
from zoo.utils.memory import free_memory, gigabytes
from zoo.utils.pool import Pool

# An ordinary workbook takes about 50 times its size while it is read.
MEMORY_PER_BYTE, LEAST_MEMORY = 300, 500_000_000


def read_sheets(path: Path) -> dict[str, pd.DataFrame]:
    """Return all cells of each sheet, by the sheets' names."""
    with needing_extra("tables", f"Reading {path}"):
        import python_calamine  # noqa: F401
    try:
        allowed = min(free_memory(), max(LEAST_MEMORY, MEMORY_PER_BYTE * path.stat().st_size))
        with Pool([path], retries=False) as pool:
            return next(pool.map(_read_within, [allowed]))
    except (BrokenExecutor, MemoryError):
        raise ZooError(
            f"The cells of {path} take more than the {gigabytes(allowed)} that a file of its size may. Delete any "
            "stray cells far from the table, or save the table as CSV or Parquet."
        ) from None
    except (OSError, ValueError) as error:
        raise ZooError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _read_within(path: Path, allowed: int) -> dict[str, pd.DataFrame]:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # an abort writes its own message
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        hard = process.rlimit(psutil.RLIMIT_AS)[1]
        limit = process.memory_info().vms + allowed
        process.rlimit(psutil.RLIMIT_AS, (limit if hard == psutil.RLIM_INFINITY else min(limit, hard), hard))
    try:
        return pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="calamine")
    except (MemoryError, OSError):
        raise
    except BaseException as error:  # Calamine's errors and Rust's panics cannot be sent to another process
        raise ValueError(str(error)) from None
