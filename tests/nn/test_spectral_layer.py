"""The spectral layer against its formula, and the claims of the S²GNN paper."""

import doctest
from dataclasses import replace

import dgl
import numpy as np
import pytest
import torch
from torch.nn import functional

import zoo
from tests.graphs import assert_close, cycle, laplacian, path, random_graph, randomise, relabelled, union
from zoo.graph.kernels.block_diagonal import BlockDiagonal
from zoo.models.s2gnn.eigenvalues import window
from zoo.nn import SpectralLayer

VARIANTS = [
    {},
    {"gate": "none", "window": "exp"},
    {"spectral_norm": True, "spectral_net": "silu_mix", "spectral_net_layers": 2},
    {"filter": "attention", "spectral_net": "silu"},
    {"rescale": "nacos", "cutoff": 5, "filters": 3, "gate_ratio": 0.5},
    {"laplacian": "rw"},
    {"band": "highest"},
    {"band": 0.9},
    {"regularisation": 0.3, "rescale": "band", "gain": 4},
]


def make(channels=8, **options):
    return randomise(SpectralLayer(channels, **options).double())


def features(size, channels=8):
    return torch.randn(size, channels, dtype=torch.float64)


@pytest.mark.parametrize("q", [0.0, 0.03])
@pytest.mark.parametrize("cutoff", [0.4, 3.0])
def test_equals_the_dense_complex_formula(q, cutoff):
    graph, x, layer = random_graph(25, 12), features(25), make(k=9, q=q, cutoff=cutoff, gaussians=7)
    values, vectors = map(torch.from_numpy, np.linalg.eigh(laplacian(graph, q)))
    position, values, vectors = values[:9] / min(values[9], cutoff), values[:9], vectors[:, :9].to(torch.complex128)
    gated = sum(unit * x * functional.silu(gate(x)) for unit, gate in zip((1 + 0j, 1j), layer.core.gates, strict=False))
    gaussians = torch.exp(-((values[:, None] * 6 / cutoff - torch.arange(7)) ** 2) / 2)
    taper = torch.where(position <= 0.5, 1, torch.sin(torch.pi * position)) * (position < 1)
    y = vectors @ (layer.core.filter(gaussians) * taper[:, None] * (vectors.mH @ gated))
    merged = layer.core.merge[0] * y.real + layer.core.merge[1] * y.imag if q else y.real
    assert_close(layer(graph, x), x + merged)


def test_a_band_is_stretched_over_the_gaussians_and_the_gain_multiplies_the_filter():
    graph, x = random_graph(25, 12), features(25)
    layer = make(k=9, regularisation=0.5, rescale="band", gain=3, gaussians=7, gate="none", window="none")
    values, vectors = map(torch.from_numpy, np.linalg.eigh(laplacian(graph, regularisation=0.5)))
    position = (values[:9] - values[0]) / (values[9] - values[0])
    gaussians = torch.exp(-((6 * position[:, None] - torch.arange(7)) ** 2) / 2)
    assert_close(layer(graph, x), x + vectors[:, :9] @ (3 * layer.core.filter(gaussians) * (vectors[:, :9].T @ x)))


def with_basis(graph, vectors):
    columns = torch.view_as_real(vectors).flatten(1) if vectors.is_complex() else vectors
    basis = BlockDiagonal.of([columns.contiguous().numpy()], torch.device("cpu"))
    return replace(graph, spectrum=replace(graph.spectrum, basis=basis))


@pytest.mark.parametrize("options", VARIANTS[:6], ids=str)
@pytest.mark.parametrize("q", [0.0, 0.05])
def test_sign_phase_and_rotation_inside_an_eigenspace_do_not_matter(options, q):
    """A 20-cycle has the eigenvalue 0 once and 0.048943 twice."""
    graph, x, layer = cycle(20), features(20), make(k=3, q=q, **options)
    values, vectors = zoo.spectral.eigenpairs(graph, 3, q)
    assert_close(values, [0, 0.048943, 0.048943], 1e-4)
    rotation = torch.linalg.qr(torch.randn(2, 2, dtype=vectors.dtype))[0]
    change = torch.block_diag(torch.tensor([[np.exp(0.7j) if q else -1.0]], dtype=vectors.dtype), rotation)
    spectrum = layer.prepare(graph)
    assert_close(layer(with_basis(spectrum, vectors @ change), x), layer(spectrum, x))


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("k", [2, 3, 4])
def test_relabelling_does_not_matter_even_where_k_cuts_an_eigenspace(options, k):
    x, layer = features(20), make(k=k, **options)
    graph, order = relabelled(cycle(20))
    assert_close(layer(graph, x[order]), layer(cycle(20), x)[order], 1e-6)


@pytest.mark.parametrize("options", VARIANTS, ids=str)
@pytest.mark.parametrize("q", [0.0, 0.01])
def test_graphs_smaller_than_k_in_a_batch(options, q):
    graphs, layer = [path(1), path(2), random_graph(20, 5)], make(k=150, q=q, **options)
    parts = [features(graph.num_nodes()) for graph in graphs]
    assert_close(layer(dgl.batch(graphs), torch.cat(parts)), torch.cat(list(map(layer, graphs, parts))))


def test_one_eigenvector_is_a_virtual_node():
    graph, x = random_graph(30, 20, both_ways=True), features(30)
    layer = make(k=1, laplacian="rw", gate="none", window="none", residual=False)
    response = layer.core.response(layer.eigenvalues(layer.prepare(graph).spectrum).features)
    assert_close(layer(graph, x), (response * x.mean(0)).expand(30, -1))


def test_the_encoding_separates_regular_graphs_that_message_passing_cannot():
    ring, triangles, x = cycle(6), union(cycle(3), cycle(3)), torch.ones(6, 1, dtype=torch.float64)
    plain, encoded = (zoo.create_model("gcn", 1, 4, "graph", **o).double() for o in ({}, {"pe": "add", "k": 6}))
    assert_close(plain(ring, x), plain(triangles, x))
    assert (encoded(ring, x) - encoded(triangles, x)).abs().max() > 1e-3


def influence(model, size):
    """How much all of a path's first half, summed, moves with its last node."""
    x = torch.ones(size, 2, dtype=torch.float64, requires_grad=True)
    model(path(size), x)[: size // 2].sum().backward()
    return x.grad[-1].norm().item()


def test_sensitivity_does_not_vanish_along_a_path():
    """The paper's bound: the influence on one far node falls only as 1 / edges, however far away it is."""
    spectral = randomise(zoo.create_model("s2gcn", 2, 1, hidden=8, layers=2, k=1).double())
    near, far = influence(spectral, 20), influence(spectral, 2000)
    assert near > 1e-4
    assert far > near / 2
    assert influence(zoo.create_model("gcn", 2, 1, hidden=8, layers=2).double(), 20) == 0


def test_only_the_periodic_window_reopens():
    position = torch.tensor([0.0, 0.5, 0.75, 1.0, 1.5, 2.5])
    assert_close(window(position, "tukey"), [1, 1, 0.5**0.5, 0, 0, 0], 1e-6)
    assert_close(window(position, "tukey-periodic"), [1, 1, 0.5**0.5, 0, 0, 1], 1e-6)


def test_zero_start_is_the_identity():
    x = torch.randn(9, 4)
    assert torch.equal(SpectralLayer(4, k=3, zero_start=True)(cycle(9), x), x)


@pytest.mark.parametrize("q", [0.0, 0.05])
@pytest.mark.parametrize("options", VARIANTS[:5], ids=str)
def test_gradients_match_finite_differences(q, options):
    layer = make(4, k=3, q=q, **options)
    spectrum = layer.prepare(dgl.batch([random_graph(6, 2), path(3)]))
    names, weights = zip(*layer.named_parameters(), strict=True)

    def run(x, *values):
        return torch.func.functional_call(layer, dict(zip(names, values, strict=True)), (spectrum, x))

    assert torch.autograd.gradcheck(run, (features(9, 4).requires_grad_(), *weights), fast_mode=True)


@pytest.mark.parametrize("layer", [zoo.nn.SpectralLayer, zoo.nn.FractionalODE])
def test_docstring_example_runs(layer):
    (example,) = doctest.DocTestFinder(recurse=False).find(layer)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed
