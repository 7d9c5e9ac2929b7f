"""The layers against outputs of the papers' own code."""

from pathlib import Path

import numpy as np
import pytest
import torch

import zoo
from tests.graphs import assert_close, graph_of
from zoo.nn import FractionalODE, SpectralLayer

GOLDEN = Path(__file__).parents[1] / "golden"
TOLERANCE = 1e-4
MAGNETIC = {"k": 10, "q": 0.02}
SPECTRA = {"s2-real": {"k": 16}, "s2-magnetic": MAGNETIC, "s2-normalised": MAGNETIC}
FILTERS = {
    "s2-real": {"gate_ratio": 0.25, "filters": 20, "filter_ratio": 0.2, "cutoff": 0.7},
    "s2-magnetic": {"rescale": "nacos", "cutoff": 4, "window": "exp", "spectral_net": "silu_mix", "filter_ratio": 0.2},
    "s2-normalised": {
        "gate": "none",
        "cutoff": 0.5,
        "window": "none",
        "spectral_norm": True,
        "spectral_net": "silu_mix",
        "filter_ratio": 0.25,
    },
}
SPATIAL = {
    "s2-real": {"spatial": "gcn"},
    "s2-magnetic": {"spatial": "dirgcn"},
    "s2-normalised": {
        "spatial": "dirgcn",
        "dir_norm": "gcn",
        "dir_join": "mean",
        "activation": "relu",
        "residual": False,
    },
}


def load(name):
    with np.load(GOLDEN / f"{name}.npz") as file:
        arrays = {key: torch.as_tensor(file[key]) for key in file}
    return graph_of(arrays["edges"].numpy()), arrays


def load_weights(module, arrays, names):
    """Strict, so a weight that either side lacks is an error."""
    module.load_state_dict({ours: arrays[theirs] for theirs, ours in names.items() if theirs in arrays})


@pytest.mark.parametrize("name", ["flode-directed", "flode-undirected"])
@pytest.mark.parametrize("equation", ["heat", "schrodinger"])
@pytest.mark.parametrize("row_norm", [False, True])
def test_flode(name, equation, row_norm):
    graph, arrays = load(name)
    ode = FractionalODE(6, 4, equation, row_norm=row_norm)
    step, weight = arrays[f"{equation}_h"], arrays[f"{equation}_w"]
    if equation == "schrodinger":
        step, weight = (torch.view_as_real(value.to(torch.complex64)) for value in (step, weight))
    ode.load_state_dict({"exponent": arrays["alpha"][None], "step": step[None], "weight": weight[None]})
    start = arrays[f"{equation}_x0"]

    assert_close(ode.prepare(graph).values.abs(), arrays["singular_values"], TOLERANCE)
    assert_close(ode(graph, start), arrays[f"{equation}_out" + ("_rownorm" if row_norm else "")], TOLERANCE)
    if not row_norm:
        assert_close(ode.energies(graph, start), arrays[f"{equation}_energy"], TOLERANCE)


@pytest.mark.parametrize("name", SPECTRA)
def test_spectrum_and_encoding(name):
    graph, arrays = load(name)
    options = SPECTRA[name] | {"whole_eigenspaces": False}
    assert_close(zoo.spectral.eigenpairs(graph, **options).values, arrays["eigenvalues"], TOLERANCE)
    encoding = zoo.create_model("gcn", 1, 1, pe="add", **options).prepare(graph).pe
    assert_close(torch.complex(*encoding.chunk(2, 1)) if "q" in options else encoding, arrays["pe"], TOLERANCE)


@pytest.mark.parametrize("name", SPECTRA)
def test_spectral_layer(name):
    graph, arrays = load(name)
    layer = SpectralLayer(arrays["x"].shape[1], gaussians=12, whole_eigenspaces=False, **SPECTRA[name], **FILTERS[name])
    if "merge_re" in arrays:
        arrays["merge"] = torch.stack([arrays["merge_re"], arrays["merge_im"]])
    net = f"stages.{int('norm_alpha' in arrays)}"
    names = {"merge": "merge", "norm_alpha": "stages.0.alpha", "norm_beta": "stages.0.beta"}
    names |= {"gate_down": "gates.0.0.weight", "filter_down": "filter.0.weight", "net_weight": f"{net}.linear.weight"}
    maps = {"gate": "gates.0.1", "gate_re": "gates.0.0", "gate_im": "gates.1.0", "filter": "filter.1"}
    for theirs, ours in (maps | {"net_mix": f"{net}.mix"}).items():
        names |= {f"{theirs}_weight": f"{ours}.weight", f"{theirs}_bias": f"{ours}.bias"}
    load_weights(layer.core, arrays, names)
    assert_close(layer(graph, arrays["x"]), arrays["spectral_out"], TOLERANCE)


@pytest.mark.parametrize("name", SPATIAL)
def test_spatial_layer(name):
    graph, arrays = load(name)
    width = arrays["x"].shape[1]
    model = zoo.create_model("gcn", width, 1, hidden=width, direction="forward", **SPATIAL[name])
    layer = model.body.blocks[0].spatial
    sides = {"spatial": "", "spatial_forward": "from_successors.", "spatial_backward": "from_predecessors."}
    names = {f"{theirs}_{kind}": ours + kind for theirs, ours in sides.items() for kind in ("weight", "bias")}
    load_weights(layer.convolution, arrays, names)
    assert_close(layer(model.prepare(graph), arrays["x"])[0], arrays["spatial_out"], TOLERANCE)
