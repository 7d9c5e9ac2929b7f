"""Structural features and spread labels, against NetworkX and dense formulas."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from zoo.graph import structure
from zoo.graph.spreading import random_walk, spread_labels, spread_width


@pytest.mark.parametrize("seed", range(3))
def test_structural_features_are_those_of_networkx(seed, monkeypatch):
    monkeypatch.setattr(structure, "CHUNK_EDGES", 20)
    graph = nx.powerlaw_cluster_graph(60, 3, 0.5, seed)
    upper = sparse.triu(nx.to_scipy_sparse_array(graph, dtype=float))
    found = structure.structural_features((2.5 * upper + sparse.eye_array(60)).tocsr())
    degrees = np.log1p([degree for _, degree in graph.degree])
    wanted = [
        degrees,
        np.log(60 * np.array(list(nx.pagerank(graph, tol=1e-12, max_iter=1000).values()))),
        list(nx.clustering(graph).values()),
        np.log1p(list(nx.triangles(graph).values())),
        [degrees[list(graph[node])].mean() for node in graph],
    ]
    np.testing.assert_allclose(found, np.column_stack(wanted), atol=1e-4)


def test_a_component_has_the_same_features_beside_any_other():
    one, other = (nx.to_scipy_sparse_array(nx.gnm_random_graph(size, 40, 0), dtype=float) for size in (20, 60))
    together = structure.structural_features(sparse.block_diag([one, other], "csr"))
    np.testing.assert_allclose(together[:20], structure.structural_features(one))
    assert np.isfinite(together).all()  # the other has isolated nodes


@pytest.mark.parametrize("are_classes", [True, False])
def test_spread_labels_are_their_formula(are_classes):
    rng = np.random.default_rng(0)
    matrix = rng.random((30, 30)) * (rng.random((30, 30)) < 0.2)
    truth = np.eye(3)[rng.integers(3, size=30)] if are_classes else rng.normal(size=(30, 3))
    truth[np.broadcast_to(rng.random((30, 1 if are_classes else 3)) < 0.3, truth.shape)] = np.nan
    links = (matrix + matrix.T) * (1 - np.eye(30))
    walk = links / links.sum(1, keepdims=True)
    far = np.average([np.linalg.matrix_power(walk, hop) for hop in range(1, 7)], 0, 0.85 ** np.arange(1, 7))
    known = ~np.isnan(truth[:, :1] if are_classes else truth)
    wanted = []
    for power in walk, walk @ walk, far:
        weights = power @ known
        wanted += [power @ np.nan_to_num(truth) / weights, weights / (weights + known.mean(0))]
    found = spread_labels(random_walk(sparse.csr_array(matrix)), truth, are_classes, 6)
    assert found.shape[1] == spread_width(3, are_classes)
    np.testing.assert_allclose(found, np.hstack(wanted), atol=1e-5)
