"""The Murcko scaffolds of many molecules. Worker processes run this, so it does not import PyTorch."""

import numpy as np
from rdkit import rdBase

from zoo.datasets.molecules import scaffold_of, series_of
from zoo.utils.cache import Arrays, cached, hashes_of
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map


def _scaffold_key(smiles: str) -> Arrays:
    return {"scaffold": hashes_of([scaffold_of(smiles)])}


def _series_key(smiles: str) -> Arrays:
    return {"series": hashes_of([series_of(smiles)])}


def series(smiles: np.ndarray) -> np.ndarray:
    """Return a number for each of a user's molecules, which is equal where `series_of` is."""
    key = "series", rdBase.rdkitVersion, smiles.tolist()
    found = cached(cache_folder(), "datasets", key, lambda: parallel_map(_series_key, smiles, len(smiles), "Scaffolds"))
    return np.array(found["series"])


def scaffolds(smiles: np.ndarray) -> np.ndarray:
    """Return a number for each molecule, which is equal where the scaffolds are."""
    key = "scaffolds", smiles.tolist()
    found = cached(
        cache_folder(), "datasets", key, lambda: parallel_map(_scaffold_key, smiles, len(smiles), "Scaffolds")
    )
    return found["scaffold"]
