"""The pictures of ``zoo plot``."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from zoo.datasets.catalog import named
from zoo.models.mpnn.options import MPNNOptions
from zoo.recipes.settings import flattened, grouped, setting_text
from zoo.report import measures
from zoo.report.boards import protocol_of
from zoo.report.measures import Subject
from zoo.report.scores_figure import ScorePoint, draw_scores
from zoo.runs.predictors.loading import load_network
from zoo.runs.predictors.predictor import Query
from zoo.runs.result import results_under
from zoo.trainers import state
from zoo.utils.console import counted, listed, printable
from zoo.utils.errors import ZooError, unknown
from zoo.utils.files import read_record
from zoo.utils.paths import HISTORY_ENDING, RUN_FILE, STATE_FILE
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
AXES = {
    "band": "2 λ / (the first λ beyond k)",
    "none": "eigenvalue λ",
    "acos": "arccos(1 − λ) / π",
    "nacos": "nodes · arccos(1 − λ) / π",
}


def draw(
    kind: str,
    sources: Sequence[str | Path],
    data: Any,
    overrides: Mapping[str, Any],
    data_dir: Path | None,
    graph: int,
    node: str | None,
    by: str | None = None,
) -> Figure:
    """Draw a picture of some folders of runs, or of one network's checkpoint."""
    pictures: dict[str, Callable[[Figure, Subject], str]] = {
        "filters": _filters,
        "spectrum": _spectrum,
        "energy": _energy,
        "variance": _variance,
        "influence": lambda figure, subject: _influence(figure, subject, node),
    }
    if kind not in ("curves", "scores", *pictures):
        raise unknown("picture", kind, ("curves", "scores", *pictures))
    if not sources or (kind in pictures and len(sources) > 1):
        raise ZooError(f"The picture {kind} is of {'one checkpoint' if kind in pictures else 'one folder or more'}.")
    if by and kind != "scores":
        raise ZooError("--by is for the picture scores.")
    with mpl.rc_context(STYLE):
        figure = Figure()
        if kind == "curves":
            title = _curves(figure, list(map(Path, sources)))
        elif kind == "scores":
            title = _scores(figure, list(map(Path, sources)), by)
        else:
            changes = grouped(overrides)
            predictor = load_network(sources[0]).configured(changes)
            problem = predictor.read(named(data), Query(changes["data"], data_dir))
            subject = Subject(predictor.model, predictor.card.encode(problem), graph)
            where = f"{problem.name}, graph {graph}" if len(subject.dataset) > 1 else problem.name
            title = f"{predictor.name} on {where}: {pictures[kind](figure, subject)}"
        figure.suptitle(printable(title))
    return figure


def _curves(figure: Figure, folders: Sequence[Path]) -> str:
    """Draw one folder's training and validation in two colours, or several folders in a colour each."""
    by_folder = dict(zip(_short_names(folders), map(histories, folders), strict=True))
    runs = [run for found in by_folder.values() for run in found]
    metrics = {next((name for entry in run.epochs for name in entry["val"] or ()), None) for run in runs} - {None}
    if len(metrics) > 1:
        raise ZooError(f"These runs have the metrics {listed(sorted(map(str, metrics)))}. Draw each apart.")
    metric, (losses, scores) = next(iter(metrics), "score"), figure.subplots(1, 2)
    for index, (name, found) in enumerate(by_folder.items()):
        is_alone = len(by_folder) == 1
        colours = (BLUE, ORANGE) if is_alone else (f"C{index}",) * 2
        for number, run in enumerate(found):
            validated = [entry for entry in run.epochs if entry["val"]]
            line = {"alpha": 1 if len(found) == 1 else 0.5, "linewidth": 1.2}
            legend = ["training", "validation", "the epoch that is kept"] if number == index == 0 else [None] * 3
            own_label = printable(name) if number == 0 and not is_alone else None
            dashes = "-" if is_alone else "--"
            losses.plot(*_series(run.epochs, lambda e: e["loss"]), dashes, color=colours[0], label=legend[0], **line)
            losses.plot(*_series(validated, lambda e: e["val"]["loss"]), color=colours[1], label=legend[1], **line)
            scores.plot(*_series(validated, lambda e: e["val"][metric]), color=colours[1], label=own_label, **line)
            kept = [entry for entry in validated if entry["epoch"] == run.best_epoch]
            best = _series(kept, lambda entry: entry["val"][metric])
            scores.plot(*best, "o", color="black", markersize=4, zorder=3, label=legend[2])
    for axes, label in (losses, "loss"), (scores, f"validation {metric}"):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend()
    return f"{', '.join(by_folder)}: {counted(len(runs), 'run')}"


def _short_names(folders: Sequence[Path]) -> list[str]:
    """Name folders by their last parts, unless two share one."""
    names = [folder.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else list(map(str, folders))


def _scores(figure: Figure, folders: Sequence[Path], by: str | None) -> str:
    """Draw the test scores of all results in some folders. Results of one model that agree in `by` are told apart."""
    results = [
        result for result in results_under(folders) if result.test_mean is not None and result.model != "zoo compare"
    ]
    if not results:
        raise ZooError("These folders hold no test score.")
    if len(tasks := {f"{result.metric} on {result.dataset}" for result in results}) > 1:
        raise ZooError(f"These results are of {listed(sorted(tasks))}, which do not compare. Draw each apart.")
    settings = [
        flattened({g: v for g, v in r.settings.items() if g != "found"}) | r.settings.get("found", {}) for r in results
    ]
    if by and not any(by in own for own in settings):
        raise unknown("setting of these runs", by, dict.fromkeys(key for own in settings for key in own))
    protocols = {protocol_of(result) for result in results}
    points = []
    for result, own in zip(results, settings, strict=True):
        twins = [other for same, other in zip(results, settings, strict=True) if same.model == result.model]
        differences = [
            f"{key}={setting_text(own[key])}" for key in own if key != by and any(t.get(key) != own[key] for t in twins)
        ]
        protocol = [protocol_of(result) or "official"] * (len(protocols) > 1 and not (by or "").startswith("data."))
        scores = [run.test for run in result.finished if run.test is not None]
        points.append(ScorePoint(", ".join([result.model, *differences, *protocol]), own.get(by or ""), scores))
    draw_scores(figure.subplots(), points, f"test {results[0].metric}", by)
    return results[0].dataset


def _series(entries: list[dict[str, Any]], value: Callable[[dict[str, Any]], Any]) -> tuple[list[int], np.ndarray]:
    return [entry["epoch"] for entry in entries], np.array([value(entry) for entry in entries], float)


def _frequency_axis(subject: Subject) -> str:
    options = subject.spectral_options
    name = AXES[options.rescale]
    return name if options.band == "lowest" else f"{name}, counted from {options.centre:g}"


def _filters(figure: Figure, subject: Subject) -> str:
    layers = measures.filters(subject)
    columns = min(len(layers), 3)
    rows = -(-len(layers) // columns)
    figure.set_size_inches(max(7.5, 3.4 * columns), 1 + 3.2 * rows)
    for place, (name, found) in enumerate(layers.items(), 1):
        axes, distinct = figure.add_subplot(rows, columns, place), np.unique(found.gains, axis=1)
        strongest = np.argsort(-np.square(distinct).sum(0))
        axes.plot(found.frequencies, distinct[:, strongest[SHOWN_FILTERS:]], color=GREY, alpha=0.25, linewidth=0.6)
        axes.plot(found.frequencies, distinct[:, strongest[:SHOWN_FILTERS]], linewidth=1.6)
        marks = found.present, np.full(len(found.present), 0.02)
        axes.plot(*marks, "|", color="black", transform=axes.get_xaxis_transform())
        axes.set(
            title=name,
            xlabel=_frequency_axis(subject),
            ylabel="gain, with the window" if place == 1 else "",
        )
    figure.supxlabel("A line per channel, the strongest in colour. Ticks mark this graph's eigenvalues.", size="small")
    return "learned spectral filters"


def _spectrum(figure: Figure, subject: Subject) -> str:
    (values, kept), cutoff = measures.spectrum(subject), subject.spectral_options.cutoff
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
    axes.yaxis.set_major_formatter(lambda power, _: f"{10**power:.3g}")
    axes.legend()
    return f"influence on node {found.node}"


class History(NamedTuple):
    epochs: list[dict[str, Any]]
    best_epoch: int | None


def histories(folder: Path) -> list[History]:
    """Read the history of each run. `folder` is an experiment's, that of one of its runs, or a comparison's row."""
    found = [read_record(path, "run record") for path in sorted(folder.glob(f"trial*/*{HISTORY_ENDING}"))]
    for place in (folder, *sorted(folder.glob("split*-seed*"))):
        if (place / RUN_FILE).is_file():
            found.append(read_record(place / RUN_FILE, "run record"))
        elif (place / STATE_FILE).is_file():
            found.append(read_tensors(place / STATE_FILE, state.KIND)[1]["position"])
    if not any(record["history"] for record in found):
        raise ZooError(f"{folder} holds no finished epoch. Learning curves need a run's folder.")
    return [History(record["history"], record["best_epoch"]) for record in found]
