"""The global layers on PyG's graphs, and with a user's own response."""

import dgl
import pytest
import torch
from torch_geometric.data import Batch, Data

import zoo
from tests.graphs import random_graph


@pytest.mark.parametrize(
    "make",
    [
        lambda: zoo.nn.SpectralLayer(3, k=4),
        lambda: zoo.nn.FractionalODE(3, 2),
        lambda: zoo.nn.FractionalODE(3, 2, rank=0),
    ],
)
def test_pyg_graphs_give_what_dgl_graphs_give(make):
    layer, graphs = make(), [random_graph(9, 25, 0), dgl.add_nodes(random_graph(12, 30, 1), 1)]
    for graph in graphs:
        graph.edata["weight"] = 0.5 + torch.rand(graph.num_edges())
    items = [
        Data(edge_index=torch.stack(g.edges()), edge_weight=g.edata["weight"], num_nodes=g.num_nodes()) for g in graphs
    ]
    batch, x = Batch.from_data_list(items), torch.randn(22, 3)
    torch.testing.assert_close(layer(batch, x), layer(dgl.batch(graphs), x))
    torch.testing.assert_close(layer(items[1], x[9:]), layer(graphs[1], x[9:]))
    for graph in graphs:
        del graph.edata["weight"]
    shuffled = batch.edge_index[:, torch.randperm(batch.num_edges)]
    torch.testing.assert_close(layer(layer.prepare(shuffled, batch=batch.batch), x), layer(dgl.batch(graphs), x))
    torch.testing.assert_close(layer(items[1].edge_index, x[9:]), layer(graphs[1], x[9:]))
    with pytest.raises(zoo.ZooError, match=r"\[2, edges\]"):
        layer(shuffled.T, x)


@pytest.mark.parametrize("width", [1, 3])
def test_an_own_response_is_the_dense_filter_and_learns(width):
    response, x = torch.nn.Linear(1, width), torch.randn(10, 3)
    layer = zoo.nn.SpectralLayer(3, k=4, response=response, gate="none", window="none", residual=False)
    adjacency = torch.diag(torch.ones(9), 1) + torch.diag(torch.ones(9), -1)
    roots = adjacency.sum(0).rsqrt()
    values, vectors = torch.linalg.eigh(torch.eye(10) - roots[:, None] * adjacency * roots)
    expected = vectors[:, :4] @ (response(values[:4, None]) * (vectors[:, :4].T @ x))
    torch.testing.assert_close(layer(adjacency.nonzero().T, x), expected, atol=1e-5, rtol=1e-4)
    assert list(layer.parameters()) == list(response.parameters())
    with pytest.raises(zoo.ZooError, match=r"not \[4, 2\]"):
        zoo.nn.SpectralLayer(3, k=4, response=torch.nn.Linear(1, 2))(adjacency.nonzero().T, x)
