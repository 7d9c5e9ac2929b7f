"""The graph of the edges that some rows may see."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph

from zoo.datasets.custom.context.dataset import ContextDataset
from zoo.datasets.custom.context.proximity import path_sums
from zoo.graph.matrices import inverse_power, normalised, pattern, scaled, split_loops, with_data
from zoo.graph.packed import PackedGraphs
from zoo.graph.relations import Relations
from zoo.graph.schema import Hop
from zoo.graph.spreading import random_walk
from zoo.graph.structure import structure_of
from zoo.spectral.eigen import whole_count
from zoo.spectral.options import SpectrumOptions
from zoo.spectral.per_graph import Placement
from zoo.spectral.spectrum import DatasetSpectra
from zoo.utils.cache import Memo, digest
from zoo.utils.paths import cache_folder

# The snapshots that are kept have about this many edges together.
KEPT_EDGES, FEWEST_KEPT, MOST_KEPT = 5_000_000, 3, 40
SMALLEST_COMPONENT = 0.2
LEAST_RESISTANCE, LEAST_CHANCE = 1e-5, 1e-4
LONGEST_PATH, MOST_PATHS = 4, 12


def snapshot_of(dataset: ContextDataset, edges: np.ndarray) -> "Snapshot":
    keeps = int(np.clip(KEPT_EDGES // max(1, len(dataset.graphs.sources)), FEWEST_KEPT, MOST_KEPT))
    key = dataset.graphs, digest(edges)
    return dataset.memo.get("views", key, lambda: Snapshot(dataset.graphs, edges, dataset.directed), keeps)


class Snapshot:
    """It has the `nodes` that its edges touch, and last a blank one, which stands for all the others.

    So it does not even tell how many other nodes there are.
    """

    def __init__(self, whole: PackedGraphs, edges: np.ndarray, directed: bool) -> None:
        ends = np.stack([end[edges] for end in whole.edges()])
        self.nodes = np.flatnonzero(np.bincount(ends.ravel(), minlength=whole.num_nodes))
        self.positions = np.full(whole.num_nodes, len(self.nodes))
        """The number that each node of the whole graph has here."""
        self.positions[self.nodes] = np.arange(len(self.nodes))
        if not directed:
            ends, edges = np.hstack([ends, ends[::-1]]), np.tile(edges, 2)
        self.edges, self.directed, self.memo = edges, directed, Memo()
        graphs = PackedGraphs.single(
            len(self.nodes) + 1, self.positions[ends[0]], self.positions[ends[1]], not directed
        )
        types = whole.types and whole.types.take(np.append(self.nodes, 0), edges)  # the blank node's is never read
        self.graphs = replace(graphs, weights=None if whole.weights is None else whole.weights[edges], types=types)

    def rows_of(self, values: np.ndarray) -> np.ndarray:
        """Take its nodes' rows of a table of all nodes. The blank node's is 0."""
        return np.vstack([values[self.nodes], np.zeros((1, values.shape[1]), values.dtype)])

    @cached_property
    def node_features(self) -> np.ndarray:
        """[nodes, 6 or 8]: `zoo.graph.structure`'s, which begin with the degree, and the size of the component."""
        sizes = np.bincount(self._components)[self._components]
        counts = [sizes, self._arcs.sum(axis=0), self._arcs.sum(axis=1)] if self.directed else [sizes]
        return np.column_stack([structure_of(self.graphs, cache_folder()), *np.log1p(counts)]).astype(np.float32)

    def pair_features(self, sources: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        """Describe how near some pairs of its nodes are, by the short paths between them."""
        links, degrees, walk = self._links, self._degrees, self._normalised
        by_middle = with_data(links, inverse_power(degrees, 1)[links.indices])
        common, allocation = path_sums([links], [links, by_middle], sources, targets).T
        products = degrees[sources].astype(np.float64) * degrees[targets]
        features = {
            "common-neighbors": np.log1p(common),
            "jaccard": common / (degrees[sources] + degrees[targets] - common).clip(1),
            "resource-allocation": allocation,
            "two-steps": allocation / np.sqrt(products.clip(1)),
            "three-steps": path_sums([walk, walk], [walk], sources, targets)[:, 0],
            "degrees": np.log1p(products),
            "connected": (self._components[sources] == self._components[targets]) & (sources < len(self.nodes)),
        }
        if self.directed:
            ways = {"out": self._arcs.T.tocsr(), "in": self._arcs}
            for first, step in ways.items():
                for second, last in ways.items():
                    features[f"{first}-{second}"] = np.log1p(path_sums([step], [last], sources, targets)[:, 0])
        if self.graphs.types is not None:
            features["relations"] = self._along_relations(sources, targets)
        return features

    def _along_relations(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return [pairs, paths]: the chance that a walk along each short path of the schema joins a pair."""
        relations, size = Relations(self.graphs), self.graphs.num_nodes
        schema = relations.schema
        predicted = schema.relations[schema.predicted]

        def averaging(step: Hop) -> sparse.csr_array:
            matrix = relations.matrix(relations.of_steps([step])).astype(np.float32)
            return scaled(matrix, inverse_power(matrix.sum(axis=1), 1))

        matrices = self.memo.get("steps", None, lambda: {step: averaging(step) for step in schema.steps})
        paths = schema.paths(predicted.source, predicted.target, LONGEST_PATH, MOST_PATHS)
        staying = sparse.eye_array(size, dtype=np.float32, format="csr")
        chances = [
            path_sums([matrices[step] for step in first] or [staying], [matrices[last].T.tocsr()], sources, targets)
            for *first, last in paths
        ]
        return np.log1p(np.hstack(chances) / LEAST_CHANCE)

    def spectral_features(self, sources: np.ndarray, targets: np.ndarray, k: int) -> np.ndarray:
        """Return [pairs, 6], from the first k / 16, k / 4 and k eigenpairs of the normalised Laplacian.

        With yᵤ for row u of D^(−1/2) V, each gives the cosine of the two rows, and the logarithm of the effective
        resistance as far as it goes, Σᵢ (yᵤᵢ − yᵥᵢ)² / λᵢ. All are 0 for a pair that no large component holds.
        """
        coordinates, weights, norms = self.memo.get("spectrum", k, lambda: self._spectrum(k))
        dots = (coordinates[sources] * coordinates[targets]) @ weights
        left, right = norms[sources], norms[targets]
        cosines = dots[:, :3] / np.sqrt(left[:, :3] * right[:, :3]).clip(1e-30)
        resistances = np.log1p((left[:, 3:] + right[:, 3:] - 2 * dots[:, 3:]).clip(0) / LEAST_RESISTANCE)
        is_held = (self._components[sources] == self._components[targets]) & (left[:, 2] > 0)
        return np.where(is_held[:, None], np.hstack([cosines, resistances]), 0)

    def spectral_embedding(self, k: int) -> np.ndarray:
        """Return [nodes, up to k]: the rows of the first eigenvectors, each scaled to length 1."""
        coordinates = self.memo.get("spectrum", k, lambda: self._spectrum(k))[0]
        return (coordinates / np.linalg.norm(coordinates, axis=1, keepdims=True).clip(1e-30)).astype(np.float32)

    def _spectrum(self, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows y, the weights that sum over the eigenpairs of each feature, and those sums of y²."""
        values, vectors = np.zeros(0), np.zeros((self.graphs.num_nodes, 0))
        if len(self.edges):
            options = SpectrumOptions(k=k, smallest_component=SMALLEST_COMPONENT)
            placement = Placement(torch.device("cpu"), cache=cache_folder())
            values, vectors = DatasetSpectra(self.graphs, options, placement).of_only_graph()
        values, vectors = values[values > 0].astype(np.float64), vectors[:, values > 0].astype(np.float64)
        masks = np.arange(len(values))[:, None] < [whole_count(values, max(1, k // share)) for share in (16, 4, 1)]
        weights = np.hstack([masks, masks / values[:, None]])
        coordinates = vectors * inverse_power(self._degrees)[:, None]
        return coordinates, weights, np.square(coordinates) @ weights

    @cached_property
    def _arcs(self) -> sparse.csr_array:
        """Row v has a 1 for each node that points to v."""
        return pattern(split_loops(self.graphs.matrix(np.float32))[0])

    @cached_property
    def _links(self) -> sparse.csr_array:
        return pattern((self._arcs + self._arcs.T).tocsr()) if self.directed else self._arcs

    @cached_property
    def _degrees(self) -> np.ndarray:
        return self._links.sum(axis=1)

    @cached_property
    def _normalised(self) -> sparse.csr_array:
        return normalised(self._links)

    @cached_property
    def walk(self) -> sparse.csr_array:
        return random_walk(self._links)

    @cached_property
    def _components(self) -> np.ndarray:
        return csgraph.connected_components(self._links, directed=False)[1]
