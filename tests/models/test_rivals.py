"""The rivals and the virtual node against dense formulas, dgl.nn and torch.nn."""

import ast
import importlib
import inspect

import dgl
import numpy as np
import pytest
import torch
from numpy.polynomial import chebyshev
from torch.nn import functional

import zoo
from tests.graphs import adjacency, assert_close, graph_of, inverse_root, path, random_graph, randomise
from tests.own_files import read_own
from tests.runs import labelled_graph
from zoo.automl.baselines.propagation import CLAMPS, LabelPropagation, PropagationOptions
from zoo.datasets.custom.options import CustomOptions
from zoo.nn.convolutions import GINE
from zoo.recipes.settings import make_plan


def make(name, *arguments, **options):
    return randomise(zoo.create_model(name, 3, 2, *arguments, hidden=8, **options).double(), 0.1).eval()


def features(rows, width=3):
    return torch.randn(rows, width, dtype=torch.float64)


@pytest.mark.parametrize("module", ["gps", "stable_chebnet", "dir_gnn"])
def test_a_rival_is_written_with_public_names_and_its_own_settings(module):
    tree = ast.parse(inspect.getsource(importlib.import_module(f"zoo.models.{module}.model")))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module.startswith("zoo")]
    assert {node.module for node in imports} - {f"zoo.models.{module}.options"} == {"zoo.nn"}
    assert {name.name for node in imports if node.module == "zoo.nn" for name in node.names} <= set(zoo.nn.__all__)


def test_gine_is_dgls():
    graph, ours = random_graph(15, 30), GINE(4, 6, edge_dim=4).double()
    order = torch.argsort(graph.edges()[1] * 15 + graph.edges()[0])  # a prepared graph has its edges by target
    x, edges = features(15, 4), features(graph.num_edges(), 4)
    assert_close(ours(ours.prepare(graph), x, edges[order]), dgl.nn.GINEConv(ours.mlp)(graph, x, edges))


@pytest.mark.parametrize(("alpha", "join"), [(1.0, "max"), (0.3, "cat")])
def test_dir_gnn_is_its_dense_formula(alpha, join):
    graph = graph_of([*torch.stack(random_graph(12, 20).edges(), 1).tolist(), (3, 3)], 13)
    model, arcs = make("dir-gnn", alpha=alpha, join=join, normalize=True, encoder=False), adjacency(graph)
    forward = torch.from_numpy(inverse_root(arcs.sum(1))[:, None] * arcs * inverse_root(arcs.sum(0)))
    x, outputs = features(13), []
    for block in model.body.blocks:
        h, sides = outputs[-1] if outputs else x, block.sides
        out = alpha * (sides.successors.linear(forward @ h) + sides.successors.bias)
        if alpha < 1:
            out = out + (1 - alpha) * (sides.predecessors.linear(forward.T @ h) + sides.predecessors.bias)
        outputs.append(functional.normalize(out.relu()))
    joined = torch.cat(outputs, 1) if join == "cat" else torch.stack(outputs).amax(0)
    assert_close(model.forward_features(graph, x), joined)


def test_stable_chebnet_is_a_polynomial_of_the_eigenvalues():
    graph, x = random_graph(14, 10, both_ways=True), features(14)
    model, arcs = make("stable-chebnet", layers=1, order=5, epsilon=0.3, gamma=0.2), adjacency(graph)
    values, vectors = np.linalg.eigh(-inverse_root(arcs.sum(1))[:, None] * arcs * inverse_root(arcs.sum(1)))
    (block,), h = model.body.blocks, model.encoder.features(x)
    change = block.bias
    for degree, free in enumerate(block.upper):
        upper = torch.zeros(8, 8).double().masked_scatter(torch.ones(8, 8).triu(1).bool(), free)
        term = torch.from_numpy(vectors * chebyshev.Chebyshev.basis(degree)(values) @ vectors.T)
        change = change + term @ h @ (upper - upper.T - 0.2 * torch.eye(8).double())
    assert_close(model.forward_features(graph.add_self_loop(), x), functional.silu(h + 0.3 * change))


def test_stable_chebnet_has_the_papers_free_weights():
    model = zoo.create_model("stable-chebnet", 9, 10, hidden=145, layers=3, order=10)
    assert sum(block.upper.numel() for block in model.body.blocks) == 313_200


def test_a_gps_block_is_dgls_gatedgcn_beside_pytorchs_attention():
    graphs, model = (
        [random_graph(size, size) for size in (30, 2, 11, 28)],
        make("gps", layers=1, heads=2, direction="forward"),
    )
    (block,), batch, x = model.body.blocks, dgl.batch(graphs), features(71)
    local = dgl.nn.GatedGCNConv(8, 8, 8, batch_norm=False, residual=False, activation=None).double()
    for own, other in [("own", "A"), ("value", "B"), ("source_gate", "D"), ("target_gate", "E")]:
        getattr(local, other).load_state_dict(getattr(block.convolution, own).state_dict())
    torch.nn.init.zeros_(local.C.bias)
    attention, ours = torch.nn.MultiheadAttention(8, 2).double(), block.attention
    weights = {
        f"in_proj_{key}": value.unflatten(0, (2, 3, 4)).transpose(0, 1).flatten(0, 2)
        for key, value in ours.project.state_dict().items()
    }
    attention.load_state_dict(weights | ours.merge.state_dict(prefix="out_proj."))
    h = model.encoder.features(x)
    attended = torch.cat([attention(part, part, part)[0] for part in h.split([30, 2, 11, 28])])
    messages = local(batch, h, torch.zeros(batch.num_edges(), 8).double())[0]
    summed = block.local_norm(h + block.finish(messages)) + block.global_norm(h + attended)
    assert_close(model.forward_features(batch, x), block.norm(summed + block.mlp(summed)), 1e-6)


@pytest.mark.parametrize("pooling", ["sum", "mean"])
def test_the_virtual_node_adds_an_mlp_of_each_graphs_pool(pooling):
    model = make("gcn", layers=1, virtual_node=True, virtual_pooling=pooling)
    plain, batch, x = make("gcn", layers=1), dgl.batch([path(4), path(3)]), features(7)
    plain.load_state_dict(model.state_dict(), strict=False)
    update = model.body.blocks[0].virtual_node.update
    expected = [part + update(getattr(part, pooling)(0)) for part in plain.forward_features(batch, x).split([4, 3])]
    assert_close(model.forward_features(batch, x), torch.cat(expected))


@pytest.mark.parametrize("name", [name for name in zoo.list_models() if "flode" not in name])
def test_a_virtual_node_joins_the_components_of_every_message_passing_model(name):
    x = features(8).requires_grad_()
    make(name, layers=1, virtual_node=True)(graph_of([(0, 1), (6, 7)], 8), x)[0].square().sum().backward()
    assert x.grad[7].norm() > 1e-6


@pytest.mark.parametrize(("name", "mode"), [("gps", "neighbor"), ("gps", "partition"), ("stable-chebnet", "neighbor")])
def test_a_mode_that_a_rival_lacks_is_refused_before_the_data_is_read(name, mode):
    with pytest.raises(zoo.ZooError, match=f"no sampled form for {mode}"):
        zoo.train(name, "ogbn-products", mode=mode)


def test_attention_that_cannot_fit_is_refused_before_training(monkeypatch):
    with pytest.raises(zoo.ZooError, match="up to 50,000 nodes"):
        zoo.create_model("gps", 1, 1).prepare(graph_of([], 50_001))
    monkeypatch.setattr("zoo.nn.prepared.graph.free_on", lambda device: 10**8)
    with pytest.raises(zoo.ZooError, match=r"needs about 0\.6 GB.*attention_dropout=0"):
        zoo.train("gps", labelled_graph(2000), recipe="plain", settings={"model.attention_dropout": 0.1})


@pytest.mark.parametrize("name", ["gps", "trees"])
def test_a_built_in_name_cannot_be_registered_again(name):
    with pytest.raises(zoo.ZooError, match="Choose another name"):
        zoo.register_model(name)(lambda options: dgl.nn.APPNPConv(2, 0.1))


def test_stable_chebnets_recipe_has_its_authors_head():
    options = make_plan("stable-chebnet", "peptides-func", "paper").settings.model.model_dump()
    head, states = zoo.create_model("stable-chebnet", 9, 10, "graph", **options).head.layers, torch.randn(6, 145)
    first, last = (layer for layer in head if isinstance(layer, torch.nn.Linear))
    hidden = functional.batch_norm(states @ first.weight.T, None, None, training=True).relu()
    torch.testing.assert_close(head.train()(states), last(hidden), atol=1e-4, rtol=1e-4)


def test_correct_and_smooth_is_its_authors_formula_also_far_from_any_label():
    size, known, rng = 200, np.array([0, 1, 2, 100]), np.random.default_rng(0)
    ring = dgl.to_bidirected(dgl.graph((torch.arange(size), (torch.arange(size) + 1) % size)))
    ring.add_edges([1] * 30 + [*range(5, 35)], [*range(5, 35)] + [1] * 30)  # a hub, at which sums pass 1
    ring.ndata.update({"feat": torch.randn(size, 2), "label": torch.arange(size) % 2})
    spreading, truth = LabelPropagation(read_own(ring, CustomOptions())), np.eye(2)[known % 2]
    probabilities, arcs = rng.dirichlet([1, 1], size), adjacency(ring)
    operator = inverse_root(arcs.sum(1))[:, None] * arcs * inverse_root(arcs.sum(1))

    def propagated(start, low):
        values = start
        for _ in range(50):
            values = (0.8 * operator @ values + 0.2 * start).clip(low, 1)
        return values

    errors = np.zeros((size, 2))
    errors[known] = truth - probabilities[known]
    spread = propagated(errors, -1)
    with np.errstate(divide="ignore"):
        scales = np.abs(errors[known]).sum(1).mean() / np.abs(spread).sum(1, keepdims=True)
    corrected = probabilities + np.where(scales > 1000, 1, scales) * spread
    corrected[known] = truth
    wanted = propagated(corrected, 0).clip(1e-9)
    labels = {**spreading.fit(known, truth, PropagationOptions(), 0), CLAMPS: np.ones(1, bool)}
    assert_close(spreading.correct_and_smooth(labels, probabilities), wanted / wanted.sum(1, keepdims=True), 1e-6)
