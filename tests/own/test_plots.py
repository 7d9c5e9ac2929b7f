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


def test_runs_are_drawn_side_by_side_and_against_a_setting(command):
    def mean_of(model, k):
        settings = {"data.cluster_nodes": 20, "model.k": k}
        return zoo.train(model, "dsbm", epochs=2, splits=[0, 1], settings=settings, out=f"all/{model}{k}")["test_mean"]

    means = [mean_of("s2dirgcn", k) for k in (2, 6)]
    (axes,) = zoo.plot("scores", "all", by="model.k").axes
    assert any(line.get_xydata().tolist() == [[2, means[0]], [6, means[1]]] for line in axes.lines)
    mean_of("s2gcn", 2)
    names = {label.get_text() for label in zoo.plot("scores", "all").axes[0].get_yticklabels()}
    assert names == {"s2gcn", "s2dirgcn, model.k=2", "s2dirgcn, model.k=6"}
    legend = zoo.plot("curves", ["all/s2gcn2", "all/s2dirgcn2"]).axes[1].get_legend()
    assert {"s2gcn2", "s2dirgcn2"} <= {text.get_text() for text in legend.texts}
    assert "Unknown setting of these runs" in command("plot", "scores", "all", "--by=model.kk", code=2)


def test_the_curves_and_filters_of_a_plugins_row_in_a_comparison():
    @zoo.register_model("mine", zoo.GNNOptions)
    class Mine(zoo.nn.Body):
        def __init__(self, options, dims):
            super().__init__(options, dims)
            self.out_dim, self.spectral = dims.nodes, zoo.nn.SpectralLayer(dims.nodes, k=4)

        def forward(self, graph, x, edges):
            return self.spectral(graph.layer(-1), x)

    settings = {"data.cluster_nodes": 20, "train.epochs": 3}
    zoo.compare("dsbm", models=["mine"], trials=1, splits=[0], settings=settings, jobs=1, out="field")
    assert len(zoo.plot("curves", "field/mine").axes[0].lines[0].get_xdata()) == 3
    assert all(zoo.plot(kind, "field/mine").axes[0].has_data() for kind in ("filters", "spectrum"))


def test_a_drawn_filter_is_what_the_layer_does_to_an_eigenvector():
    found = subject(path(40), "s2gcn", layers=1, k=6, gate="none", cutoff=0.08)
    filters, (values, vectors) = measures.filters(found)["block 1"], zoo.spectral.eigenpairs(path(40), 6)
    layer, spectrum = found.model.body.blocks[0].spectral, found.spectrum
    x = vectors[:, [4]].float().expand(-1, 4)
    y = SpectralFilter.forward(layer, spectrum, x, found.model.body.eigenvalues(spectrum))
    drawn = [np.interp(values[4], filters.frequencies, gain) for gain in filters.gains.T]
    np.testing.assert_allclose((x * y).sum(0).detach(), drawn, atol=2e-3)


def test_the_influence_axis_is_labelled_with_its_values_within_one_decade():
    figure = zoo.plot("influence", "s2gcn.peptides-func", ["N[C@@H](Cc1ccccc1)C(=O)NCC(=O)O"])
    axis = figure.axes[0].yaxis
    assert [float(label.get_text()) for label in axis.get_ticklabels()] == pytest.approx(
        10 ** axis.get_ticklocs(), 0.01
    )
    assert np.ptp(axis.get_view_interval()) < 2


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
