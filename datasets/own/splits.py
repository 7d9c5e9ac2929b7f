"""A user's split: from a column, or seeded and stratified. Parts are numbered 0, 1, 2, and −1 is none."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xxhash

from zoo.datasets.dataset import Split
from zoo.storage.cells import GAPS
from zoo.storage.tables import Table

WORDS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
BOUNDS = (0.6, 0.8)


def parts_in_column(table: Table, column: str) -> np.ndarray:
    numbers = dict.fromkeys(GAPS, -1) | {word: part for part, words in enumerate(WORDS) for word in words}
    parts = np.array([numbers.get(cell.lower(), -2) for cell in table.text(column)])
    table.require(parts >= -1, column, "is not train, val, test or empty")
    return parts


def seeded_parts(keys: Sequence[str] | np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Each stratum in the order of its keys' hashes, which no row order and no library's version changes.

    Equal keys share a part. The stratum −1 gets none.
    """
    hashes = pd.Series([xxhash.xxh3_64_intdigest(f"{seed}:{key}".encode()) for key in keys], dtype=np.uint64)
    groups = hashes.groupby(strata)
    places = (groups.rank(method="first") - 0.5) / groups.transform("size")
    shared = places.where(strata >= 0).groupby(hashes).transform("min")
    return np.where(strata >= 0, np.searchsorted(BOUNDS, shared), -1)


def strata_of(labels: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    return labels if labels.ndim == 1 and len(labels) == len(labelled) else labelled.astype(np.int64) - 1


def split_of(parts: np.ndarray) -> Split:
    return Split(*(np.flatnonzero(parts == part) for part in range(len(WORDS))))
