import numpy as np
import pytest
from scipy.sparse import csgraph

import zoo
from tests.graphs import adjacency

FEW = {"train_graphs": 8, "val_graphs": 2, "test_graphs": 2}
SMALL = {
    "associative-recall": FEW | {"lengths": [20, 40]},
    "lr-cluster": FEW | {"cluster_nodes": [20, 30]},
    "cluster": FEW,
    "distance-tree": FEW | {"nodes": [20, 40]},
    "distance-dag": FEW | {"nodes": [40, 60]},
    "over-squashing": {"nodes": [4, 8], "test_nodes": [40, 40]},
    "dsbm": {"cluster_nodes": 100},
}


def samples(name, **options):
    data = zoo.load_dataset(name, **SMALL[name] | options)
    return [data.batch([index]) for index in range(len(data))]


@pytest.mark.parametrize("name", SMALL)
def test_the_seed_alone_decides(name, tmp_path, monkeypatch):
    first = zoo.load_dataset(name, **SMALL[name]).digest()
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path))
    assert zoo.load_dataset(name, **SMALL[name]).digest() == first
    assert zoo.load_dataset(name, **SMALL[name], seed=1).digest() != first


def test_recall():
    found = samples("associative-recall", test_lengths=[30_000, 30_000])
    for graph, x, y, _ in found:
        *pairs, marker, query, blank = x.argmax(1).tolist()
        assert (marker, blank, graph.ndata["marked"].nonzero().item()) == (30, 31, len(x) - 1)
        assert {value for key, value in zip(pairs[::2], pairs[1::2], strict=True) if key == query} == {y.item()}
        assert all(np.array_equal(end, np.arange(len(x) - 1) + shift) for shift, end in enumerate(graph.edges()))
    assert len(found[-1].x) == 30_003


def test_recall_with_few_of_its_tokens_keeps_their_meaning():
    found = samples("associative-recall", used_tokens=6)
    keys, values = ({token for _, x, _, _ in found for token in x.argmax(1)[start:-3:2].tolist()} for start in (0, 1))
    everything = samples("associative-recall")
    assert (len(keys), len(values), found[0].x.shape[1]) == (3, 3, 32)
    assert keys < {token for _, x, _, _ in everything for token in x.argmax(1)[:-3:2].tolist()}
    assert {y.item() for _, _, y, _ in found} <= values


@pytest.mark.parametrize("nodes", [100, 101, 111, 150])
def test_regions_of_any_size_stay_within_their_nodes(nodes):
    graphs = zoo.load_dataset("regions", nodes=nodes).graphs
    assert np.max(graphs.edges()) < graphs.num_nodes == nodes


@pytest.mark.parametrize("name", ["lr-cluster", "cluster"])
def test_one_node_reveals_each_cluster(name):
    for graph, x, y, _ in samples(name):
        symbols, matrix = x.argmax(1), adjacency(graph)
        assert sorted(symbols[symbols > 0].tolist()) == [1, 2, 3, 4, 5, 6]
        assert (symbols[symbols > 0] == y[symbols > 0] + 1).all()
        assert np.array_equal(matrix, matrix.T) and matrix.max() == 1 and not matrix.trace()
        assert csgraph.connected_components(matrix)[0] == 1
        assert (y[1:] == y[:-1]).float().mean() < 0.5  # the nodes' order does not give the clusters away


def test_cluster_densities():
    pairs = [
        (adjacency(graph), (y[:, None] == y).numpy(), ~np.eye(len(y), dtype=bool))
        for graph, _, y, _ in samples("cluster")
    ]
    assert np.concatenate([a[same & other] for a, same, other in pairs]).mean() == pytest.approx(0.55, abs=0.02)
    assert np.concatenate([a[~same] for a, same, _ in pairs]).mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("name", ["distance-tree", "distance-dag"])
def test_distances(name):
    for graph, x, y, _ in samples(name):
        matrix = adjacency(graph)
        assert np.array_equal(csgraph.shortest_path(matrix, indices=int(x.argmax())), y[:, 0])
        assert csgraph.connected_components(matrix, connection="strong")[0] == len(x) and not matrix.trace()
        assert (graph.num_edges() == len(x) - 1) == (name == "distance-tree")


def test_over_squashing_puts_the_class_on_the_farthest_node():
    for graph, x, y, _ in samples("over-squashing"):
        distances = csgraph.shortest_path(adjacency(graph), indices=graph.ndata["marked"].nonzero().item())
        far = (x.sum(1) == 1).nonzero().item()
        assert distances[far] == distances.max()
        assert x[far].argmax() == y
    assert [len(part) for part in zoo.load_dataset("over-squashing").splits[0]] == [240, 240, 250]


def test_dsbm_direction_is_the_only_signal():
    data = zoo.load_dataset("dsbm", **SMALL["dsbm"])
    sources, targets = (data.y[end] for end in data.graph.edges())
    assert (sources > targets).sum() / (sources != targets).sum() == pytest.approx(0.05, abs=0.002)
    assert data.graph.num_edges() / (500 * 499 / 2) == pytest.approx(0.1, abs=0.005)
    assert all(sorted(np.concatenate(split)) == list(range(500)) for split in data.splits)
    assert data.y[data.splits[0].train].bincount().tolist() == [10] * 5


def test_a_set_that_cannot_fit_is_refused():
    with pytest.raises(zoo.ZooError, match="GB"):
        zoo.load_dataset("dsbm", cluster_nodes=10**7)


def test_lrim_has_its_formula_and_the_published_oracles_scores():
    data = zoo.load_dataset("lrim", train_graphs=300, val_graphs=1, test_graphs=1)
    spins, labels = (table.reshape(-1, 256).astype(float) for table in (data.node_values, data.labels))
    places = np.stack(np.divmod(np.arange(256), 16), 1)
    offsets = np.abs(places[:, None] - places)
    offsets = np.minimum(offsets, 16 - offsets)
    hops, couplings = offsets.sum(2), (np.linalg.norm(offsets, axis=2) + np.eye(256)) ** -2.6 - np.eye(256)
    np.testing.assert_allclose(labels, -spins * (spins @ couplings), atol=1e-5)
    np.testing.assert_array_equal(data.graphs.take(np.array([7])).matrix().toarray(), hops == 1)
    cut = [np.log10(np.square(spins @ (couplings * (hops > most))).mean()) for most in (1, 2, 4, 8)]
    assert cut == pytest.approx([0.99, 0.57, -0.03, -1.21], abs=0.1)
