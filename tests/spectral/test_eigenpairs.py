import tracemalloc

import dgl
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from tests.graphs import assert_close, cycle, graph_of, laplacian, path, random_graph, union
from zoo.spectral import eigenpairs

SOLVERS = ["auto", "dense", "shift-invert", "block"]


def assert_eigenpairs(graph, pairs, q=0.0, tolerance=1e-4):
    values, vectors = pairs.values.numpy(), pairs.vectors.numpy()
    assert np.abs(laplacian(graph, q) @ vectors - vectors * values).max(initial=0) < tolerance
    assert_close(vectors.conj().T @ vectors, np.eye(len(values)), tolerance)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("q", [0.0, 0.02])
@pytest.mark.parametrize("band", ["lowest", "highest", 0.6])
def test_every_solver_finds_the_band(solver, q, band, monkeypatch):
    monkeypatch.setattr("zoo.spectral.subspace.CACHED_NODES", 100)  # the block solver reorders the nodes
    graph = random_graph(150, 300)
    everything = np.linalg.eigvalsh(laplacian(graph, q))
    centre = {"lowest": 0, "highest": 2}.get(band, band)
    pairs = eigenpairs(graph, 8, q, band=band, solver=solver)
    assert_close(pairs.values, np.sort(everything[np.argsort(np.abs(everything - centre))[:8]]), 1e-6)
    assert_eigenpairs(graph, pairs, q)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("q", [0.0, 0.02])
@pytest.mark.parametrize("graph", [random_graph(150, 300), path(150, both_ways=False)], ids=["random", "path"])
def test_every_solver_finds_the_regularised_spectrum(solver, q, graph):
    matrix = laplacian(graph, q, regularisation=0.5)
    expected = np.linalg.eigvalsh(matrix)[:8]
    values, vectors = (part.numpy() for part in eigenpairs(graph, 8, q, regularisation=0.5, solver=solver))
    assert_close(values, expected - expected[0], 1e-4)
    assert np.abs(matrix @ vectors - vectors * expected).max() < 1e-4


def test_each_component_is_regularised_by_its_own_mean_degree():
    parts = random_graph(20, 100), random_graph(25, 5, 1)
    spectra = [np.linalg.eigvalsh(laplacian(part, regularisation=1.0)) for part in parts]
    expected = np.sort(np.concatenate([values - values[0] for values in spectra]))
    assert_close(eigenpairs(union(*parts), 12, regularisation=1.0).values, expected[:12])


def test_regularisation_keeps_the_eigenvectors_off_dangling_paths():
    rng = np.random.default_rng(0)
    inside = [(u, v) for half in (0, 100) for u, v in rng.integers(100, size=(600, 2)) + half]
    across = rng.integers(100, size=(100, 2)) + np.array([0, 100])
    tails = [(node - 1 if node % 10 else node - 200, node) for node in range(200, 240)]
    graph = graph_of([*inside, *map(tuple, across), *tails], both_ways=True)
    plain, regularised = (eigenpairs(graph, 2, regularisation=tau).vectors[:, 1] for tau in (0.0, 1.0))
    assert plain[200:].square().sum() > 0.9 > 0.01 > regularised[200:].square().sum()
    assert (regularised[:100] * regularised[0] > 0).all() and (regularised[100:200] * regularised[0] < 0).all()


def test_the_block_solver_stops_at_its_tolerance():
    graph = random_graph(600, 1500)

    def residual(tolerance):
        values, vectors = (part.numpy() for part in eigenpairs(graph, 8, solver="block", tolerance=tolerance))
        return np.linalg.norm(laplacian(graph) @ vectors - vectors * values, axis=0).max()

    assert residual(1e-5) < 2e-5 < residual(0.05) < 0.05


@pytest.mark.parametrize("solver", SOLVERS)
def test_ten_paths_have_ten_zeros(solver):
    pairs = eigenpairs(union(*[path(30)] * 10), 10, solver=solver)
    assert pairs.values.tolist() == [0] * 10


@pytest.mark.parametrize("solver", SOLVERS)
def test_no_copy_of_a_repeated_eigenvalue_is_missed_in_a_connected_graph(solver):
    """Eight equal legs on one body give each eigenvalue seven times, which plain Lanczos misses."""
    legs = [(0 if step == 0 else 20 * leg + step, 20 * leg + step + 1) for leg in range(8) for step in range(20)]
    graph = graph_of(legs, both_ways=True)
    assert_close(eigenpairs(graph, 16, solver=solver).values, np.linalg.eigvalsh(laplacian(graph))[:16], 1e-5)


@pytest.mark.parametrize("solver", ["auto", "shift-invert"])
def test_a_path_of_30_000_nodes(solver):
    graph = path(30_000)
    tracemalloc.start()
    values = eigenpairs(graph, 10, solver=solver).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(values, 1 - np.cos(np.pi * np.arange(10) / 29_999), rtol=1e-3)
    assert peak < 2e8


@pytest.mark.parametrize("q", [0.0, 1e-4, 0.1])
def test_the_closed_form_holds_for_any_numbering_and_any_directions(q):
    order = np.random.default_rng(0).permutation(40)
    edges = [(order[i], order[i + 1])[:: 1 if i % 3 else -1] for i in range(39)]
    graph = graph_of([*edges, edges[5][::-1]])
    pairs = eigenpairs(graph, 12, q)
    assert_close(pairs.values, np.linalg.eigvalsh(laplacian(graph, q))[:12], 1e-10)
    assert_eigenpairs(graph, pairs, q, 1e-10)


def test_magnetic_spectrum_of_a_directed_path():
    assert_close(eigenpairs(path(3, both_ways=False), 3, q=0.1).values, [0, 1, 2])


def test_a_repeated_eigenvalue_at_the_cut_goes_whole():
    assert eigenpairs(cycle(20), 2).values.tolist() == [0]
    assert len(eigenpairs(cycle(20), 2, whole_eigenspaces=False).values) == 2


def test_more_components_than_k_falls_back_to_the_largest_and_says_so(capsys):
    values, vectors = eigenpairs(union(path(3), path(9), path(4), path(2)), 2)
    assert_close(values, [0, 1 - np.cos(np.pi / 8)])
    assert not vectors[:3].any() and not vectors[12:].any()
    assert "largest component" in capsys.readouterr().err


def test_random_walk_vectors():
    graph = random_graph(30, 30, both_ways=True)
    values, vectors = (part.numpy() for part in eigenpairs(graph, 6, laplacian="rw"))
    root = graph.in_degrees().double().sqrt().numpy()
    assert_close(laplacian(graph) / root[:, None] * root @ vectors, vectors * values)
    assert_close(np.linalg.norm(vectors, axis=0), np.ones(6))


def test_weights_are_averaged_over_the_directions_that_exist():
    graph = random_graph(20, 60)
    graph.edata["weight"] = torch.rand(graph.num_edges(), dtype=torch.float64) + 0.1
    assert_eigenpairs(graph, eigenpairs(graph, 6, q=0.05), 0.05, 1e-10)


def test_a_solver_that_has_not_converged_raises(monkeypatch):
    monkeypatch.setattr("zoo.spectral.subspace.MOST_PRODUCTS", 3)
    with pytest.raises(zoo.ZooError, match="did not converge"):
        eigenpairs(random_graph(300, 300), 5, solver="block")


def test_work_that_cannot_fit_is_refused_with_an_estimate(monkeypatch):
    monkeypatch.setattr("zoo.utils.memory.free_memory", lambda: 10**9)
    with pytest.raises(zoo.ZooError, match=r"needs about 16\.0 GB, and 1\.0 GB is free"):
        eigenpairs(cycle(20_000), 5, solver="dense")


def test_a_batch_is_refused():
    with pytest.raises(zoo.ZooError, match="not a batch"):
        eigenpairs(dgl.batch([path(3), path(3)]), 2)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), max_size=16), st.sampled_from([0.0, 0.1]), st.booleans()
)
def test_odd_graphs_have_their_whole_spectrum(edges, q, narrow_ids):
    """No edges, loops, repeated edges, isolated nodes, several components."""
    graph = graph_of(edges, 9)
    pairs = eigenpairs(graph.int() if narrow_ids else graph, 20, q)
    assert_close(pairs.values, np.linalg.eigvalsh(laplacian(graph, q)), 1e-9)
    assert_eigenpairs(graph, pairs, q, 1e-9)


def test_the_block_solver_keeps_its_own_precision_under_autocast():
    graph = random_graph(300, 900)
    with torch.autocast("cpu", torch.bfloat16):
        found = zoo.spectral.eigenpairs(graph, 6, solver="block")
    assert_close(found.values, zoo.spectral.eigenpairs(graph, 6, solver="dense").values, 1e-6)
