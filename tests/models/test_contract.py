"""What holds for every registered model, and for the corners of the design space."""

import dgl
import pytest
import torch

import zoo
from tests.graphs import assert_close, cycle, graph_of, path, random_graph, randomise, relabelled
from zoo.experiment.checkpoint import write_checkpoint
from zoo.experiment.plan import OWN_DATA, make_plan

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
pytestmark = [
    pytest.mark.parametrize(("name", "options"), VARIANTS, ids=str),
    pytest.mark.parametrize("level", ["node", "graph", "link"]),
]


def make(name, options, level):
    return randomise(zoo.create_model(name, 3, 2, level, hidden=8, layers=2, dropout=0.3, **options), 0.1)


def features(graph):
    return torch.randn(graph.num_nodes(), 3, dtype=torch.float64)


def test_relabelling(name, options, level):
    model = make(name, options, level).double().eval()
    for graph in (random_graph(14, 12), cycle(12)):
        x, (other, order) = features(graph), relabelled(graph)
        scores = model(graph, x)
        assert_close(model(other, x[order]), scores if level == "graph" else scores[order], 1e-6)


def test_a_graph_scores_the_same_alone_and_in_a_batch(name, options, level):
    model = make(name, options, level).double().eval()
    graphs = [path(1), path(2), graph_of([(0, 1), (1, 1)], 3), random_graph(20, 9), graph_of([], 2)]
    parts = list(map(features, graphs))
    together = model(dgl.batch(graphs), torch.cat(parts))
    assert together.shape == (5 if level == "graph" else 28, 2)
    assert_close(together, torch.cat(list(map(model, graphs, parts))), 1e-6)


def test_every_weight_gets_a_finite_gradient(name, options, level):
    model, batch = make(name, options, level), dgl.batch([random_graph(14, 12), path(3, both_ways=False), path(1)])
    x = features(batch).float()
    before = x.clone()
    model(batch, x).square().sum().backward()
    for key, parameter in model.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), key
    assert torch.equal(x, before)
    assert not batch.ndata and not batch.edata


def test_evaluation_repeats_and_survives_a_checkpoint(name, options, level, tmp_path):
    model, graph = make(name, options, level), random_graph(14, 12)
    x = features(graph).float()
    model(graph, x)  # moves the batch statistics
    state = {key: value.clone() for key, value in model.eval().state_dict().items()}
    scores = model(graph, x)
    assert torch.equal(model(model.prepare(graph), x), scores)
    assert all(torch.equal(value, state[key]) for key, value in model.state_dict().items())

    plan = make_plan(name, OWN_DATA, overrides={f"model.{key}": value for key, value in model.options})
    write_checkpoint(tmp_path / "model.safetensors", state, plan, model.signature, {})
    assert torch.equal(zoo.load_pretrained(tmp_path / "model.safetensors")(graph, x), scores)
