from pathlib import Path

import numpy as np
import pytest
import torch

import zoo
from tests.graphs import normalised_adjacency, path, random_graph, randomise
from tests.own_files import read_own
from zoo.datasets.custom.options import CustomOptions
from zoo.models.s2gnn.filter import SpectralFilter
from zoo.report import measures

TINY = ["--dataset=dsbm", "--set=data.cluster_nodes=20", "--epochs=3", "--splits=0,1", "--out=run"]


def subject(graph, name, **options):
    graph.ndata.update({"feat": torch.randn(graph.num_nodes(), 3), "label": graph.nodes() % 2})
    model = randomise(zoo.create_model(name, 3, 2, hidden=4, **options), 0.1).eval()
    return measures.Subject(model, read_own(graph, CustomOptions()), 0)


@pytest.mark.parametrize(
    ("model", "kinds", "refused"),
    [
        ("s2dirgcn", ["curves", "filters", "spectrum", "influence"], "energy"),
        ("flode-schrodinger", ["energy", "variance", "influence"], "filters"),
    ],
)
def test_each_picture_is_drawn_or_says_what_it_needs(command, model, kinds, refused):
    command("run", f"--model={model}", *TINY)
    for kind in kinds:
        command("plot", kind, "run")
        assert Path(f"{kind}.png").read_bytes().startswith(b"\x89PNG")
    assert "This picture needs" in command("plot", refused, "run", code=2)
    assert "no node 100" in command("plot", "influence", "run", "--node=100", code=2)
    assert "Did you mean 'curves'" in command("plot", "curve", "run", code=2)


def test_a_drawn_filter_is_what_the_layer_does_to_an_eigenvector():
    found = subject(path(40), "s2gcn", layers=1, k=6, gate="none", cutoff=0.08)
    filters, (values, vectors) = measures.filters(found), zoo.spectral.eigenpairs(path(40), 6)
    layer, spectrum = found.model.body.blocks[0].spectral, found.spectral()[2]
    x = vectors[:, [4]].float().expand(-1, 4)
    y = SpectralFilter.forward(layer, spectrum, x, found.model.body.eigenvalues(spectrum))
    drawn = [np.interp(values[4], filters.frequencies, gain) for gain in filters.gains[1].T]
    np.testing.assert_allclose((x * y).sum(0).detach(), drawn, atol=2e-3)


def test_the_spectrum_of_a_path():
    values, kept = measures.spectrum(subject(path(40), "s2gcn", k=6))
    np.testing.assert_allclose(values, 1 - np.cos(np.pi * np.arange(12) / 39), atol=1e-9)
    assert kept == 6


def test_explained_variance_follows_the_singular_values():
    graph = random_graph(20, 40)
    squares = np.linalg.svd(normalised_adjacency(graph), compute_uv=False) ** 2
    shares = measures.explained_variance(subject(graph, "flode-heat", rank=12))
    np.testing.assert_allclose(shares, squares.cumsum()[:12] / squares.sum(), atol=1e-5)


@pytest.mark.parametrize("name", ["flode-heat", "flode-schrodinger"])
@pytest.mark.parametrize("exponent", [1.0, -0.3])
def test_the_energy_ends_at_the_dominant_frequency(name, exponent):
    torch.manual_seed(1)
    graph, ode = (
        random_graph(9, 8),
        zoo.nn.FractionalODE(2, 1500, name[6:], "sum", exponent=exponent, step=0.05).double(),
    )
    energy = ode.energies(graph, torch.randn(9, 2))[-1].item()
    assert energy == pytest.approx((1 - ode.dominant_eigenvalue(ode.prepare(graph))) / 2, abs=0.01)


def test_influence_ends_with_message_passing_but_not_with_a_spectral_layer():
    local, spectral = (measures.influence(subject(path(12), name, layers=2), "0") for name in ("gcn", "s2gcn"))
    assert local.hops.tolist() == list(range(12))
    assert (local.sizes > 0).tolist() == [True] * 3 + [False] * 9
    assert (spectral.sizes > 0).all()
