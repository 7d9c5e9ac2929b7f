import dgl
import pytest
import torch

import zoo
from tests.graphs import assert_close, path, random_graph, randomise
from zoo.nn.model import fit_scaling


@pytest.mark.parametrize("baseline", ["gcn", "gat", "gatedgcn", "dirgcn"])
def test_a_baseline_is_the_network_without_spectral_layers(baseline):
    spectral, plain = zoo.create_model(f"s2{baseline}", 3, 2, zero_start=True), zoo.create_model(baseline, 3, 2)
    assert not plain.load_state_dict(spectral.state_dict(), strict=False).missing_keys
    graph, x = random_graph(12, 9), torch.randn(12, 3)
    assert_close(spectral(graph, x), plain(graph, x), 1e-6)


def test_the_additive_composition():
    model = randomise(zoo.create_model("s2gcn", 3, 2, hidden=4, layers=1, composition="additive", k=5).double())
    graph, x, block = random_graph(12, 9), torch.randn(12, 3, dtype=torch.float64), model.body.blocks[0]
    spectral = zoo.nn.SpectralLayer(4, residual=False, k=5).double()
    spectral.core.load_state_dict(block.spectral.state_dict())
    states = model.encoder.features(x)
    local_and_residual = block.spatial(model.prepare(graph), states)[0]
    assert_close(model(graph, x), model.head.layers((spectral(graph, states) + local_and_residual) / 3**0.5))


def test_gatedgcn_reads_each_edges_own_features():
    model = zoo.create_model("s2gatedgcn", 3, 2, edge_dim=2, hidden=8, direction="forward").double().eval()
    graph, x = random_graph(12, 20), torch.randn(12, 3, dtype=torch.float64)
    edges, order = torch.randn(graph.num_edges(), 2, dtype=torch.float64), torch.randperm(graph.num_edges())
    shuffled = dgl.graph(tuple(end[order] for end in graph.edges()))
    assert_close(model(shuffled, x, edges[order]), model(graph, x, edges))
    assert (model(shuffled, x, edges) - model(graph, x, edges)).abs().max() > 1e-4
    with pytest.raises(zoo.ZooError, match="edge features"):
        model(graph, x)


def test_the_marked_node_is_read_out():
    batch, x = dgl.batch([path(3), path(2)]), torch.randn(5, 3)
    batch.ndata["marked"] = torch.tensor([0, 1, 0, 0, 1])
    pooled, by_node = zoo.create_model("gcn", 3, 2, "graph", marked=True), zoo.create_model("gcn", 3, 2)
    by_node.load_state_dict(pooled.state_dict())
    assert_close(pooled(batch, x), by_node(batch, x)[[1, 4]], 1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in zoo.list_models()]
    + [("s2dirgcn", {"gate": "type", "filter": "attention", "spectral_net": "silu", "spectral_readout": True})],
    ids=str,
)
def test_configurations_are_scored_independently(name, options):
    model = zoo.create_model(name, 3, 1, "graph", categories=(4,), config_dim=5, marked=True, hidden=8, **options)
    batch = dgl.batch([random_graph(9, 4), random_graph(6, 2)])
    batch.ndata["marked"] = torch.arange(15) % 4 == 0
    x = torch.cat([torch.randint(4, (15, 1)), torch.randn(15, 2)], 1).double()
    model, configs = model.double().eval(), torch.randn(4, 3, 5, dtype=torch.float64)
    alone = [model(batch, x, configs=configs[:, [index]]) for index in range(3)]
    assert_close(model(batch, x, configs=configs), torch.cat(alone, 1))
    assert (alone[0] - alone[1]).abs().min() > 0


def test_an_unseen_category_names_its_column():
    model = zoo.create_model("gcn", 2, 2, categories=(3, 4))
    with pytest.raises(zoo.ZooError, match="Column 1 of x holds the category 4"):
        model(path(2), torch.tensor([[0, 0], [2, 4]]))


@pytest.mark.parametrize(
    ("scaling", "formula"),
    [
        ("row", lambda x: x / x.abs().amax(1, keepdim=True).clamp_min(1)),
        ("column", lambda x: x / x.norm(dim=0).clamp_min(1)),
        ("standard", lambda x: (x - x.mean(0)) / x.std(0, correction=0)),
    ],
)
def test_feature_scaling(scaling, formula):
    model, x = zoo.create_model("mlp", 3, 2, scaling=scaling), torch.randn(40, 3) * torch.tensor([0.01, 1, 50]) + 0.02
    fit_scaling(model, {"features": [part.numpy() for part in x.split(7)]})
    assert_close(model.encoder.features.scaler(x), formula(x), 1e-5)


def test_sparse_features_give_the_dense_result():
    model, graph = zoo.create_model("flode-schrodinger", 300, 2, scaling="row"), random_graph(12, 9)
    x = 3 * (torch.rand(12, 300) < 0.02).float()
    compressed = model.encoder.features.compress(x)
    assert not torch.is_tensor(compressed)
    gradients = [
        torch.autograd.grad(model(graph, v).sum(), model.encoder.features.linear.weight) for v in (compressed, x)
    ]
    assert_close(model(graph, compressed), model(graph, x), 1e-5)
    assert_close(gradients[0][0], gradients[1][0], 1e-5)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gcn", {"k": 4}, "no effect"),
        ("gcn", {"heads": 2}, "needs spatial=gat"),
        ("s2gcn", {"hiden": 4}, "Did you mean 'hidden'"),
        ("s2gcn", {"spectral_after": [5]}, "names block 5"),
        ("s2gcn", {"spatial": "dgl.nn.GraphConf"}, "Did you mean 'dgl.nn.GraphConv'"),
        ("s2gat", {"hidden": 10}, "multiple of heads"),
        ("flode-heat", {"rank": 1.5}, "rank"),
        ("s2gnn", {}, "Did you mean 's2gcn'"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, options, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.create_model(name, 3, 2, **options)


@pytest.mark.parametrize("vocabulary", [5, 5000])
def test_categories_sum_their_embeddings(vocabulary):
    encoder, x = (
        zoo.create_model("mlp", 2, 2, categories=(3, vocabulary)).encoder.features,
        torch.tensor([[2, 4], [0, 0]]),
    )
    assert_close(encoder(x), encoder.table[[2, 0]] + encoder.table[[7, 3]], 1e-6)
