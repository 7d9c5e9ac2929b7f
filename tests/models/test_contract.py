"""What holds for every registered model, and for the corners of the design space."""

import dgl
import pytest
import torch

import zoo

VARIANTS = [
    *((name, {}) for name in zoo.list_models()),
    ("s2gcn", {"composition": "additive", "pe": "cat", "pe_dim": 2, "rwse_dim": 2, "k": 4}),
    ("s2gcn", {"spatial": "none", "laplacian": "rw", "band": "highest", "k": 4}),
    ("s2gcn", {"spatial": "dgl.nn.GATv2Conv", "spatial_options": {"num_heads": 2}}),
    ("s2gat", {"degree_scaling": True, "skip": True, "attention_dropout": 0.2, "spectral_norm": True}),
    ("s2dirgcn", {"filter": "attention", "spectral_net": "silu_mix", "pe": "add", "k": 4, "input_layers": 1}),
    ("gcn", {"encoder": False, "norm": "layer", "node_dropout": 0.1, "direction": "reverse"}),
    *((name, {"virtual_node": True}) for name in ["gcn", "s2gatedgcn", "gps", "stable-chebnet"]),
    ("dir-gnn", {"virtual_node": True, "virtual_pooling": "mean", "alpha": 1, "join": "cat", "normalize": True}),
    ("gps", {"attention_dropout": 0.5, "pe": "cat", "pe_dim": 2, "k": 4}),
    ("dirgcn", {"dir_norm": "gcn", "direction": "sum"}),
    ("gat", {"degree_scaling": True}),
    ("sage", {"spatial": "dgl.nn.SAGEConv", "spatial_options": {"aggregator_type": "mean"}}),
    ("flode-heat", {"rank": 5, "direction": "sum", "solver": "exact", "rest": False}),
    ("flode-heat", {"rank": 5}),
    ("flode-schrodinger", {"rank": 0, "degree": 1, "row_norm": True}),
    ("flode-schrodinger", {"rank": 5, "degree": 2, "direction": "undirected", "mixing": "full", "shared": False}),
    ("flode-schrodinger", {"row_norm": True, "mixing": "full", "shared": False, "encoder_layers": 2}),
]


@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str)
def test_the_contract_holds(name, options):
    assert zoo.check_model(name, hidden=8, layers=2, dropout=0.3, **options) is None


def by_position(body, graph, x):
    return x * torch.arange(len(x))[:, None]


def across_graphs(body, graph, x):
    return x + x.mean(0)


def always_dropping(body, graph, x):
    return torch.nn.functional.dropout(x, 0.5)


def with_loose_state(body, graph, x):
    return x * body.loose


def with_an_infinite_slope(body, graph, x):
    return (x * 0).sqrt()


class Cube(torch.autograd.Function):
    """Its backward pass hides from autograd that it depends on x."""

    @staticmethod
    def forward(ctx, x, slope):
        ctx.x, ctx.slope = x.detach(), slope
        return x**3

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slope * ctx.x**2, None


def with_a_wrong_gradient(body, graph, x):
    return Cube.apply(x, 2)


def with_a_wrong_second_derivative(body, graph, x):
    return Cube.apply(x, 3)


def with_detached_edge_weights(body, graph, x):
    return x * (1 + graph.edata["weight"].detach().sum().to(x.dtype) / 99)


def seeding(body, graph, x):
    dgl.seed(0)
    return x


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (by_position, "order of the nodes"),
        (across_graphs, "in a batch differ"),
        (always_dropping, "does not repeat"),
        (with_loose_state, "saved and loaded"),
        (with_a_wrong_gradient, "differ from finite differences"),
        (with_a_wrong_second_derivative, "second derivatives.*torch.func.grad.*vmap"),
        (with_detached_edge_weights, "by the edge weights"),
        (seeding, "seeds DGL"),
        (with_an_infinite_slope, "linear.weight.* no finite gradient"),
    ],
)
def test_a_broken_rule_is_named(forward, message):
    @zoo.register_model("broken")
    class Broken(torch.nn.Module):
        def __init__(self, options):
            super().__init__()
            self.loose = torch.randn(options.hidden)

    Broken.forward = forward
    with pytest.raises(zoo.ZooError, match=message):
        zoo.check_model("broken")


def test_a_body_that_sums_over_the_nodes_in_hand_is_named():
    class Centre(zoo.nn.Layer):
        def forward(self, graph, x):
            return x - x.mean(0)

    @zoo.register_model("broken")
    class Broken(zoo.nn.Body):
        def __init__(self, options, dims):
            super().__init__(options, dims)
            self.centre = Centre()

        def forward(self, graph, x, edges):
            return self.centre(graph, x)

    with pytest.raises(zoo.ZooError, match="all nodes as chunks"):
        zoo.check_model("broken")
