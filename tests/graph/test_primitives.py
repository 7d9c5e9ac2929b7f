from functools import partial

import dgl
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import zoo
from tests.graphs import adjacency, assert_close, graph_of, path
from zoo.graph.adjacency import Adjacency, aggregate
from zoo.graph.kernels.block_diagonal import BlockDiagonal
from zoo.graph.kernels.graph_attention import graph_attention
from zoo.graph.packed import PackedGraphs


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=14))
def test_aggregation_on_odd_graphs(edges):
    graph = graph_of(edges, 6)
    matrix = Adjacency.of(PackedGraphs.from_dgl(graph).matrix(), edgewise=True)
    x = torch.randn(6, 2, 3, dtype=torch.float64, requires_grad=True)
    assert_close(aggregate(matrix, x), np.einsum("uv,uab->vab", adjacency(graph), x.detach()))
    weights = torch.rand(len(matrix.targets), dtype=torch.float64, requires_grad=True)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda *inputs: aggregate(matrix, *inputs) ** 2, (x, weights), fast_mode=True)
    assert_close(torch.func.vmap(partial(aggregate, matrix))(x[None], weights[None])[0], aggregate(matrix, x, weights))


@pytest.mark.parametrize("layout_for", ["cpu", "cuda"])
@pytest.mark.parametrize("shapes", [[(50, 30), (1, 1), (7, 0), (40, 35)], [(3, 2), (2, 2)], [(5, 3)]])
def test_block_diagonal_layouts(layout_for, shapes):
    blocks = [np.random.default_rng(0).normal(size=shape) for shape in shapes]
    matrix, dense = BlockDiagonal.of(blocks, torch.device(layout_for)), torch.block_diag(*map(torch.tensor, blocks))
    for product, expected in [(matrix.times, dense), (matrix.transposed_times, dense.T)]:
        x = torch.randn(expected.shape[1], 4, dtype=torch.float64, requires_grad=True)
        assert_close(product(x), expected @ x)
        assert torch.autograd.gradcheck(product, x, fast_mode=True)
        assert_close(torch.func.vmap(product)(x[None])[0], expected @ x)


def test_a_batch_survives_the_round_trip():
    batch = dgl.batch([path(2), path(1), path(3)])
    batch.edata["weight"] = torch.rand(batch.num_edges())
    back = PackedGraphs.from_dgl(batch).to_dgl()
    assert back.batch_num_nodes().tolist() == [2, 1, 3]
    assert_close(adjacency(back), adjacency(batch))


@pytest.mark.parametrize("weight", [-1.0, float("nan"), float("inf")])
def test_bad_weights_are_refused(weight):
    graph = path(2)
    graph.edata["weight"] = torch.tensor([1.0, weight])
    with pytest.raises(zoo.ZooError, match="finite number per edge"):
        PackedGraphs.from_dgl(graph)


@pytest.mark.parametrize("size", [1, 300], ids=["small scores", "scores whose exponentials overflow"])
def test_graph_attention_is_a_masked_softmax(size):
    weights = torch.rand(9, 9, dtype=torch.float64) * (torch.rand(9, 9) < 0.4) + torch.eye(9)
    matrix = Adjacency.of(sparse.csr_array(weights.float().numpy()), edgewise=True)
    x, s, t = inputs = [
        torch.randn(shape).mul(scale).requires_grad_() for shape, scale in [((9, 3), 1), (9, size), (9, size)]
    ]
    dense = (torch.nn.functional.leaky_relu(s + t[:, None], 0.2) + weights.log()).softmax(1).float() @ x
    found, direction = graph_attention(matrix, x, s, t, None), torch.randn(9, 3)
    ours, theirs = ([y, *torch.autograd.grad(y, inputs, direction)] for y in (found, dense))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
