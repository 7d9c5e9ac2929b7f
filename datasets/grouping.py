"""Splits that keep groups whole: OGB's scaffold split, and folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xxhash

from zoo.storage.cache import cached
from zoo.storage.folders import cache_folder
from zoo.system.parallel import parallel_map


def hashes_of(keys: Sequence[str] | np.ndarray, seed: int) -> np.ndarray:
    """An order of the keys that no order of the rows and no library's version changes."""
    return np.array([xxhash.xxh3_64_intdigest(f"{seed}:{key}".encode()) for key in keys], np.uint64)


def _scaffold_key(smiles: str) -> dict[str, np.ndarray]:
    from zoo.datasets.molecules import scaffold_of

    return {"scaffold": hashes_of([scaffold_of(smiles)], 0)}


def scaffolds(smiles: np.ndarray) -> np.ndarray:
    """A number for each molecule, which is equal where the Murcko scaffolds are."""
    key = "scaffolds", smiles.tolist()
    found = cached(
        cache_folder(), "datasets", key, lambda: parallel_map(_scaffold_key, smiles, len(smiles), "Scaffolds")
    )
    return found["scaffold"]


def scaffold_parts(groups: np.ndarray) -> np.ndarray:
    """OGB's rule. The largest groups go first, and the later among equals; each joins the first part with room."""
    codes, total = pd.factorize(groups)[0], len(groups)
    sizes = np.bincount(codes)
    parts, filled = np.empty(len(sizes), np.int64), [0, 0, 0]
    for group in np.argsort(sizes, kind="stable")[::-1]:
        grown = filled[0] + sizes[group]
        parts[group] = 0 if grown <= 0.8 * total else 1 if grown + filled[1] <= 0.9 * total else 2
        filled[parts[group]] += sizes[group]
    return parts[codes]


def dealt(groups: np.ndarray, shares: Sequence[float], seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """A part for each item, with about these `shares` of the items, and of each stratum, and no group in two parts.

    Groups go in a seeded order, large ones first, each to the part that lacks most of its share.
    """
    codes, names = pd.factorize(groups)
    sizes, wanted = np.bincount(codes), np.asarray(shares) / sum(shares)
    stratum = np.zeros(len(names), np.int64) if strata is None else pd.Series(strata).groupby(codes).min().to_numpy()
    is_large = sizes * (sizes > wanted.min() * len(codes) / 10)
    parts, filled = np.empty(len(names), np.int64), np.zeros(len(wanted))
    for group in np.lexsort((hashes_of(names, seed), stratum, -is_large)):
        parts[group] = ((filled + sizes[group] / 2 * (filled > 0)) / wanted - 1e-9 * wanted).argmin()
        filled[parts[group]] += sizes[group]
    return parts[codes]
