"""Layers are called as DGL's are."""

import copy

import dgl
import pytest
import torch
from dgl.nn import GatedGCNConv, GraphConv, HeteroGraphConv, SAGEConv

import zoo
from zoo.nn.convolutions import GAT, GCN

LAYERS = {
    "aggregate": lambda: zoo.nn.Aggregate("sym", "add"),
    "spectral": lambda: zoo.nn.SpectralLayer(4, k=5, q=0.01, spectral_norm=True),
    "heat": lambda: zoo.nn.FractionalODE(4, 2),
    "schrodinger": lambda: zoo.nn.FractionalODE(4, 2, "schrodinger", rank=0),
    "attention": lambda: zoo.nn.GlobalAttention(4, 2),
    "gat": lambda: GAT(4, 4, True, 2, 0.0, False),
}


def close(one, other):
    torch.testing.assert_close(one, other, atol=1e-4, rtol=1e-4)


@pytest.fixture
def graph():
    torch.manual_seed(0)
    return dgl.graph(tuple(torch.randint(20, (2, 90))), num_nodes=20)  # with parallel edges and self-loops


def plain_convolution(norm):
    return GraphConv(4, 4, norm, weight=False, bias=False, allow_zero_in_degree=True)


@pytest.mark.parametrize(("norm", "theirs"), [("none", "none"), ("sym", "both"), ("mean", "right")])
@pytest.mark.parametrize("form", ["whole", "block", "bipartite", "reversed"])
@pytest.mark.parametrize("learns_weights", [False, True])
def test_edge_weights_and_their_gradients_are_those_of_dgl(graph, norm, theirs, form, learns_weights):
    given = {
        "block": dgl.to_block(dgl.in_subgraph(graph, torch.arange(6)), torch.arange(6)),
        "bipartite": dgl.heterograph({("a", "to", "b"): (graph.edges()[0], graph.edges()[1] % 7)}),
    }.get(form, graph)
    x = torch.randn(given.num_src_nodes(), 4, requires_grad=True)
    features = (x, torch.randn(7, 4)) if form == "bipartite" else x
    weights = torch.randn(given.num_edges(), requires_grad=learns_weights)
    ours = zoo.nn.Aggregate(norm, reverse=form == "reversed")(given, features, edge_weight=weights)
    other = dgl.reverse(given) if form == "reversed" else given
    expected = plain_convolution(theirs)(other, features, edge_weight=weights)
    close(ours, expected)
    inputs = (x, weights) if learns_weights else (x,)
    close(*(torch.autograd.grad(out.square().sum(), inputs) for out in (ours, expected)))


@pytest.mark.parametrize("name", LAYERS)
def test_keywords_pairs_and_weights_of_one_change_nothing(graph, name):
    layer, x = LAYERS[name](), torch.randn(20, 4)
    expected = layer(layer.prepare(graph), x)
    close(layer(graph=graph, feat=x), expected)
    close(layer(graph, (x, x)), expected)
    close(layer(graph.formats("csc"), x), expected)
    close(layer(graph, x, edge_weight=torch.ones(90)), expected)


def test_at_full_rank_edge_weights_scale_the_operator_of_the_ode(graph):
    ode, x, weights = zoo.nn.FractionalODE(4, 1), torch.randn(20, 4), torch.rand(90)
    close(ode(graph, x, edge_weight=weights), x - plain_convolution("both")(graph, x, edge_weight=weights) * ode.weight)
    with pytest.raises(zoo.ZooError, match="passes no messages"):
        zoo.nn.FractionalODE(4, 1, rank=5, rest=False)(graph, x, edge_weight=weights)


def test_edge_states_keep_the_order_of_the_given_edges(graph):
    graph, ours, theirs = dgl.to_simple(graph), zoo.nn.GatedGCN(4, 4, 4, updates_edges=True), GatedGCNConv(4, 4, 4)
    graph = dgl.reorder_graph(
        graph, edge_permute_algo="custom", permute_config={"edges_perm": torch.randperm(graph.num_edges())}
    )
    pairs = {"A": "own", "B": "value", "C": "edge_gate", "D": "source_gate", "E": "target_gate"}
    for name, own in pairs.items():
        getattr(theirs, name).load_state_dict(getattr(ours, own).state_dict())
    x, edges = torch.randn(20, 4), torch.randn(graph.num_edges(), 4)
    nodes, new_edges = ours(graph, x, edges)
    close((x + theirs.bn_node(nodes).relu(), new_edges), theirs(graph, x, edges))


def test_layers_serve_every_relation_of_a_heterograph_and_of_its_blocks(graph):
    ends = graph.edges()
    both = dgl.heterograph({("user", "follows", "user"): ends, ("user", "buys", "item"): (ends[0], ends[1] % 7)})
    sage = SAGEConv(4, 4, "mean", bias=False)
    torch.nn.init.eye_(sage.fc_neigh.weight), torch.nn.init.zeros_(sage.fc_self.weight)
    ours, theirs = (HeteroGraphConv(dict.fromkeys(both.etypes, layer)) for layer in (zoo.nn.Aggregate("mean"), sage))
    seeds = {"user": torch.arange(5), "item": torch.arange(3)}
    (block,) = dgl.dataloading.NeighborSampler([2]).sample(both, seeds)[2]
    for given in both, block:
        x = {kind: torch.randn(given.num_src_nodes(kind), 4) for kind in both.ntypes}
        close(ours(given, x), theirs(given, x))


def test_after_its_transform_a_layer_has_the_whole_graphs_degrees_in_a_block(graph):
    layer, x = GCN(4, 4), torch.randn(20, 4)
    inputs, seeds, (block,) = dgl.dataloading.NeighborSampler([-1]).sample(layer.transform(graph), torch.arange(3))
    close(layer(block, (x[inputs], x[inputs][:3])), layer(graph, x)[seeds])
    with pytest.raises(zoo.ZooError, match="transform"):
        zoo.nn.SpectralLayer(4, k=3)(block, x[inputs])


@pytest.mark.parametrize("name", [name for name in LAYERS if name != "aggregate"])
def test_reset_parameters_draws_what_a_new_layer_has(name):
    new, layer = LAYERS[name](), copy.deepcopy(LAYERS[name]())
    weights = list(layer.parameters())
    for weight in weights:
        torch.nn.init.constant_(weight, 7.0)
    layer.reset_parameters()
    for own, kept, other, third in zip(
        layer.parameters(), weights, new.parameters(), LAYERS[name]().parameters(), strict=True
    ):
        assert own is kept and (own != 7).all()
        assert torch.equal(own, other) == torch.equal(third, other)


def test_reset_parameters_reaches_a_module_that_was_passed_in():
    response = torch.nn.Linear(1, 4)
    before = response.weight.clone()
    zoo.nn.SpectralLayer(4, response=response).reset_parameters()
    assert not torch.equal(response.weight, before)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", [name for name in LAYERS if name != "schrodinger"])
def test_half_precision_comes_back_as_it_went_in(graph, name, dtype):
    layer, x = LAYERS[name](), torch.randn(20, 4)
    expected, found = layer(graph, x), layer.to(dtype)(graph, x.to(dtype))
    assert found.dtype == dtype and (found - expected).abs().max() < 0.05 * expected.abs().max()
