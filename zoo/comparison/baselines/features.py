"""Tables of features for the baselines: fingerprints of molecules, and averages over neighbours."""

from typing import NamedTuple

import numpy as np
from rdkit import rdBase
from scipy import sparse

from zoo.datasets.dataset import Dataset
from zoo.datasets.fingerprints import FOLDED, fingerprints
from zoo.graph.matrices import inverse_power, scaled
from zoo.storage.cache import Arrays, cached
from zoo.storage.folders import cache_folder
from zoo.system.memory import require_memory
from zoo.system.parallel import parallel_map

HOPS = 2
# A column with more categories stays one column of codes.
MOST_ONE_HOT = 128


class Fingerprints(NamedTuple):
    morgan: sparse.csr_array
    pairs: sparse.csr_array
    descriptors: np.ndarray

    @classmethod
    def of(cls, smiles: np.ndarray) -> "Fingerprints":
        key, count = ("fingerprints", rdBase.rdkitVersion, smiles.tolist()), len(smiles)
        return cls.unpacked(
            cached(cache_folder(), "datasets", key, lambda: parallel_map(fingerprints, smiles, count, "Fingerprints"))
        )

    @classmethod
    def unpacked(cls, arrays: Arrays) -> "Fingerprints":
        def matrix(name: str) -> sparse.csr_array:
            starts = np.concatenate([[0], np.cumsum(arrays[f"{name}_sizes"])]).astype(np.int32)
            parts = np.array(arrays[f"{name}_counts"], np.int32), np.array(arrays[f"{name}_keys"], np.int32), starts
            found = sparse.csr_array(parts, shape=(len(starts) - 1, FOLDED))
            found.check_format()
            return found

        return cls(matrix("morgan"), matrix("pairs"), np.array(arrays["descriptors"]))

    def packed(self) -> dict[str, np.ndarray]:
        arrays = {"descriptors": self.descriptors}
        for name, matrix in ("morgan", self.morgan), ("pairs", self.pairs):
            arrays |= {
                f"{name}_keys": matrix.indices.astype(np.int16),
                f"{name}_counts": matrix.data,
                f"{name}_sizes": np.diff(matrix.indptr),
            }
        return arrays

    def take(self, rows: np.ndarray) -> "Fingerprints":
        return Fingerprints(*(table[rows] for table in self))


def _columns(values: np.ndarray, categories: tuple[int, ...]) -> np.ndarray:
    """With one-hot columns for the categories."""
    codes = [
        values[:, [place]] == np.arange(size) if size <= MOST_ONE_HOT else values[:, [place]]
        for place, size in enumerate(categories)
    ]
    return np.hstack([*codes, values[:, len(categories) :]], dtype=np.float32)


def structure_features(dataset: Dataset, offsets: np.ndarray, directed: bool) -> np.ndarray:
    """A row per label: the features less `offsets`, the degrees, and their means one and two hops away.

    If `directed`, there are means along the edges, against them and both ways. A graph has the mean and the sum of
    these over its nodes, and its marked nodes' own.
    """
    graphs, signature = dataset.graphs, dataset.signature
    width = signature.in_dim + sum(size for size in signature.categories if size <= MOST_ONE_HOT) + 2
    require_memory(8 * graphs.num_nodes * width * (1 + 3 * HOPS), "The trees' table of features", "Leave them out.")
    matrix = graphs.matrix(np.float32)
    own = _columns(dataset.x.numpy() - offsets, signature.categories)
    parts = [np.column_stack([own, matrix.sum(axis=1), matrix.sum(axis=0)])]
    for links in [matrix, matrix.T.tocsr(), (matrix + matrix.T).tocsr()] if directed else [(matrix + matrix.T).tocsr()]:
        averaging, values = scaled(links, inverse_power(links.sum(axis=1), 1)), parts[0]
        parts += [values := (averaging @ values).astype(np.float32) for _ in range(HOPS)]
    table = np.hstack(parts)
    if dataset.task.level == "node":
        return table
    owners = np.repeat(np.arange(len(graphs)), graphs.sizes)
    masks = [np.ones(len(table), np.float32), *([] if graphs.marked is None else [graphs.marked.astype(np.float32)])]
    sums = [
        sparse.csr_array((mask, (owners, np.arange(len(table)))), (len(graphs), len(table))) @ table for mask in masks
    ]
    return np.hstack([sums[0] / graphs.sizes.clip(1)[:, None], *sums, graphs.sizes[:, None]], dtype=np.float32)
