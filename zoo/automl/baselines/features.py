"""Tables of features for the baselines: fingerprints of molecules, and averages over neighbours."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rdkit import rdBase
from scipy import sparse

from zoo.datasets.dataset import Dataset
from zoo.datasets.molecules import FOLDED, VOCABULARIES, fingerprints
from zoo.graph.matrices import inverse_power, scaled
from zoo.graph.packed import PackedGraphs
from zoo.graph.relations import MOST_ONE_HOT, Incidence, Relations, one_hot, summary
from zoo.graph.spreading import Chain
from zoo.graph.structure import structure_of
from zoo.utils.cache import Arrays, Memo, cached
from zoo.utils.deadline import check_deadline
from zoo.utils.memory import require_memory
from zoo.utils.paths import cache_folder
from zoo.utils.pool import parallel_map

HOPS = 2
LONGEST_PATH, MOST_PATHS = 3, 12
# Beyond the nearest neighbours, the means are of so many columns of a table.
MOST_FAR_COLUMNS = 100


class Fingerprints(NamedTuple):
    morgan: sparse.csr_array
    pairs: sparse.csr_array
    descriptors: np.ndarray

    @classmethod
    def of(cls, smiles: np.ndarray, memo: Memo) -> "Fingerprints":
        def compute() -> Iterator[Arrays]:
            return parallel_map(fingerprints, smiles, len(smiles), "Fingerprints")

        key = "fingerprints", rdBase.rdkitVersion, smiles.tolist()
        return memo.get("fingerprints", key, lambda: cls.unpacked(cached(cache_folder(), "datasets", key, compute)))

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


def feature_table(
    dataset: Dataset, offsets: np.ndarray, directed: bool, edges: bool = True, structure: bool = False
) -> np.ndarray:
    """Make a row for each label: the features minus `offsets`, the degrees, and their means one and two hops away.

    If `directed`, there are means along the edges, against them and both ways. `structure` adds the features of
    `zoo.graph.structure` to the degrees. Without `edges`, a node has its own features alone. A graph has the mean and
    the sum of all these over its nodes, and its marked nodes' own. The edges' summaries count as degrees do.
    """
    graphs, signature = dataset.graphs, dataset.signature
    width = signature.in_dim + sum(size for size in signature.categories if size <= MOST_ONE_HOT) + 2
    require_memory(8 * graphs.num_nodes * width * (1 + 3 * HOPS), "The trees' table of features", "Leave them out.")
    values = dataset.x.numpy() - offsets
    if graphs.types is not None and dataset.is_one_graph:
        return _along_paths(dataset, values, edges)
    table = one_hot(values, signature.categories)
    if edges:
        matrix = graphs.matrix(np.float32)
        own = np.column_stack([table, matrix.sum(axis=1), matrix.sum(axis=0)])
        if structure:
            own = np.hstack([own, structure_of(graphs, cache_folder())])
        if dataset.summaries:
            own = np.hstack([own, _summaries(dataset)])
        table = np.hstack([own, *_neighbours_means(own, matrix, directed)])
    return table if dataset.task.level == "node" else _pooled(table, graphs)


def _summaries(dataset: Dataset) -> np.ndarray:
    relations = Relations(dataset.graphs, directed=dataset.summaries > 1)
    return relations.summaries(dataset.edge_values, dataset.edge_categories)


def _along_paths(dataset: Dataset, values: np.ndarray, edges: bool) -> np.ndarray:
    """Make the table of nodes that have several types. Only the rows of the labelled type are filled.

    Beside its own columns, a row has the `summary` of its neighbours' for each relation, and their means along each
    longer path of the schema.
    """
    relations, size = Relations(dataset.graphs), dataset.graphs.num_nodes
    schema = relations.schema
    labelled = relations.nodes_of(schema.predicted)

    def own_columns(kind: int) -> tuple[np.ndarray, tuple[int, ...]]:
        columns, categories = dataset.columns_of(kind)
        return values[np.ix_(np.arange(size)[relations.nodes_of(kind)], columns)], categories

    groups = [one_hot(*own_columns(schema.predicted)), np.ones((dataset.is_predicted.sum(), 1))]
    if edges:
        positions = np.hstack([structure_of(dataset.graphs, cache_folder()), _summaries(dataset)])
        groups.append(positions[labelled])
        for path in schema.paths(schema.predicted, None, LONGEST_PATH, MOST_PATHS):
            check_deadline()
            chain, (columns, categories) = Chain(list(map(relations.averaging, path))), own_columns(path[-1].end)
            groups.append(chain @ positions[relations.nodes_of(path[-1].end)])
            if len(path) > 1:
                groups.append(chain @ one_hot(columns, categories)[:, :MOST_FAR_COLUMNS].astype(np.float64))
            else:
                links = chain.matrices[0].tocoo()
                groups.append(summary(Incidence(links.col, links.row, links.col), links.shape[0], columns, categories))
    table = np.zeros((size, sum(group.shape[1] for group in groups)), np.float32)
    table[labelled] = np.hstack(groups, dtype=np.float32)
    return table


def conditions_of(dataset: Dataset) -> np.ndarray:
    """Return [molecules, columns]: the one-hot form of the columns that stood beside the SMILES."""
    count = len(VOCABULARIES["categories"])
    return one_hot(dataset.node_values[dataset.graphs.node_starts, count:], dataset.categories[count:])


def _neighbours_means(own: np.ndarray, matrix: sparse.csr_array, directed: bool) -> Iterator[np.ndarray]:
    matrix = matrix.astype(np.float64)  # or the order of a sum could move a node across a threshold
    both_ways = (matrix + matrix.T).tocsr()
    for links in [matrix, matrix.T.tocsr(), both_ways] if directed else [both_ways]:
        averaging = scaled(links, inverse_power(links.sum(axis=1), 1))
        means = own
        for _ in range(HOPS):
            check_deadline()
            means = (averaging @ means).astype(np.float32)
            yield means


def _pooled(table: np.ndarray, graphs: PackedGraphs) -> np.ndarray:
    positions = np.repeat(np.arange(len(graphs)), graphs.sizes), np.arange(len(table))
    masks = [np.ones(len(table), np.float32)]
    if graphs.marked is not None:
        masks.append(graphs.marked.astype(np.float32))
    sums = [sparse.csr_array((mask, positions), (len(graphs), len(table))) @ table for mask in masks]
    return np.hstack([sums[0] / graphs.sizes.clip(1)[:, None], *sums, graphs.sizes[:, None]], dtype=np.float32)
