"""Sampled blocks, parts and layer-wise evaluation against the full forward pass."""

import itertools

import numpy as np
import pytest
import torch

import zoo
from tests.graphs import assert_close, graph_of, path, random_graph, randomise
from zoo.graph.packed import PackedGraphs
from zoo.graph.sampling import metis_parts
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.spectral.per_graph import Placement

SPATIAL = [
    *((name, {}) for name in ["gcn", "gat", "sage", "gatedgcn", "dirgcn", "mlp", "gine", "dir-gnn"]),
    ("gat", {"degree_scaling": True, "skip": True}),
    ("dirgcn", {"dir_norm": "gcn", "dir_join": "mean"}),
    ("gcn", {"direction": "forward", "encoder": False, "head_layers": 0}),
    ("sage", {"pe": "add", "k": 5, "rwse_dim": 2}),
]
SPECTRAL = [
    *((name, {"k": 6}) for name in ["s2gcn", "s2gat", "s2gatedgcn", "s2dirgcn", "s2gine"]),
    ("gcn", {"virtual_node": True}),
    ("s2gcn", {"k": 6, "composition": "additive", "spectral_norm": True, "laplacian": "rw", "pe": "add"}),
    ("s2dirgcn", {"k": 6, "filter": "attention", "spectral_net": "silu_mix", "spectral_after": [2]}),
    ("s2gcn", {"k": 6, "spatial": "none", "spectral_residual": False}),
]


def only_adjacency(graph):
    (adjacency,) = graph.adjacencies.values()
    return adjacency


def setup(name, options, graph=None):
    if graph is None:
        graph = graph_of([*torch.stack(random_graph(60, 90).edges(), 1).tolist(), (3, 3)], 62)
    model = randomise(zoo.create_model(name, 3, 2, hidden=8, layers=2, dropout=0.5, **options).double(), 0.1).eval()
    x = torch.randn(graph.num_nodes(), 3, dtype=torch.float64)
    return (
        model,
        Preprocessed(PackedGraphs.from_dgl(graph), model.requirements(), Placement.of(model)),
        x,
        model(graph, x),
    )


@pytest.mark.parametrize(("name", "options"), SPATIAL, ids=str)
def test_all_neighbours_give_the_full_outputs(name, options):
    model, data, x, full = setup(name, options)
    seeds = np.array([61, 3, 17, 0])
    nodes, blocks = data.sample(seeds, [-1, -1], seed=0)
    assert_close(model(blocks, x[nodes]), full[seeds])


@pytest.mark.parametrize(("name", "options"), SPECTRAL, ids=str)
def test_a_sample_or_part_of_all_nodes_gives_the_full_outputs(name, options):
    model, data, x, full = setup(name, {key: value for key, value in options.items() if key != "laplacian"})
    everything = np.random.default_rng(0).permutation(62)
    nodes, blocks = data.sample(everything, [-1, -1], seed=0)
    assert_close(model(blocks, x[nodes]), full[everything])
    for whole_degrees in (False, True):
        assert_close(model(data.part(np.arange(62), whole_degrees), x), full)


@pytest.mark.parametrize(("name", "options"), [*SPATIAL, *SPECTRAL, ("stable-chebnet", {})], ids=str)
def test_layerwise_evaluation_is_exact(name, options, monkeypatch):
    monkeypatch.setattr("zoo.nn.prepared.chunks.CHUNK_EDGE_VALUES", 160)
    monkeypatch.setattr("zoo.nn.prepared.chunks.CHUNK_NODES", 9)
    model, data, x, full = setup(name, options)
    assert_close(model(ChunkedGraph.of(data, x.device, 8), x), full)


def test_a_block_is_normalised_by_the_whole_graph():
    """Node 0 of the path 0–1–2 has degree 2 and its neighbour 3, with their loops. Inside the block both have 2."""
    _, data, _, _ = setup("gcn", {}, path(3))
    nodes, blocks = data.sample(np.array([0]), [-1], seed=0)
    assert nodes.tolist() == [0, 1]
    assert_close(only_adjacency(blocks.layer(0)).rows.times(torch.eye(2)), [[1 / 2, 6**-0.5]])


@pytest.mark.parametrize("name", ["gcn", "sage", "dirgcn"])
def test_a_sampled_sum_is_unbiased(name):
    _, data, x, _ = setup(name, {}, random_graph(30, 300))

    def gathered(fanout, seed):
        nodes, blocks = data.sample(np.arange(5), [fanout], seed)
        return torch.cat([side.rows.times(x[nodes] + 2) for side in blocks.layer(0).adjacencies.values()])

    assert_close(torch.stack([gathered(3, seed) for seed in range(200)]).mean(0), gathered(-1, 0), 0.05)


def test_each_neighbour_is_drawn_equally_often_and_never_twice():
    _, data, _, _ = setup("sage", {}, graph_of([(leaf, 0) for leaf in range(1, 9)]))
    draws = np.array([data.sample(np.array([0]), [3], seed)[0][1:] for seed in range(400)])
    assert_close(np.bincount(draws.ravel())[1:], np.full(8, 150), 0.25)


def test_a_part_has_unit_eigenvector_columns():
    _, data, _, _ = setup("s2gcn", {"k": 6}, random_graph(60, 90))
    spectrum = data.part(np.arange(0, 60, 3), False, rescale=True).spectrum
    assert_close(spectrum.basis.times(torch.eye(6)).norm(dim=0), np.ones(6))


def test_a_metis_part_keeps_the_whole_graphs_row_sums():
    """Of the path 0–1–2–3 the part has 0, 1 and 2. Node 2 loses a neighbour, and the other stands in for it."""
    _, data, _, _ = setup("gcn", {}, path(4))
    rows = only_adjacency(data.part(np.arange(3), True)).rows.times(torch.eye(3))
    assert_close(rows, [[1 / 2, 6**-0.5, 0], [6**-0.5, 1 / 3, 1 / 3], [0, 1 / 3 + 6**-0.5, 1 / 3]])


def test_metis_cuts_between_communities_and_prints_nothing(capfd):
    cliques = [(10 * c + u, 10 * c + v) for c in range(2) for u in range(10) for v in range(u)]
    parts = metis_parts(PackedGraphs.from_dgl(graph_of([*cliques, (0, 10)])).matrix(), 2)
    assert {tuple(parts[:10]), tuple(parts[10:])} == {(0,) * 10, (1,) * 10}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["gatedgcn", "gine"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "undirected"])
def test_edge_features_follow_their_edges_into_samples_parts_and_chunks(name, direction, monkeypatch):
    monkeypatch.setattr("zoo.nn.prepared.chunks.CHUNK_NODES", 9)
    graph = random_graph(60, 90)
    model = randomise(zoo.create_model(name, 3, 2, edge_dim=2, hidden=8, direction=direction).double(), 0.1).eval()
    x, edges = torch.randn(60, 3).double(), torch.randn(graph.num_edges(), 2).double()
    data, full = (
        Preprocessed(PackedGraphs.from_dgl(graph), model.requirements(), Placement.of(model)),
        model(graph, x, edges),
    )
    assert_close(model(ChunkedGraph.of(data, x.device, 8), x, edges), full)
    nodes, sample = data.sample(seeds := np.array([41, 3, 17]), [-1] * 3, seed=0)
    assert_close(model(sample, x[nodes], edges[sample.edge_ids]), full[seeds])
    part, induced = data.part(np.arange(0, 60, 2), False), graph.subgraph(range(0, 60, 2))
    assert_close(model(part, x[::2], edges[part.edge_ids]), model(induced, x[::2], edges[induced.edata["_ID"]]))


def test_an_edge_of_a_later_layer_is_sampled_in_the_earlier_ones_too():
    model = zoo.create_model("gatedgcn", 3, 2, edge_dim=2)
    data = Preprocessed(PackedGraphs.from_dgl(random_graph(200, 2000)), model.requirements(), Placement.of(model))
    layers = [only_adjacency(block) for block in data.sample(np.arange(4), [2, 3, 4], seed=1)[1].blocks]
    for earlier, later in itertools.pairwise(layers):
        assert torch.equal(earlier.rows.columns[: len(later.targets)], later.rows.columns)
        assert torch.equal(earlier.targets[: len(later.targets)], later.targets)
