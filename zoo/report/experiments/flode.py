"""The figures of FLODE's paper. Each function draws one, and measures what it claims."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.sparse import linalg as sparse_linalg

from zoo.datasets.catalog import load_dataset
from zoo.graph.foreign import as_dgl
from zoo.graph.matrices import normalised
from zoo.models.flode.ode import FractionalODE, fractional_power
from zoo.report.experiments.running import Checkpoints
from zoo.report.experiments.table import Finding
from zoo.report.figures import BLUE, GREY
from zoo.report.scores_figure import ScorePoint, draw_scores
from zoo.runs.predictors.loading import load_network, load_pretrained
from zoo.runs.predictors.predictor import Query

PUBLISHED_RADII = {"chameleon": 0.94, "squirrel": 0.89}


def _cycle(size: int) -> Any:
    nodes = torch.arange(size)
    return as_dgl(torch.stack([nodes.repeat(2), torch.cat([nodes.roll(1), nodes.roll(-1)])]))


def energy_limit(figure: Figure, *_: Any) -> Finding:
    """Solve the heat equation on a cycle. The sign of W and of α decide which frequency comes to dominate."""
    graph, axes, errors = _cycle(8), figure.subplots(), []
    x = torch.randn(8, 1, generator=torch.Generator().manual_seed(0)).double()
    for exponent, weight in (1.0, -1.0), (1.0, 1.0), (-1.0, -1.0), (-1.0, 1.0):
        ode = FractionalODE(1, 300, exponent=exponent, step=0.1).double().requires_grad_(False)
        ode.weight.fill_(weight)
        energies, dominant = ode.energies(graph, x), ode.dominant_eigenvalue(ode.prepare(graph))
        assert dominant is not None
        errors.append(abs(float(energies[-1]) - (1 - dominant) / 2))
        (line,) = axes.plot(energies, label=f"α = {exponent:g}, W = {weight:g}")
        axes.axhline((1 - dominant) / 2, color=line.get_color(), linestyle=":")
    axes.set(xlabel="step", ylabel="Dirichlet energy; dotted, the theorem's limit")
    axes.legend()
    return Finding(f"Four choices of α and W end within {max(errors):.0e} of their limits", max(errors) < 1e-3)


def virtual_edges(figure: Figure, *_: Any) -> Finding:
    graph, farthest = _cycle(8), {}
    figure.set_size_inches(10, 3.6)
    for axes, exponent in zip(figure.subplots(1, 3), (1.0, 0.5, -0.5), strict=True):
        matrix = fractional_power(FractionalODE(8, 1).prepare(graph), torch.eye(8), torch.tensor(exponent))
        axes.imshow(matrix, cmap="RdBu_r", vmin=-0.6, vmax=0.6)
        axes.set(title=f"L^α on a cycle of 8 nodes, α = {exponent:g}")
        farthest[exponent] = float(matrix[0, 3].abs())
    text = f"Nodes three hops apart have the weight {farthest[1.0]:.2f} at α = 1, and {farthest[0.5]:.2f} at α = 0.5"
    return Finding(text, farthest[1.0] < 1e-5 < 0.01 < farthest[0.5])


def directed_spectra(figure: Figure, _: Checkpoints, data_dir: Path | None) -> Finding:
    radii = {}
    for axes, name in zip(figure.subplots(1, 2), PUBLISHED_RADII, strict=True):
        operator = normalised(load_dataset(name, data_dir=data_dir).graphs.matrix())
        values = sparse_linalg.eigs(operator, 100, v0=np.ones(operator.shape[0]), return_eigenvectors=False)
        radii[name], circle = np.abs(values).max(), np.exp(2j * np.pi * np.linspace(0, 1, 200))
        axes.plot(circle.real, circle.imag, color=GREY)
        axes.plot(values.real, values.imag, ".", color=BLUE)
        axes.set(title=f"{name}: the 100 largest eigenvalues", aspect="equal")
    text = "The largest eigenvalue is " + " and ".join(f"{radius:.2f} on {name}" for name, radius in radii.items())
    return Finding(text, all(abs(radii[name] - published) < 0.01 for name, published in PUBLISHED_RADII.items()))


def learned_exponents(figure: Figure, checkpoints: Checkpoints, *_: Any) -> Finding:
    """The first arm is the heterophilous graph."""
    exponents = {
        label: [load_pretrained(path).body.ode.exponent.item() for path in paths]
        for label, paths in checkpoints.items()
    }
    draw_scores(figure.subplots(), [ScorePoint(label, None, found) for label, found in exponents.items()], "learned α")
    heterophilous, *others = exponents.values()
    text = "The mean α is " + ", ".join(f"{np.mean(found):.2f} on {label}" for label, found in exponents.items())
    return Finding(text, max(heterophilous) < min(map(min, others)))


def dominant_frequencies(figure: Figure, checkpoints: Checkpoints, data_dir: Path | None) -> Finding:
    """The first arm is the heterophilous graph. A negative eigenvalue of L is a high frequency."""
    found: dict[str, list[float]] = {}
    for label, paths in checkpoints.items():
        predictors = list(map(load_network, paths))
        graph = predictors[0].read(None, Query(data_dir=data_dir)).dataset.graph
        odes = [predictor.model.body.ode for predictor in predictors]
        found[label] = [ode.dominant_eigenvalue(ode.prepare(graph)) for ode in odes]
    points = [ScorePoint(label, None, values) for label, values in found.items()]
    draw_scores(figure.subplots(), points, "dominant eigenvalue")
    heterophilous, *others = found.values()
    counts = (f"{sum(value < 0 for value in values)} of {len(values)} on {label}" for label, values in found.items())
    text = f"A high frequency dominates in {', '.join(counts)}"
    return Finding(text, max(heterophilous) < 0 < min(map(min, others)))
