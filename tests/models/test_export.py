"""Exports give the network's scores on graphs of any size."""

from pathlib import Path

import dgl
import numpy as np
import onnxruntime
import pytest
import torch

import zoo

SLOW = pytest.mark.slow
CASES = [
    ("s2dirgcn", {"pe": "add", "level": "graph", "marked": True}, ".onnx"),
    pytest.param("flode-schrodinger", {}, ".onnx", marks=SLOW),
    pytest.param("s2gat", {}, ".pt2", marks=SLOW),
    *(
        pytest.param(name, {"edge_dim": 2}, suffix, marks=SLOW)
        for name in zoo.list_models()
        for suffix in (".onnx", ".pt2")
        if name != "gps"
    ),
    pytest.param("flode-schrodinger", {"rank": 3, "mixing": "full", "shared": False}, ".onnx", marks=SLOW),
    pytest.param("s2gcn", {"filter": "attention", "spectral_norm": True, "virtual_node": True}, ".onnx", marks=SLOW),
]


def runner(path):
    if path.endswith(".onnx"):
        session = onnxruntime.InferenceSession(path)
        return lambda inputs: session.run(["scores"], inputs)[0]
    program = torch.export.load(path).module()
    return lambda inputs: program(**{name: torch.from_numpy(array) for name, array in inputs.items()}).numpy()


@pytest.mark.parametrize(("name", "options", "suffix"), CASES)
def test_an_export_takes_graphs_of_any_size(name, options, suffix):
    torch.manual_seed(0)
    model = zoo.create_model(name, 3, 2, hidden=8, layers=2, **options)
    zoo.export(model, f"model{suffix}")
    assert model.training
    run = runner(f"model{suffix}")
    for size, count in (1, 0), (2, 1), (9, 30), (150, 400):
        graph = dgl.graph(tuple(torch.randint(size, (2, count))), num_nodes=size)
        graph = dgl.to_bidirected(graph) if size == 9 else graph
        graph.ndata["marked"], graph.edata["feat"] = torch.arange(size) == 0, torch.randn(graph.num_edges(), 2)
        x = torch.randn(size, 3)
        expected = model.eval()(graph, x).detach()
        np.testing.assert_allclose(run(zoo.export_inputs(model, graph, x)), expected, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=SLOW) for name in ("s2gat", "s2dirgcn", "flode-schrodinger")]
)
def test_a_model_on_a_prepared_graph_compiles(name):
    model, x = zoo.create_model(name, 3, 2, hidden=8, layers=1).eval(), torch.randn(20, 3)
    graph = model.prepare(dgl.rand_graph(20, 60))
    torch.testing.assert_close(torch.compile(lambda x: model(graph, x), backend="aot_eager")(x), model(graph, x))


def test_an_export_that_gives_other_scores_is_not_written():
    model = zoo.create_model("mlp", 3, 2, hidden=8, layers=1)
    model.head.register_forward_hook(lambda *call: call[2] + torch.compiler.is_exporting())
    with pytest.raises(zoo.ZooError, match="differ from the network's"):
        zoo.export(model, "model.pt2")
    assert not Path("model.pt2").exists()


@pytest.mark.parametrize(
    ("name", "options", "path", "message"),
    [
        ("gcn", {}, "model.pt", "ends in .onnx or .pt2"),
        ("gps", {}, "model.onnx", "all pairs"),
        ("gcn", {"label_input": True}, "model.onnx", "known labels"),
    ],
)
def test_what_cannot_be_exported_is_refused(name, options, path, message):
    with pytest.raises(zoo.ZooError, match=message):
        zoo.export(zoo.create_model(name, 3, 2, **options), path)


def test_inputs_are_those_of_one_readable_graph():
    model = zoo.load_pretrained("s2gcn.peptides-func.fast")
    with pytest.raises(zoo.ZooError, match="is no SMILES"):
        zoo.export_inputs(model, "C(C")
    with pytest.raises(zoo.ZooError, match="one whole graph"):
        zoo.export_inputs(model, dgl.batch([dgl.rand_graph(5, 9)] * 2), torch.zeros(10, 9))
