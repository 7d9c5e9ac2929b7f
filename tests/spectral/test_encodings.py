import numpy as np
import pytest

import zoo
from tests.graphs import adjacency, assert_close, cycle, path, random_graph, relabelled


def prepared(graph, **options):
    return zoo.create_model("gcn", 1, 1, **options).double().prepare(graph)


@pytest.mark.parametrize("q", [0.0, 0.05])
def test_the_spectral_encoding_ignores_the_basis_of_an_eigenspace(q):
    graph, order = relabelled(cycle(12))
    assert_close(prepared(graph, pe="add", k=7, q=q).pe, prepared(cycle(12), pe="add", k=7, q=q).pe[order])


def test_padding_does_not_dilute_the_encoding():
    exact, padded = (prepared(path(4), pe="add", k=k).pe for k in (4, 50))
    assert_close(padded[:, :4], exact)
    assert not padded[:, 4:].any()


@pytest.mark.parametrize("both_ways", [False, True])
def test_random_walk_encoding(both_ways, monkeypatch):
    monkeypatch.setattr("zoo.spectral.encodings.WALK_BLOCK_ENTRIES", 100)
    graph = random_graph(25, 60, both_ways=both_ways)
    matrix = adjacency(graph)
    walk = matrix / matrix.sum(1, keepdims=True).clip(1)
    expected = np.stack([np.linalg.matrix_power(walk, step).diagonal() for step in range(1, 7)], 1)
    assert_close(prepared(graph, rwse_dim=4, rwse_steps=6).rwse, expected)
