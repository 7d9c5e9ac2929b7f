"""The features, the samples and the metrics of pairs, each against a dense formula or a plain loop."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse, stats

from zoo.automl.context.history import Timeline
from zoo.automl.context.snapshot import Snapshot
from zoo.datasets.custom.context import proximity
from zoo.datasets.custom.context.candidates import Candidates, Sampling
from zoo.datasets.custom.context.proximity import path_sums
from zoo.datasets.tasks.kinds import task_class
from zoo.graph.packed import PackedGraphs

SIZE = 30
GRAPH = nx.connected_watts_strogatz_graph(SIZE, 4, 0.4, seed=0)
EDGES = np.array(GRAPH.edges)
GRAPHS = PackedGraphs.single(SIZE, *EDGES.T)
PAIRS = np.argwhere(~np.eye(SIZE, dtype=bool))


@pytest.mark.parametrize("scratch", [10**6, 100])
def test_the_local_features_are_networkxs(scratch, monkeypatch):
    monkeypatch.setattr(proximity, "SCRATCH_ENTRIES", scratch)
    monkeypatch.setattr(proximity, "MOST_GATHERED", scratch)
    pairs = np.random.default_rng(0).permutation(PAIRS)
    found = Snapshot(GRAPHS, np.arange(len(EDGES)), directed=True).pair_features(*pairs.T)
    listed = list(map(tuple, pairs))
    for name, index in ("jaccard", nx.jaccard_coefficient), ("resource-allocation", nx.resource_allocation_index):
        np.testing.assert_allclose(found[name], [score for *_, score in index(GRAPH, listed)], atol=1e-6)
    walk = np.eye(SIZE) - nx.normalized_laplacian_matrix(GRAPH, range(SIZE)).toarray()
    arcs = sparse.csr_array((np.ones(len(EDGES)), tuple(EDGES.T)), shape=(SIZE, SIZE)).toarray()
    dense = {"two-steps": walk @ walk, "three-steps": walk @ walk @ walk}
    dense |= {"out-in": np.log1p(arcs @ arcs), "out-out": np.log1p(arcs @ arcs.T), "in-in": np.log1p(arcs.T @ arcs)}
    for name, matrix in dense.items():
        np.testing.assert_allclose(found[name], matrix[tuple(pairs.T)], atol=1e-6)


def test_with_all_eigenpairs_the_distance_is_the_effective_resistance():
    found = Snapshot(GRAPHS, np.arange(len(EDGES)), directed=False).spectral_features(*PAIRS.T, k=SIZE)
    wanted = nx.resistance_distance(GRAPH)
    np.testing.assert_allclose(1e-5 * np.expm1(found[:, -1]), [wanted[u][v] for u, v in PAIRS], rtol=1e-4)


def test_a_timeline_counts_what_came_strictly_before():
    rng = np.random.default_rng(0)
    keys, times, truth = rng.integers(5, size=80), rng.integers(20, size=80).astype(float), rng.random((80, 1))
    timeline, asked = Timeline(keys, times, truth), rng.integers([7, 22], size=(200, 2))
    labels, activity = timeline.labels(*asked.T, are_in_order=False), timeline.activity(*asked.T)
    for (key, time), of_labels, of_events in zip(asked, labels, activity, strict=True):
        is_earlier = (keys == key) & (times < time)
        wanted = [np.log1p(is_earlier.sum()), truth[is_earlier].mean()] if is_earlier.any() else [0, 0]
        np.testing.assert_allclose(of_labels, wanted, atol=1e-9)
        gap = time - times[is_earlier].max() if is_earlier.any() else 0
        np.testing.assert_allclose([of_events[1], 1e-5 * np.expm1(of_events[3])], [wanted[0], gap], atol=1e-6)


@pytest.mark.parametrize("sides", [np.full(SIZE, -1), np.arange(SIZE) % 2])
def test_each_candidate_is_drawn_as_often_as_its_weight_says(sides):
    candidates, repeats = Candidates(GRAPHS, sides, EDGES, is_ordered=False, sources=1), 3000
    drawn = candidates.draw(np.zeros(repeats, int), Sampling(sure=2, listed=6, far=4), np.random.default_rng(0))
    is_candidate = [node != 0 and node not in GRAPH[0] and sides[node] != 0 for node in range(SIZE)]
    np.testing.assert_allclose(np.bincount(drawn.targets, drawn.stands_for, SIZE) / repeats, is_candidate, atol=0.15)
    everything = candidates.draw(np.zeros(1, int), Sampling(sure=2, listed=6, far=SIZE), np.random.default_rng(0))
    assert (sorted(everything.targets), set(everything.stands_for)) == (np.flatnonzero(is_candidate).tolist(), {1})


def test_the_ranks_are_scipys():
    scores = np.random.default_rng(0).integers(12, size=(50, 32)).astype(float)  # an edge, a random pair, 30 rivals
    labels = np.zeros((50, 32, 3))
    labels[:, 0], labels[:, 2:, 2] = 1, 1
    task = task_class("links").of("edge", 1)
    found = task.scores(task.collect(torch.tensor(scores.reshape(-1, 1)), torch.tensor(labels.reshape(-1, 3))))
    ranks = stats.rankdata(-np.delete(scores, 1, 1), axis=1)[:, 0]
    auc = stats.mannwhitneyu(scores[:, 0], scores[:, 1]).statistic / 50**2
    assert [found[name] for name in ("mrr", "hits@10", "roc-auc")] == pytest.approx(
        [np.mean(1 / ranks), np.mean(ranks <= 10), auc]
    )


def test_the_nearest_candidates_are_found_behind_a_hub():
    """Node 0 reaches 600 others through one hub. Those that share a second neighbour with it come first."""
    edges = np.array([(0, 1), (0, 2), *((1, node) for node in range(3, 603)), *((2, node) for node in range(590, 603))])
    edges = np.vstack([edges, [(node, 603) for node in range(300, 500)]])
    candidates = Candidates(PackedGraphs.single(604, *edges.T), np.full(604, -1), edges, is_ordered=False, sources=1)
    drawn = candidates.draw(np.zeros(1, int), Sampling(sure=14, listed=14, far=0), np.random.default_rng(0))
    assert sorted(drawn.targets) == list(range(590, 604))


@pytest.mark.parametrize("length", [1, 2, 3])
@pytest.mark.parametrize("hubs", [0, 2])
def test_path_sums_are_entries_of_the_dense_product_also_through_hubs(length, hubs):
    rng = np.random.default_rng(0)
    pattern = rng.random((120, 120)) < 0.02
    pattern[:hubs], pattern[:, :hubs] = True, True
    *steps, first, second = (pattern * rng.uniform(0.5, 1, pattern.shape) for _ in range(length + 2))
    sources, targets = rng.integers(120, size=(2, 600))
    targets[:200] = 0
    found = path_sums(
        list(map(sparse.csr_array, steps)), list(map(sparse.csr_array, (first, second))), sources, targets
    )
    expected = [np.linalg.multi_dot([*steps, last.T])[sources, targets] for last in (first, second)]
    np.testing.assert_allclose(found, np.column_stack(expected), rtol=1e-5)
