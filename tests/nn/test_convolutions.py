"""The spatial layers against dgl.nn, forwards and backwards."""

import dgl
import pytest
import torch

import zoo
from tests.graphs import adjacency, assert_close, graph_of, random_graph, randomise
from zoo.nn import convolutions

GRAPHS = {
    "directed": lambda: random_graph(20, 40),
    "undirected": lambda: random_graph(20, 40, both_ways=True),
    "loop and isolated node": lambda: graph_of([(0, 1), (1, 1)], 3),
    "repeated edges": lambda: graph_of([(0, 1), (0, 1), (2, 1), (1, 2)], 3),
}
pytestmark = pytest.mark.parametrize("kind", GRAPHS)


def apply(convolution, graph, x):
    out = convolution(convolution.prepare(graph), x)
    return out if torch.is_tensor(out) else out[0]


def with_one_loop(graph):
    return graph.remove_self_loop().add_self_loop()


def assert_same_function(ours, theirs, graph, width, weights=()):
    """`weights` are pairs of ours and theirs, whose gradients must agree too."""
    x = torch.randn(graph.num_nodes(), width, dtype=torch.float64, requires_grad=True)
    outputs = apply(ours, graph, x), theirs(x)
    assert_close(*outputs, 1e-6)
    direction = torch.randn_like(outputs[0])
    sides = zip((x, x), *weights, strict=True)
    gradients = (torch.autograd.grad(out, inputs, direction) for out, inputs in zip(outputs, sides, strict=True))
    for own, other in zip(*gradients, strict=True):
        assert_close(own, other, 1e-6)


@pytest.mark.parametrize("widths", [(6, 4), (4, 6)])
def test_gcn(kind, widths):
    graph, ours, theirs = GRAPHS[kind](), randomise(convolutions.GCN(*widths, True).double()), dgl.nn.GraphConv(*widths)
    theirs.double().load_state_dict({"weight": ours.weight.T, "bias": ours.bias})
    assert_same_function(ours, lambda x: theirs(with_one_loop(graph), x), graph, widths[0], [(ours.bias, theirs.bias)])


@pytest.mark.parametrize("widths", [(6, 4), (4, 6)])
def test_sage(kind, widths):
    graph, ours = GRAPHS[kind](), randomise(convolutions.SAGE(*widths, True).double())
    theirs = dgl.nn.SAGEConv(*widths, "mean").double()
    theirs.load_state_dict(
        {"fc_neigh.weight": ours.weight, "fc_self.weight": ours.own.weight, "fc_self.bias": ours.bias}
    )
    assert_same_function(ours, lambda x: theirs(graph, x), graph, widths[0], [(ours.weight, theirs.fc_neigh.weight)])


@pytest.mark.parametrize("heads", [1, 3])
def test_gat(kind, heads):
    graph, ours = GRAPHS[kind](), randomise(convolutions.GAT(5, 6, True, heads, 0.0, False).double())
    theirs = dgl.nn.GATConv(5, 6 // heads, heads).double()
    names = {"fc.weight": ours.weight, "attn_l": ours.source_attention, "attn_r": ours.target_attention}
    theirs.load_state_dict(names | {"bias": ours.bias})
    weights = [(weight, theirs.get_parameter(name)) for name, weight in names.items()]
    assert_same_function(ours, lambda x: theirs(with_one_loop(graph), x).flatten(1), graph, 5, weights)


def test_gat_with_degree_scaling(kind):
    graph, gat = GRAPHS[kind](), randomise(convolutions.GAT(5, 4, False, 1, 0.0, True).double())
    counts = torch.from_numpy(adjacency(with_one_loop(graph)).T)
    root = counts.sum(1, keepdim=True).sqrt()

    def formula(x):
        z = x @ gat.weight.T
        scores = (z / root) @ gat.source_attention.flatten() + (z @ gat.target_attention.flatten())[:, None]
        return (torch.nn.functional.leaky_relu(scores, 0.2) + counts.log()).softmax(1) @ (z / root) * root

    assert_same_function(gat, formula, graph, 5)


def test_gat_stays_finite_with_huge_scores(kind):
    graph, gat = GRAPHS[kind](), convolutions.GAT(5, 4, False, 2, 0.0, False).double()
    theirs = dgl.nn.GATConv(5, 2, 2, bias=False).double()
    theirs.load_state_dict({"fc.weight": gat.weight, "attn_l": gat.source_attention, "attn_r": gat.target_attention})
    x = 1e4 * torch.randn(graph.num_nodes(), 5, dtype=torch.float64)
    assert_close(apply(gat, graph, x), theirs(with_one_loop(graph), x).flatten(1), 1e-6)


def test_gatedgcn(kind):
    graph, ours = GRAPHS[kind](), convolutions.GatedGCN(4, 4).double()
    theirs = dgl.nn.GatedGCNConv(4, 4, 4, batch_norm=False, residual=False, activation=None).double()
    for own, other in [(ours.own, "A"), (ours.value, "B"), (ours.source_gate, "D"), (ours.target_gate, "E")]:
        getattr(theirs, other).load_state_dict(own.state_dict())
    torch.nn.init.zeros_(theirs.C.bias)
    no_edge_features = torch.zeros(graph.num_edges(), 4, dtype=torch.float64)
    assert_same_function(ours, lambda x: theirs(graph, x, no_edge_features)[0], graph, 4)


def test_any_dgl_convolution_is_a_spatial_layer(kind):
    graph, options = GRAPHS[kind](), {"hidden": 6, "k": 2, "direction": "forward"}
    if kind == "repeated edges":
        graph = dgl.to_simple(graph)
    ours = randomise(zoo.create_model("s2gcn", 3, 2, **options).double())
    theirs = zoo.create_model("s2gcn", 3, 2, spatial="dgl.nn.GraphConv", **options).double()
    weights = {
        name.replace("convolution.", "convolution.layer."): value.T if name.endswith("convolution.weight") else value
        for name, value in ours.state_dict().items()
    }
    theirs.load_state_dict(weights)
    x = torch.randn(graph.num_nodes(), 3, dtype=torch.float64)
    assert_close(theirs(graph, x), ours(graph, x), 1e-6)
