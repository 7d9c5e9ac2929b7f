"""A user's split: from a column, or seeded and stratified. Parts are numbered 0, 1, 2, and −1 is none."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from zoo.core.errors import ZooError
from zoo.datasets.dataset import Split
from zoo.datasets.grouping import dealt, hashes_of, scaffold_parts
from zoo.datasets.options import OwnOptions
from zoo.storage.cells import GAPS
from zoo.storage.tables import Table

WORDS = (("train", "training"), ("val", "valid", "validation", "dev"), ("test", "testing"))
BOUNDS = (0.6, 0.8)
SHARES = (0.6, 0.2, 0.2)


def parts_in_column(table: Table, column: str) -> np.ndarray:
    numbers = dict.fromkeys(GAPS, -1) | {word: part for part, words in enumerate(WORDS) for word in words}
    parts = np.array([numbers.get(cell.lower(), -2) for cell in table.text(column)])
    table.require(parts >= -1, column, "is not train, val, test or empty")
    return parts


def seeded_parts(keys: Sequence[str] | np.ndarray, strata: np.ndarray, seed: int) -> np.ndarray:
    """Each stratum in the order of its keys' hashes, which no row order and no library's version changes.

    Equal keys share a part. The stratum −1 gets none.
    """
    hashes = pd.Series(hashes_of(keys, seed))
    groups = hashes.groupby(strata)
    places = (groups.rank(method="first") - 0.5) / groups.transform("size")
    shared = places.where(strata >= 0).groupby(hashes).transform("min")
    return np.where(strata >= 0, np.searchsorted(BOUNDS, shared), -1)


def strata_of(labels: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    return labels if labels.ndim == 1 and len(labels) == len(labelled) else labelled.astype(np.int64) - 1


def split_of(parts: np.ndarray) -> Split:
    return Split(*(np.flatnonzero(parts == part) for part in range(len(WORDS))))


def grouped_parts(groups: np.ndarray, strata: np.ndarray, shares: Sequence[float], seed: int) -> np.ndarray:
    """Parts that keep each group whole. The stratum −1 gets none."""
    parts, labelled = np.full(len(groups), -1), strata >= 0
    if (count := len(set(groups[labelled]))) < len(shares):
        raise ZooError(f"{len(shares)} parts need as many groups of labelled rows, and there are {count}.")
    parts[labelled] = dealt(groups[labelled], shares, seed, strata[labelled])
    return parts


def rotated(folds: np.ndarray) -> tuple[Split, ...]:
    """Split i tests on fold i and validates on the next."""
    count = folds.max() + 1
    offsets = ((folds - number) % count for number in range(count))
    return tuple(split_of(np.where(folds < 0, -1, 2 - np.minimum(offset, 2))) for offset in offsets)


def new_splits(
    keys: np.ndarray, strata: np.ndarray, groups: np.ndarray | None, options: OwnOptions
) -> tuple[Split, ...]:
    """Of data that brings none. `groups` are the scaffolds, or a column's values."""
    if options.folds:
        return rotated(grouped_parts(keys if groups is None else groups, strata, [1] * options.folds, options.seed))
    if groups is None:
        return (split_of(seeded_parts(keys, strata, options.seed)),)
    if options.split_by == "scaffold":
        return (split_of(np.where(strata >= 0, scaffold_parts(groups), -1)),)
    return (split_of(grouped_parts(groups, strata, SHARES, options.seed)),)


def parts_of(split: Split, count: int) -> np.ndarray:
    parts = np.full(count, -1)
    for number, members in enumerate(split):
        parts[members] = number
    return parts
