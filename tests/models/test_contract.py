"""What holds for every registered model, and for the corners of the design space."""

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
    ("flode-heat", {"rank": 5, "direction": "sum", "solver": "exact"}),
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


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (by_position, "order of the nodes"),
        (across_graphs, "in a batch differ"),
        (always_dropping, "does not repeat"),
        (with_loose_state, "saved and loaded"),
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
