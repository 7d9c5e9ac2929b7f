"""The random graphs of the generated tasks. Worker processes run these, so they do not import PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, spatial
from scipy.sparse import csgraph

from zoo.datasets.options import DSBMOptions
from zoo.datasets.pieces import Piece, distinct_edges, piece
from zoo.utils.errors import ZooError

Generator = np.random.Generator
Range = tuple[int, int]

CLUSTERS = 6
SQUASHING_CLASSES = 5
LARGEST_CLIQUE = 15
MOST_ATTEMPTS = 10_000


def generate(job: tuple[Callable[..., Piece], tuple[int, ...], tuple[Any, ...]]) -> Piece:
    """Generate graphs, each from its own seed, so that a larger set starts with the graphs of a smaller one."""
    function, seed, arguments = job
    return function(np.random.default_rng(seed), *arguments)


def _draw(rng: Generator, bounds: Range, count: int | None = None) -> Any:
    return rng.integers(*bounds, size=count, endpoint=True)


def _revealing_one_per_class(rng: Generator, labels: np.ndarray, edges: tuple[np.ndarray, np.ndarray]) -> Piece:
    symbols = np.zeros(len(labels), np.uint8)
    for label in range(CLUSTERS):
        symbols[rng.choice(np.flatnonzero(labels == label))] = label + 1
    return piece(len(labels), *edges, node_values=symbols, labels=labels.astype(np.int8))


def lr_cluster(rng: Generator, cluster_nodes: Range) -> Piece:
    """Draw points around six centres, and link each to its 1 to 9 nearest. The label is the nearest centre."""
    for _ in range(MOST_ATTEMPTS):
        centres = rng.uniform(-10, 10, (CLUSTERS, 2))
        points = rng.permutation(np.repeat(centres, _draw(rng, cluster_nodes, CLUSTERS), axis=0))
        points += rng.normal(0, 2, points.shape)
        size = len(points)
        labels = spatial.distance.cdist(points, centres).argmin(axis=1)
        nearest = spatial.KDTree(points).query(points, 10)[1][:, 1:]
        sources, ranks = np.nonzero(np.arange(9) < _draw(rng, (1, 9), size)[:, None])
        targets = nearest[sources, ranks]
        links = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))
        if len(np.unique(labels)) == CLUSTERS and csgraph.connected_components(links, directed=False)[0] == 1:
            return _revealing_one_per_class(rng, labels, distinct_edges(sources, targets, size, both_ways=True))
    raise ZooError(f"No connected graph came of {MOST_ATTEMPTS:,} draws. Lower data.cluster_nodes.")


def cluster(rng: Generator, cluster_nodes: Range) -> Piece:
    labels = rng.permutation(np.repeat(np.arange(CLUSTERS), _draw(rng, cluster_nodes, CLUSTERS)))
    linked = np.triu(rng.random((len(labels), len(labels))) < np.where(labels[:, None] == labels, 0.55, 0.25), 1)
    targets, sources = np.nonzero(linked | linked.T)
    return _revealing_one_per_class(rng, labels, (sources, targets))


def recall(rng: Generator, vocabulary: int, lengths: Range, used_tokens: int | None = None) -> Piece:
    """Key-value pairs, the query marker, a key, and a blank for its value. The edges, a path, are not stored."""
    half, used = vocabulary // 2, (used_tokens or vocabulary) // 2
    value_of = rng.integers(used, size=used)
    keys = rng.integers(used, size=_draw(rng, lengths) // 2)
    query = rng.choice(np.unique(keys))
    pairs = np.column_stack([half + keys, value_of[keys]]).ravel()
    tokens = np.concatenate([pairs, [vocabulary, half + query, vocabulary + 1]]).astype(np.uint8)
    last = np.arange(len(tokens)) == len(tokens) - 1
    return {"sizes": np.array([len(tokens)]), "node_values": tokens, "marked": last, "labels": value_of[[query]]}


def _random_tree(rng: Generator, size: int) -> np.ndarray:
    """Draw a uniform labelled tree from a Prüfer sequence. Return the parents of all nodes but the last, its root."""
    code = [*rng.integers(size, size=size - 2).tolist(), size - 1]
    children = np.bincount(code, minlength=size).tolist()
    parents, leaf = np.empty(size - 1, np.int64), children.index(0)
    scanned = leaf
    for parent in code[:-1]:
        parents[leaf] = parent
        children[parent] -= 1
        if children[parent] == 0 and parent < scanned:
            leaf = parent
        else:
            leaf = scanned = children.index(0, scanned + 1)
    parents[leaf] = size - 1
    return parents


def distance(rng: Generator, nodes: Range, shortcuts: bool) -> Piece:
    """Draw a tree directed away from its source, or with `shortcuts` a DAG. The target is each node's distance."""
    size = int(_draw(rng, nodes))
    root, sources, targets = size - 1, _random_tree(rng, size), np.arange(size - 1)

    def distances() -> np.ndarray:
        matrix = sparse.csr_matrix((np.ones(len(sources)), (sources, targets)), shape=(size, size))
        return csgraph.dijkstra(matrix, indices=root, unweighted=True)

    if shortcuts:
        by_depth = np.argsort(distances(), kind="stable")  # a fixed order among equally deep nodes rules out cycles
        positions = np.sort(rng.integers(size, size=(size // 10, 2)), axis=1)
        shallow, deep = by_depth[positions[positions[:, 0] < positions[:, 1]]].T
        sources, targets = np.concatenate([sources, shallow]), np.concatenate([targets, deep])
    new_id = rng.permutation(size)
    old_id = np.argsort(new_id)[:, None]
    edges = distinct_edges(new_id[sources], new_id[targets], size, both_ways=False)
    return piece(
        size, *edges, node_values=(old_id == root).astype(np.float32), labels=distances()[old_id].astype(np.float32)
    )


def over_squashing(rng: Generator, size: int, ring: bool, label: int) -> Piece:
    """Make a ring, or a clique with a tail. The marked node must tell the class of the farthest one."""
    if ring:
        far, sources, targets = size // 2, np.arange(size), (np.arange(size) + 1) % size
    else:
        clique = min(size // 2, LARGEST_CLIQUE)
        tail = np.arange(clique - 1, size - 1)
        far, (sources, targets) = size - 1, np.hstack([np.triu_indices(clique, 1), [tail, tail + 1]])
    features = np.ones((size, SQUASHING_CLASSES), np.float32)
    features[0], features[far] = 0, np.arange(SQUASHING_CLASSES) == label
    new_id = rng.permutation(size)
    old_id = np.argsort(new_id)
    edges = distinct_edges(new_id[sources], new_id[targets], size, both_ways=True)
    return piece(size, *edges, node_values=features[old_id], marked=old_id == 0, labels=np.array([label]))


def dsbm_edges(rng: Generator, options: DSBMOptions) -> np.ndarray:
    """[edges, 2]: an undirected block model whose edges each get one direction, in exact shares."""
    size, blocks = options.cluster_nodes, []
    for low in range(options.clusters):
        for high in range(low, options.clusters):
            density, reversed_share = (options.inside, 0.5) if low == high else (options.between, options.backflow)
            cells = rng.choice(size * size, rng.binomial(size * size, density), replace=False)
            pairs = np.column_stack([low * size + cells // size, high * size + cells % size])
            pairs = pairs[pairs[:, 0] < pairs[:, 1]]
            turned = round(reversed_share * len(pairs))
            blocks += [pairs[:turned, ::-1], pairs[turned:]]
    return np.concatenate(blocks)
