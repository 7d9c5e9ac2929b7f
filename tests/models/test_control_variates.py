"""The estimator of sums over all nodes, against the sums themselves."""

import numpy as np
import pytest
import torch

import zoo
from tests.graphs import assert_close, random_graph, randomise
from tests.runs import MODES, SMALL, labelled_graph
from zoo.graph.packed import PackedGraphs
from zoo.nn.prepared.affine import AffineSums
from zoo.nn.prepared.chunks import ChunkedGraph
from zoo.nn.prepared.control_variates import ControlVariates
from zoo.nn.prepared.preprocessing import Preprocessed
from zoo.spectral.per_graph import Placement

GLOBAL = [
    ("s2gcn", {"k": 6}),
    ("s2dirgcn", {"k": 6, "spectral_net": "silu_mix"}),
    ("gcn", {"virtual_node": True}),
    ("dir-gnn", {"virtual_node": True, "virtual_pooling": "mean"}),
    ("flode-heat", {"rank": 8}),
    ("flode-schrodinger", {"rank": 8, "row_norm": True}),
]


def remembering(name, options, size=300):
    model = randomise(zoo.create_model(name, 3, 2, hidden=4, layers=2, **options).double(), 0.1)
    graph, x = random_graph(size, 2 * size), torch.randn(size, 3, dtype=torch.float64)
    data, sums = (
        Preprocessed(PackedGraphs.from_dgl(graph), model.requirements(), Placement.of(model)),
        ControlVariates(model),
    )
    whole, totals = sums.recording(ChunkedGraph.of(data, x.device, 4))
    model.eval()(whole, x)
    sums.set_exact_sums(totals)
    return model.train(), graph, x, data, sums


def sampled(model, data, sums, x, seeds):
    nodes, sample = data.sample(seeds, [-1, -1], seed=0)
    return model(sums.estimating(sample, {"x": x[nodes]}), x[nodes])


@pytest.mark.parametrize(("name", "options"), GLOBAL, ids=str)
def test_with_the_remembered_weights_a_few_nodes_get_the_whole_graphs_outputs(name, options, monkeypatch):
    monkeypatch.setattr("zoo.nn.prepared.chunks.CHUNK_NODES", 70)
    model, graph, x, data, sums = remembering(name, options)
    seeds = np.array([5, 200, 17])
    assert_close(sampled(model, data, sums, x, seeds), model(graph, x)[seeds])


@pytest.mark.parametrize(("name", "options"), GLOBAL, ids=str)
def test_with_all_nodes_in_hand_outputs_and_gradients_are_exact_for_any_weights(name, options):
    model, graph, x, data, sums = remembering(name, options, 60)
    randomise(model, 0.1)
    outputs = sampled(model, data, sums, x, np.arange(60)), model(graph, x)
    assert_close(*outputs, 1e-7)
    for pair in zip(
        *(torch.autograd.grad(out.square().sum(), list(model.parameters())) for out in outputs), strict=True
    ):
        assert_close(*pair, 1e-6)


def test_a_linear_change_of_the_states_counts_for_all_nodes(monkeypatch):
    """FLODE's encoder is affine, so a fifth of the nodes tell what new weights do to the whole sum."""
    monkeypatch.setattr("zoo.nn.prepared.control_variates.RIDGE", 1e-10)
    model, graph, x, data, sums = remembering("flode-heat", {"rank": 8, "rest": False})
    randomise(model, 0.3)
    seeds, weight = np.arange(0, 300, 5), model.encoder.features.linear.weight
    outputs = sampled(model, data, sums, x, seeds), model(graph, x)[seeds]
    assert_close(*outputs, 1e-5)
    assert_close(*(torch.autograd.grad(out.square().sum(), weight)[0] for out in outputs), 1e-5)


@pytest.mark.parametrize("name", ["flode-heat", "flode-schrodinger"])
def test_flodes_affine_encoder_makes_any_batch_exact(name, monkeypatch):
    monkeypatch.setattr("zoo.nn.prepared.affine.CHUNK_NODES", 70)
    model, graph, x, data, _ = remembering(name, {"rank": 8, "rest": False, "scaling": "row"})
    sums, seeds = AffineSums(data, x, model.encoder.features.scaler, model.affine_encoder()), np.array([5, 200, 17])
    outputs = sampled(randomise(model), data, sums, x, seeds), model(graph, x)[seeds]
    assert_close(*outputs)
    for pair in zip(
        *(torch.autograd.grad(out.square().sum(), list(model.parameters())) for out in outputs), strict=True
    ):
        assert_close(*pair)


def test_dropout_cancels_between_the_two_passes():
    model, _, x, data, sums = remembering("flode-heat", {"rank": 8, "input_dropout": 0.5})
    factors = sums.estimating(data.part(np.arange(40), True), {"x": x[:40]}).factors
    assert_close(factors.project(model.encoder.features(x[:40])), sums.totals[0][:, :4])


def test_parts_learn_a_long_range_task_that_the_papers_estimator_does_not():
    settings = {"data.nodes": 2500, "data.signal": 0.12, "model.hidden": 32, "model.k": 16, "train.parts": 8}
    remembered, rescaled = (
        zoo.train("s2gcn", "regions", mode="partition", epochs=15, settings=settings | {"train.estimator": name})
        for name in ("remembered", "rescaled")
    )
    assert remembered["test_mean"] > max(0.7, rescaled["test_mean"] + 0.1)


def test_the_papers_estimator_is_refused_for_flode():
    with pytest.raises(zoo.ZooError, match=r"train\.estimator=rescaled"):
        zoo.train("flode-heat", labelled_graph(), settings=SMALL | MODES["neighbor"] | {"train.estimator": "rescaled"})


def test_a_spatial_layer_of_dgls_trains_beside_remembered_sums():
    settings = SMALL | MODES["metis"] | {"model.spatial": "dgl.nn.GraphConv", "model.virtual_node": True}
    assert zoo.train("s2gcn", labelled_graph(), recipe="plain", settings=settings)["runs"][0]["status"] == "finished"


@pytest.mark.parametrize("chunk", [70, 299, 300])
@pytest.mark.parametrize("name", ["s2gat", "s2gine"])
def test_the_exact_pass_normalises_as_a_step_on_the_whole_graph_does(name, chunk, monkeypatch):
    monkeypatch.setattr("zoo.nn.prepared.chunks.CHUNK_NODES", chunk)
    model, graph, x, _, _ = remembering(name, {"k": 6, "heads": 2} if name == "s2gat" else {"k": 6})
    assert_close(model.eval()(graph, x), model.train()(graph, x), 1e-7)


@pytest.mark.parametrize(("epochs", "passes"), [(1, 3), (8, 16), (16, 16)])
def test_a_short_run_renews_its_sums_within_an_epoch(epochs, passes, monkeypatch):
    set_exact_sums, calls = ControlVariates.set_exact_sums, []
    monkeypatch.setattr(ControlVariates, "set_exact_sums", lambda *given: calls.append(set_exact_sums(*given)))
    monkeypatch.setattr("zoo.trainers.sampled.STEPS_BETWEEN_PASSES", 1)
    zoo.train("s2gcn", labelled_graph(), recipe="plain", settings=SMALL | MODES["neighbor"] | {"train.epochs": epochs})
    assert len(calls) == passes
