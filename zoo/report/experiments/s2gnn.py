"""The figures of S²GNN's paper. Each function draws one, and measures what it claims."""

import math
import time
from pathlib import Path
from typing import Any

import dgl
import networkx as nx
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from zoo.datasets.catalog import load_dataset
from zoo.datasets.dataset import Dataset
from zoo.graph.foreign import as_dgl
from zoo.models.registry import create_model
from zoo.models.s2gnn.filter import SpectralLayer
from zoo.report import measures
from zoo.report.experiments.running import Checkpoints
from zoo.report.experiments.table import Finding
from zoo.report.figures import BLUE, GREY, ORANGE, histories
from zoo.runs.batches import batches
from zoo.runs.predictors.loading import load_pretrained
from zoo.spectral.api import eigenpairs

FEW_GRAPHS: dict[str, Any] = {"train_graphs": 2, "val_graphs": 2}


def _path(size: int) -> Tensor:
    return torch.stack([torch.arange(size - 1), torch.arange(1, size)])


def _fixed_filter(k: int, window: str) -> SpectralLayer:
    return SpectralLayer(1, k=k, response=torch.ones_like, gate="none", window=window, residual=False)


def ringing(figure: Figure, *_: Any) -> Finding:
    nodes = torch.arange(100)
    signal, axes = ((nodes >= 30) & (nodes < 70)).float()[:, None], figure.subplots()
    axes.plot(signal, color=GREY, label="signal")
    is_far, ripples = ((nodes - 29.5).abs() > 15) & ((nodes - 69.5).abs() > 15), {}
    for window, colour in ("none", ORANGE), ("tukey", BLUE):
        filtered = _fixed_filter(25, window)(_path(100), signal)
        ripples[window] = float((filtered - signal)[is_far].abs().max())
        axes.plot(filtered, color=colour, label=f"25 eigenpairs, window {window}")
    axes.set(xlabel="node of the path", ylabel="value")
    axes.legend()
    plain, damped = ripples.values()
    text = f"Over 15 nodes from a step, the ripple is {plain:.3f} without the window and {damped:.3f} with it"
    return Finding(text, damped < plain / 2)


def discontinuous_filter(figure: Figure, *_: Any) -> Finding:
    """Keep the eigenvalue 0 alone, as a virtual node does, and fit polynomials of the Laplacian to that filter."""
    values, vectors = (part.numpy() for part in eigenpairs(as_dgl(_path(21)), 21))
    wanted, axes, errors = (values == 0).astype(float), figure.subplots(), {}
    matrix = torch.cat([_fixed_filter(1, "none")(_path(21), column[:, None]) for column in torch.eye(21)], 1).numpy()
    exact = np.linalg.norm(matrix - np.outer(vectors[:, 0], vectors[:, 0]), 2)
    axes.plot(values, wanted, "o", color="black", label="the filter, and a spectral layer")
    for degree in 5, 10:
        polynomial, grid = np.polynomial.Chebyshev.fit(values, wanted, degree), np.linspace(0, 2, 400)
        errors[degree] = np.abs(polynomial(values) - wanted).max()
        axes.plot(grid, polynomial(grid), label=f"{degree} hops of message passing")
    axes.set(xlabel="eigenvalue λ", ylabel="gain")
    axes.legend()
    text = f"A spectral layer errs by {exact:.0e}, and the best polynomial of degree 10 by {errors[10]:.2f}"
    return Finding(text, bool(exact < 1e-5 and errors[10] > 0.1))


def regular_graphs(figure: Figure, *_: Any) -> Finding:
    """Count the outputs of an untrained GCN on the five connected 3-regular graphs of eight nodes."""
    graphs: list[Any] = []
    for graph in (nx.random_regular_graph(3, 8, seed) for seed in range(500)):
        if nx.is_connected(graph) and not any(nx.is_isomorphic(graph, other) for other in graphs):
            graphs.append(graph)
    batch, counts = dgl.batch(list(map(dgl.from_networkx, graphs))), []
    encodings: list[dict[str, Any]] = [{}, {"pe": "add", "k": 8}]
    for options in encodings:
        with torch.random.fork_rng([]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            outputs = create_model("gcn", 1, 8, "graph", **options).double()(batch, torch.ones(batch.num_nodes(), 1))
        counts.append(len(torch.pdist(outputs).gt(1e-8).nonzero()))
    figure.set_size_inches(10, 2.6)
    for axes, graph in zip(figure.subplots(1, len(graphs)), graphs, strict=True):
        nx.draw_kamada_kawai(graph, ax=axes, node_color=BLUE, edge_color=GREY, node_size=80)
    pairs = math.comb(len(graphs), 2)
    text = f"Of {pairs} pairs, a GCN tells {counts[0]} apart without the encoding and {counts[1]} with it"
    return Finding(text, counts == [0, pairs])


def decomposition_time(figure: Figure, *_: Any) -> Finding:
    sizes, axes, slowest = (100, 1000, 10_000, 50_000), figure.subplots(), {}
    rng = np.random.default_rng(0)
    for name, q in ("real", 0.0), ("Hermitian", 1e-5):
        seconds = []
        for size in sizes:
            graph, started = as_dgl(torch.from_numpy(rng.integers(size, size=(2, 5 * size))), size), time.process_time()
            eigenpairs(graph, 25, q, largest_component=True)
            seconds.append(time.process_time() - started)
        axes.plot(np.log10(sizes), np.log10(seconds), "o-", label=name)
        slowest[name] = seconds[-1]
    axes.set(xlabel="log₁₀ nodes, with five random edges each", ylabel="log₁₀ CPU seconds")
    axes.legend()
    return Finding(f"On {sizes[-1]:,} nodes, {slowest['real']:.0f} s real and {slowest['Hermitian']:.0f} s Hermitian")


def filters_on_clusters(figure: Figure, *_: Any) -> Finding:
    """Draw filters as the matrices V ĝ(λ) Vᵀ, and measure how much of their variance the clusters' blocks explain."""
    data = load_dataset("lr-cluster", **FEW_GRAPHS, test_graphs=2)
    subject = measures.Subject(load_pretrained("s2gcn.lr-cluster"), data, int(data.splits[0].test[0]))
    (bank,) = measures.filter_banks(subject.model)
    spectrum, labels = subject.spectrum, data.labels_of(np.array([subject.number]))
    gains, order = measures.gains(bank, spectrum), np.argsort(labels, kind="stable")
    vectors, members = spectrum.basis.dense().numpy()[order], np.eye(labels.max() + 1)[labels[order]]
    block_means = members @ np.linalg.pinv(members) @ vectors
    matrices = [((vectors * gain) @ vectors.T, (block_means * gain) @ block_means.T) for gain in gains.T]
    share = sum(blocks.var() for _, blocks in matrices) / sum(matrix.var() for matrix, _ in matrices)
    figure.set_size_inches(10, 3.8)
    for axes, channel in zip(figure.subplots(1, 3), np.argsort(-np.square(gains).sum(0)), strict=False):
        limit = np.quantile(np.abs(matrices[channel][0]), 0.99)
        axes.imshow(matrices[channel][0], cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set(title=f"channel {channel}", xlabel="nodes, sorted by cluster", xticks=[], yticks=[])
    return Finding(
        f"The 36 blocks of pairs of clusters explain {share:.0%} of the filters' variance", bool(share > 0.5)
    )


def convergence(figure: Figure, checkpoints: Checkpoints, *_: Any) -> Finding:
    axes, curves = figure.subplots(), {}
    for label, paths in checkpoints.items():
        runs = [[entry["val"]["balanced-accuracy"] for entry in histories(path.parent)[0].epochs] for path in paths]
        curves[label] = np.mean(runs, 0)
        axes.plot(1 + np.arange(len(curves[label])), curves[label], "o-", label=label)
    axes.set(xlabel="epoch", ylabel="validation balanced-accuracy")
    axes.legend()
    (first, spectral), (second, spatial) = curves.items()
    passed = np.flatnonzero(spectral >= spatial.max())
    when = f"in epoch {passed[0] + 1}" if len(passed) else "never"
    text = f"{first} passes {second}'s best validation score {when}; {second} has it in epoch {spatial.argmax() + 1}"
    return Finding(text, bool(len(passed) and passed[0] < spatial.argmax()))


def _test_predictions(checkpoint: str | Path, data: Dataset) -> pd.DataFrame:
    model, ids = load_pretrained(checkpoint), data.splits[0].test
    with torch.no_grad():
        outputs = torch.cat([model(batch.graph, batch.x) for batch in batches(model, data, ids, batch_size=16)])
    found = outputs.argmax(1) if data.task.has_classes else outputs[:, 0]
    return pd.DataFrame({"found": found.numpy(), "truth": data.labels_of(ids).ravel()})


def over_squashing(figure: Figure, checkpoints: Checkpoints, *_: Any) -> Finding:
    data = load_dataset("over-squashing", test_nodes=(4, 100))
    sizes, counts = (column[data.splits[0].test] for column in (data.graphs.sizes, data.graphs.edge_counts))
    shapes, texts = {"rings": counts == 2 * sizes, "clique paths": counts != 2 * sizes}, []
    for axes, (shape, is_shape) in zip(figure.subplots(1, 2, sharey=True), shapes.items(), strict=True):
        for label, paths in checkpoints.items():
            right = np.mean([_test_predictions(path, data).eval("found == truth") for path in paths], 0)
            axes.plot(pd.Series(right[is_shape]).groupby(sizes[is_shape]).mean(), label=label)
            texts.append(f"{label} {right[is_shape & (sizes <= 50)].mean():.2f} on {shape}")
        axes.axvline(51, color=GREY, linestyle="--", label="largest training graph")
        axes.set(title=shape, xlabel="nodes", ylabel="accuracy", ylim=(0, 1.03))
    axes.legend()
    return Finding(f"At the training sizes: {', '.join(texts)}")


def error_by_distance(figure: Figure, checkpoints: Checkpoints, *_: Any) -> Finding:
    data = load_dataset("distance-tree", **FEW_GRAPHS, test_graphs=200, nodes=(50, 99))
    axes, far = figure.subplots(), {}
    for label, (path, *_others) in checkpoints.items():
        table = _test_predictions(path, data).query("truth <= 25")
        by_distance = table.groupby("truth")["found"]
        axes.plot(by_distance.mean(), label=label)
        axes.fill_between(by_distance.mean().index, by_distance.quantile(0.05), by_distance.quantile(0.95), alpha=0.2)
        far[label] = table.query("truth >= 5").eval("abs(found - truth)").mean()
    axes.axline((0, 0), slope=1, color=GREY, linestyle="--")
    axes.set(xlabel="true distance", ylabel="predicted distance, with 90% of the nodes")
    axes.legend()
    spectral, spatial = far.values()
    text = "From distance 5 on, the mean error is " + " and ".join(f"{e:.2f} for {label}" for label, e in far.items())
    return Finding(text, bool(spectral < 1 < spatial))


def recall_by_length(figure: Figure, *_: Any) -> Finding:
    lengths, accuracies = (20, 100, 300, 600, 900, 1100, 1500, 2000), {}
    for length in lengths:
        sizes: dict[str, Any] = {"test_graphs": 200, "test_lengths": (length, length + 99), "seed": 100}
        table = _test_predictions(
            "s2dirgcn.associative-recall.fast", load_dataset("associative-recall", **FEW_GRAPHS, **sizes)
        )
        accuracies[length] = table.eval("found == truth").mean()
    axes = figure.subplots()
    axes.plot(np.array(lengths) + 50, list(accuracies.values()), "o-", color=BLUE)
    axes.axvline(999, color=GREY, linestyle="--", label="longest training sequence")
    axes.set(xlabel="tokens", ylabel="accuracy on 200 fresh sequences", ylim=(0, 1.03))
    axes.legend()
    text = ", ".join(f"{accuracies[length]:.2f} from {length:,}" for length in (20, 300, 900, 1100, 1500, 2000))
    return Finding(f"Accuracy by tokens: {text}", bool(accuracies[1100] >= 0.95))
