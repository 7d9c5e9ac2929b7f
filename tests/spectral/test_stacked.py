"""Small graphs together against one at a time, and the estimate of the random-walk encoding."""

import dgl
import numpy as np
import pytest
from scipy.sparse import csgraph

from tests.graphs import random_graph
from zoo.graph.packed import PackedGraphs
from zoo.spectral import subspace
from zoo.spectral.eigen import decompose
from zoo.spectral.encodings import return_probabilities
from zoo.spectral.jobs import laplacian_job, walk_job
from zoo.spectral.options import SpectrumOptions
from zoo.spectral.stacked import laplacian_stack, walk_stack

NODES = np.arange(9)
SHAPES = [(NODES, np.roll(NODES, 1)), (NODES[1:], NODES[:-1]), (NODES[1:], 0 * NODES[1:]), ([0, 1], [2, 3])]
SALTS = [([0, 1, 2, 4, 5, 6], [1, 2, 3, 5, 6, 4]), ([1, 2, 3, 5, 6, 7], [2, 3, 4, 6, 7, 8]), ([0, 2, 4], [1, 3, 5])]


def stack():
    members = [dgl.graph(ends, num_nodes=9) for ends in SHAPES + SALTS] + [random_graph(9, 12, n) for n in range(6)]
    return PackedGraphs.from_dgl(dgl.batch([dgl.to_bidirected(dgl.graph(g.edges(), num_nodes=9)) for g in members]))


@pytest.mark.parametrize("k", [1, 2, 4, 8, 9, 20])
@pytest.mark.parametrize("changes", [{}, {"largest_component": True}, {"smallest_component": 0.5}])
def test_spectra_of_a_stack(k, changes):
    graphs, options = stack(), SpectrumOptions(k=k, **changes)
    together = laplacian_stack(graphs, options, True, "float64")
    assert [found is None for found in together[:4]] == [False, False, False, True]
    for index, found in enumerate(together):
        wanted = laplacian_job(graphs.take(np.array([index])), options, True, "float64", "cpu")
        for name in found or ():
            ours, theirs = (m[name] @ m[name].T if name == "vectors" else m[name] for m in (found, wanted))
            np.testing.assert_allclose(ours, theirs, atol=1e-8)


def test_no_eigenvector_of_a_salt_spans_two_components():
    graphs = stack()
    together = laplacian_stack(graphs, SpectrumOptions(k=9), False, "float64")
    for index in range(len(SHAPES), len(SHAPES + SALTS)):
        labels = csgraph.connected_components(graphs.take(np.array([index])).matrix())[1]
        assert all(len(set(labels[abs(vector) > 1e-12])) == 1 for vector in together[index]["vectors"].T)


def test_walks_of_a_stack():
    graphs = PackedGraphs.from_dgl(dgl.batch([random_graph(9, 12, seed) for seed in range(4)]))
    for index, found in enumerate(walk_stack(graphs, 6, "float64")):
        np.testing.assert_allclose(
            found["returns"], walk_job(graphs.take(np.array([index])), 6, None, "float64")["returns"]
        )


def test_the_estimated_walks_keep_their_stated_error():
    matrix = PackedGraphs.from_dgl(dgl.add_reverse_edges(random_graph(1200, 1500))).matrix()
    errors = return_probabilities(matrix, 6, probes=100) - return_probabilities(matrix, 6)
    assert 0 < errors.std(0).max() <= 100**-0.5
    assert abs(errors.mean()) < 0.005


def test_a_long_solution_is_announced_with_the_setting_that_helps(monkeypatch, capsys):
    monkeypatch.setattr(subspace, "LONG_SECONDS", 0)
    decompose(PackedGraphs.from_dgl(random_graph(600, 3000)).matrix(), False, SpectrumOptions(k=8, solver="block"))
    assert "more minutes" in (said := capsys.readouterr().err)
    assert "model.k" in said
