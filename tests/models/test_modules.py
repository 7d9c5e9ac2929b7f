"""Models and datasets as ordinary PyTorch objects, in a user's own code."""

import dgl
import pytest
import torch

import zoo
from tests import upstream
from tests.graphs import assert_close, graph_of, random_graph, randomise
from tests.runs import MODES, SMALL, history_of, labelled_graph

FEW = {"train_graphs": 7, "val_graphs": 1, "test_graphs": 1, "cluster_nodes": (10, 20)}


@pytest.mark.parametrize("name", zoo.list_models())
def test_the_head_reads_the_pooled_features_and_can_be_replaced(name):
    model, graph, x = (
        zoo.create_model(name, 3, 2, "graph", hidden=8).double().eval(),
        random_graph(9, 5),
        torch.randn(9, 3),
    )
    states = model.forward_features(graph, x)
    assert_close(model(graph, x), model.head.layers(states.mean(0, keepdim=True)))
    model.reset_head(5)
    assert torch.equal(model.forward_features(graph, x), states)
    assert model(graph, x).shape == (1, 5)
    zoo.create_model(name, 3, 5, "graph", hidden=8).load_state_dict(model.state_dict())


def test_without_a_head_the_last_layer_is_replaced():
    model = zoo.create_model("gcn", 3, 2, head_layers=0)
    kept = model.body.blocks[1].spatial.convolution.weight.clone()
    model.reset_head(4)
    assert model(random_graph(9, 5), torch.randn(9, 3)).shape == (9, 4)
    assert torch.equal(model.body.blocks[1].spatial.convolution.weight, kept)


@pytest.mark.parametrize("name", zoo.list_models())
def test_torch_func_takes_a_dgl_graph_as_it_is(name):
    model, x = zoo.create_model(name, 3, 2, hidden=8).double().eval(), torch.randn(14, 3).double().requires_grad_()
    graph = dgl.batch([random_graph(9, 5), random_graph(5, 1)])
    expected = torch.autograd.grad(model(graph, x).sum(), x)[0]
    assert_close(torch.func.vmap(torch.func.grad(lambda x: model(graph, x).sum()))(x.detach()[None])[0], expected)


@pytest.mark.parametrize("name", ["gcn", "sage", "gat", "gatedgcn", "dirgcn", "gine", "stable-chebnet", "dir-gnn"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "undirected", "sum"])
def test_edge_weights_that_need_a_gradient_give_the_same_outputs(name, direction):
    graph = graph_of([(0, 1), (1, 0), (1, 2), (1, 2), (2, 2), (3, 1)], 5)
    model, x = randomise(zoo.create_model(name, 3, 2, hidden=8, direction=direction).double()).eval(), torch.randn(5, 3)

    def outputs(weights):
        graph.edata["weight"] = weights
        return model(graph, x)

    weights = 0.5 + torch.rand(6, dtype=torch.float64)
    assert_close(outputs(weights.clone().requires_grad_()), outputs(weights))
    nudged = outputs(weights + 1e-7 * torch.eye(6)[2].double()) - outputs(weights)
    assert_close(torch.func.grad(lambda weights: outputs(weights).sum())(weights)[2], nudged.sum() / 1e-7, 1e-3)


@pytest.mark.parametrize(("name", "options"), [("s2gcn", {}), ("flode-heat", {}), ("gcn", {"rwse_dim": 2})])
def test_edge_weights_that_enter_a_spectrum_are_refused_a_gradient(name, options):
    (graph := random_graph(5, 0)).edata["weight"] = torch.ones(4, requires_grad=True)
    model = zoo.create_model(name, 3, 2, **options)
    with pytest.raises(zoo.ZooError, match="needs a gradient"):
        model(graph, torch.ones(5, 3))
    with torch.no_grad():
        assert model(graph, torch.ones(5, 3)).shape == (5, 2)


def test_a_collection_is_a_torch_dataset_of_dgl_graphs(tmp_path):
    upstream.WRITERS["peptides-func"](tmp_path)
    data = zoo.load_dataset("peptides-func", data_dir=tmp_path)
    graphs, labels = next(iter(dgl.dataloading.GraphDataLoader(data, batch_size=3)))
    expected = data.batch(range(3))
    torch.testing.assert_close((graphs.ndata["feat"], labels, graphs.edata["feat"]), expected[1:])
    assert len(list(data)) == len(data)
    assert torch.equal(data[-1][1], data.y[-1])


def test_batches_cover_the_ids_once_and_decompose_once(monkeypatch):
    data, model = zoo.load_dataset("lr-cluster", **FEW), zoo.create_model("s2gcn", 7, 6, k=4).eval()
    first, expected = next(iter(zoo.batches(model, data, [2, 5]))), data.batch([2, 5])
    assert_close(model(first.graph, first.x, first.edge_features), model(expected.graph, expected.x), 1e-5)
    monkeypatch.setattr("zoo.spectral.per_graph.cached", None)
    sizes = [batch.graph.sizes for batch in zoo.batches(model, data, range(7), batch_size=3, shuffle=True)]
    assert [len(part) for part in sizes] == [3, 3, 1]
    assert sorted(torch.cat(sizes).tolist()) == sorted(data.graphs.sizes[:7]) != torch.cat(sizes).tolist()
    with pytest.raises(zoo.ZooError, match="ids from 0 to 8"):
        zoo.batches(model, data, [9])


class Heavy(zoo.nn.Layer):
    def __init__(self, in_dim, edge_dim):
        super().__init__()
        self.edges, self.message = zoo.nn.Edges(), zoo.nn.Linear(in_dim + edge_dim, 12)

    def forward(self, graph, x, edges):
        messages = self.message(torch.cat([self.edges.sources(graph, x), self.edges.states(graph, edges)], 1))
        return self.edges.sum(graph, messages)


class Mine(zoo.nn.Body):
    reads_edges = True

    def __init__(self, options, dims):
        super().__init__(options, dims)
        self.local, self.spectral, self.out_dim = Heavy(dims.nodes, dims.edges), zoo.nn.SpectralLayer(12, k=4), 12

    def forward(self, graph, x, edges):
        return self.spectral(graph.layer(0), self.local(graph.layer(0), x, edges))


@pytest.mark.parametrize("mode", ["full", "neighbor", "metis", "random"])
@pytest.mark.parametrize("name", ["mine", "gine"])
def test_a_model_learns_a_label_that_only_the_edge_features_hold(name, mode):
    zoo.register_model("mine")(Mine)
    graph = labelled_graph(200, 120)
    graph.ndata["label"] = torch.randint(2, (200,))
    graph.edata["feat"] = graph.ndata["label"][graph.edges()[1], None].float()
    settings = SMALL | MODES[mode] | {"model.layers": 1, "model.direction": "forward", "model.pe": "add", "model.k": 3}
    settings |= {"train.epochs": 30 if mode == "full" else 10, "train.batch_size": 40}
    result = zoo.train(name, graph, recipe="plain", settings=settings)
    assert result["test_mean"] > 0.8
    assert history_of(result)[-1]["loss"] < 0.5


def test_a_body_on_dgl_graphs_trains_on_parts_and_is_refused_a_neighbor_sample():
    zoo.register_model("appnp")(lambda options: dgl.nn.APPNPConv(2, 0.8))
    assert (
        zoo.train("appnp", labelled_graph(), recipe="plain", settings=SMALL | MODES["metis"], epochs=40)["test_mean"]
        > 0.7
    )
    with pytest.raises(zoo.ZooError, match="no sampled form"):
        zoo.train("appnp", labelled_graph(), mode="neighbor")
