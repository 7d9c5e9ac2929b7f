"""Index arithmetic for runs of consecutive items."""

import numpy as np


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each run starts, from the runs' lengths."""
    return np.cumsum(counts, dtype=np.int64) - counts


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The concatenation of ``arange(start, start + count)``."""
    return np.repeat(starts - starts_of(counts), counts) + np.arange(counts.sum())
