"""Splits of a dataset's items into a training, a validation and a test part."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from zoo.utils.cache import hashes_of

TRAIN, VAL, TEST = range(3)


class Split(NamedTuple):
    """Node ids if the dataset is one graph, and else graph ids."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray

    @classmethod
    def consecutive(cls, counts: Sequence[int]) -> Self:
        return cls(*np.split(np.arange(sum(counts)), np.cumsum(counts[:2])))


def parts_of(split: Split, count: int) -> np.ndarray:
    """Invert `split_of`, for `count` items."""
    parts = np.full(count, -1)
    for number, members in enumerate(split):
        parts[members] = number
    return parts


def part_words(parts: np.ndarray) -> np.ndarray:
    """Name each part as a split column does: ``train``, ``val``, ``test``, or nothing."""
    return np.array([*Split._fields, ""], object)[parts]


def split_of(parts: np.ndarray) -> Split:
    """Turn each item's part into the items of each part."""
    return Split(*(np.flatnonzero(parts == part) for part in (TRAIN, VAL, TEST)))


def assign_groups(
    groups: np.ndarray, shares: Sequence[float], seed: int, strata: np.ndarray | None = None
) -> np.ndarray:
    """Give each item a part, with about these `shares` of the items and of each stratum, and no group in two parts.

    Groups go in a seeded order, large ones first, each to the part that lacks most of its share.
    """
    codes, names = pd.factorize(groups)
    sizes = np.bincount(codes)
    wanted = np.asarray(shares) / sum(shares)
    stratum = np.zeros(len(names), np.int64) if strata is None else pd.Series(strata).groupby(codes).min().to_numpy()
    size_if_large = np.where(sizes > wanted.min() * len(codes) / 10, sizes, 0)
    parts = np.empty(len(names), np.int64)
    filled = np.zeros(len(wanted))
    for group in np.lexsort((hashes_of(names, seed), stratum, -size_if_large)):
        fullness = np.where(filled > 0, filled + sizes[group] / 2, 0) / wanted
        parts[group] = (fullness - 1e-9 * wanted).argmin()  # among equals, the largest part
        filled[parts[group]] += sizes[group]
    return parts[codes]


def scaffold_parts(scaffolds: np.ndarray) -> np.ndarray:
    """Split as OGB does. The largest groups go first, and the later among equals, to the first part with room."""
    codes = pd.factorize(scaffolds)[0]
    sizes = np.bincount(codes)
    parts = np.empty(len(sizes), np.int64)
    filled = [0, 0, 0]
    for group in np.argsort(sizes, kind="stable")[::-1]:
        if filled[TRAIN] + sizes[group] <= 0.8 * len(codes):
            parts[group] = TRAIN
        elif filled[TRAIN] + filled[VAL] + sizes[group] <= 0.9 * len(codes):
            parts[group] = VAL
        else:
            parts[group] = TEST
        filled[parts[group]] += sizes[group]
    return parts[codes]
