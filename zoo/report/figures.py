"""The pictures of ``zoo plot``."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from zoo.datasets.catalog import named
from zoo.models.mpnn.options import MPNNOptions
from zoo.recipes.settings import grouped
from zoo.report import measures
from zoo.report.measures import Subject
from zoo.runs.predictors.loading import load_network
from zoo.runs.predictors.predictor import Query
from zoo.trainers import state
from zoo.utils.console import counted, printable
from zoo.utils.errors import ZooError, unknown
from zoo.utils.files import read_record
from zoo.utils.paths import RUN_FILE, STATE_FILE
from zoo.utils.tensors import read_tensors

BLUE, ORANGE, GREY = "#0b6fb8", "#d9690a", "#8a8f98"
STYLE: Any = {
    "text.parse_math": False,  # users' ids stay text
    "figure.figsize": (7.5, 4.2),
    "figure.dpi": 130,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
}
SHOWN_FILTERS = 6
AXES = {"none": "eigenvalue λ", "acos": "arccos(1 − λ) / π", "nacos": "nodes · arccos(1 − λ) / π"}


def draw(
    kind: str,
    checkpoint: str | Path,
    data: Any,
    overrides: Mapping[str, Any],
    data_dir: Path | None,
    graph: int,
    node: str | None,
) -> Figure:
    pictures: dict[str, Callable[[Figure, Subject], str]] = {
        "filters": _filters,
        "spectrum": _spectrum,
        "energy": _energy,
        "variance": _variance,
        "influence": lambda figure, subject: _influence(figure, subject, node),
    }
    if kind not in ("curves", *pictures):
        raise unknown("picture", kind, ("curves", *pictures))
    with mpl.rc_context(STYLE):
        figure = Figure()
        if kind == "curves":
            title = _curves(figure, Path(checkpoint))
        else:
            changes = grouped(overrides)
            predictor = load_network(checkpoint).configured(changes)
            problem = predictor.read(named(data), Query(changes["data"], data_dir))
            subject = Subject(predictor.model, predictor.card.encode(problem), graph)
            where = f"{problem.name}, graph {graph}" if len(subject.dataset) > 1 else problem.name
            title = f"{predictor.name} on {where}: {pictures[kind](figure, subject)}"
        figure.suptitle(printable(title))
    return figure


def _curves(figure: Figure, folder: Path) -> str:
    runs = histories(folder)
    metric = next((name for run in runs for entry in run.epochs for name in entry["val"] or ()), "score")
    losses, scores = figure.subplots(1, 2)
    for number, run in enumerate(runs):
        validated = [entry for entry in run.epochs if entry["val"]]
        line = {"alpha": 1 if len(runs) == 1 else 0.5, "linewidth": 1.2}

        legend = ["training", "validation", "the epoch that is kept"] if number == 0 else [None] * 3
        losses.plot(*_series(run.epochs, lambda entry: entry["loss"]), color=BLUE, label=legend[0], **line)
        losses.plot(*_series(validated, lambda e: e["val"]["loss"]), color=ORANGE, label=legend[1], **line)
        scores.plot(*_series(validated, lambda entry: entry["val"][metric]), color=ORANGE, **line)
        best = _series([entry for entry in validated if entry["epoch"] == run.best_epoch], lambda e: e["val"][metric])
        scores.plot(*best, "o", color="black", markersize=4, zorder=3, label=legend[2])
    for axes, label in (losses, "loss"), (scores, f"validation {metric}"):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend()
    return f"{folder.resolve().name}: {counted(len(runs), 'run')}"


def _series(entries: list[dict[str, Any]], value: Callable[[dict[str, Any]], Any]) -> tuple[list[int], np.ndarray]:
    return [entry["epoch"] for entry in entries], np.array([value(entry) for entry in entries], float)


def _frequency_axis(subject: Subject) -> str:
    options = subject.spectral()[1]
    name = AXES[options.rescale]
    return name if options.band == "lowest" else f"{name}, counted from {options.centre:g}"


def _filters(figure: Figure, subject: Subject) -> str:
    found = measures.filters(subject)
    columns = min(len(found.gains), 3)
    rows = -(-len(found.gains) // columns)
    figure.set_size_inches(max(7.5, 3.4 * columns), 1 + 3.2 * rows)
    for place, (block, gains) in enumerate(found.gains.items(), 1):
        axes, distinct = figure.add_subplot(rows, columns, place), np.unique(gains, axis=1)
        strongest = np.argsort(-np.square(distinct).sum(0))
        axes.plot(found.frequencies, distinct[:, strongest[SHOWN_FILTERS:]], color=GREY, alpha=0.25, linewidth=0.6)
        axes.plot(found.frequencies, distinct[:, strongest[:SHOWN_FILTERS]], linewidth=1.6)
        marks = found.present, np.full(len(found.present), 0.02)
        axes.plot(*marks, "|", color="black", transform=axes.get_xaxis_transform())
        axes.set(
            title=f"block {block}",
            xlabel=_frequency_axis(subject),
            ylabel="gain, with the window" if place == 1 else "",
        )
    figure.supxlabel("A line per channel, the strongest in colour. Ticks mark this graph's eigenvalues.", size="small")
    return "learned spectral filters"


def _spectrum(figure: Figure, subject: Subject) -> str:
    (values, kept), cutoff = measures.spectrum(subject), subject.spectral()[1].cutoff
    axes, positions = figure.subplots(), np.arange(1, len(values) + 1)
    axes.plot(positions[:kept], values[:kept], ".", color=BLUE, label=f"{kept} kept")
    if len(values) > kept:
        axes.plot(positions[kept:], values[kept:], ".", color=GREY, label="beyond k")
    if cutoff:
        axes.axhline(
            cutoff, color=ORANGE, linestyle="--", label=f"cutoff {cutoff:g}, {(values[:kept] < cutoff).sum()} below"
        )
    axes.set(xlabel="eigenpair", ylabel=_frequency_axis(subject))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return "spectrum"


def _energy(figure: Figure, subject: Subject) -> str:
    model, axes = subject.flode(), figure.subplots()
    ode = model.body.ode
    axes.plot(model.energies(subject.graphs.to_dgl(), subject.inputs["x"]), "o-", color=BLUE, markersize=4)
    dominant = ode.dominant_eigenvalue(subject.prepared.factors)
    if dominant is not None:
        label = f"limit (1 − λ)/2 of the dominant frequency, λ = {dominant:.3g}"
        axes.axhline((1 - dominant) / 2, color=ORANGE, linestyle="--", label=label)
        axes.legend()
    axes.set(xlabel="step", ylabel="normalised Dirichlet energy")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    low, high = (f"{float(value):.2f}" for value in ode.exponent.detach().aminmax())
    return f"exponent α = {low}" if high == low else f"exponent α = {low} to {high}"


def _variance(figure: Figure, subject: Subject) -> str:
    shares, axes = measures.explained_variance(subject), figure.subplots()
    axes.plot(np.arange(len(shares) + 1), [0, *shares], color=BLUE)
    for level in (0.5, 0.9, 0.99):
        rank = int(shares.searchsorted(level)) + 1
        if rank <= len(shares):
            axes.plot(rank, shares[rank - 1], "o", color=ORANGE)
            axes.annotate(f"{level:.0%} at {rank:,}", (rank, shares[rank - 1]), (6, -14), textcoords="offset points")
    axes.set(xlabel=f"rank, of {subject.graphs.num_nodes:,} nodes", ylabel="explained variance", ylim=(0, 1.03))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return f"rank {len(shares):,} explains {shares[-1]:.1%}"


def _influence(figure: Figure, subject: Subject, node: str | None) -> str:
    found, axes, options = measures.influence(subject, node), figure.subplots(), subject.model.options
    means, felt = np.bincount(found.hops, found.sizes) / np.bincount(found.hops), found.sizes > 0
    axes.set(xlabel="distance in hops", ylabel="norm of the derivative", xlim=(-0.5, len(means) - 0.5))
    # Powers of ten on a linear axis, as a logarithmic one would label itself in mathematical markup.
    axes.plot(found.hops[felt], np.log10(found.sizes[felt]), ".", color=GREY, alpha=0.3, label="one node")
    axes.plot(np.log10(np.where(means > 0, means, np.nan)), "o-", color=BLUE, markersize=4, label="mean")
    silent = np.flatnonzero(means == 0)
    if silent.size:
        marks = silent, np.full(len(silent), 0.02)
        axes.plot(*marks, "x", color=BLUE, transform=axes.get_xaxis_transform(), label="none at all")
    if isinstance(options, MPNNOptions) and options.reaches_one_hop:
        axes.axvline(options.layers + 0.5, color=ORANGE, linestyle="--", label="reach of message passing")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(lambda power, _: f"{10**power:.0e}")
    axes.legend()
    return f"influence on node {found.node}"


class History(NamedTuple):
    epochs: list[dict[str, Any]]
    best_epoch: int | None


def histories(folder: Path) -> list[History]:
    """Read the history of each run. `folder` is an experiment's, or that of one of its runs."""
    found = []
    for place in (folder, *sorted(folder.glob("split*-seed*"))):
        if (place / RUN_FILE).is_file():
            found.append(read_record(place / RUN_FILE, "run record"))
        elif (place / STATE_FILE).is_file():
            found.append(read_tensors(place / STATE_FILE, state.KIND)[1]["position"])
    if not any(record["history"] for record in found):
        raise ZooError(f"{folder} holds no finished epoch. Learning curves need a run's folder.")
    return [History(record["history"], record["best_epoch"]) for record in found]
