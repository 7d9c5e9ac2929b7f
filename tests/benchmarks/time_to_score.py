"""The CPU time that a recipe takes to reach its score: ``fast`` beside ``paper``.

    python -m tests.benchmarks.time_to_score run s2gcn lr-cluster fast --out runs/timed
    python -m tests.benchmarks.time_to_score run s2gcn lr-cluster paper --out runs/timed
    python -m tests.benchmarks.time_to_score report runs/timed --figure time-to-score.png

A run is an ordinary one, which resumes. Its curve has the validation score against the CPU seconds of the whole
command, with the imports, the data and the spectra. Empty ``ZOO_CACHE_DIR`` first, or the last two are not counted.
"""

import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import pandas as pd
import psutil
import typer

import zoo
from zoo.utils.memory import keep_freed_memory

CURVE_FILE = "curve.json"

app = typer.Typer(add_completion=False, help=__doc__)


def cpu_seconds():
    """Count this process and its workers, whether they have ended or not."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (own, *own.children(recursive=True)))


class Curve(zoo.Callback):
    """Records each validation. The seconds of an earlier, stopped command count up to its last save."""

    def __init__(self, path):
        self.path = path
        self.record = json.loads(path.read_text()) if path.exists() else {"seconds": 0, "points": []}
        self.before = self.record["seconds"]

    def on_epoch(self, entry):
        if entry["val"]:
            self.record["points"].append({"seconds": round(self.before + cpu_seconds(), 1), **entry["val"]})

    def on_save(self, state):
        self.record["seconds"] = round(self.before + cpu_seconds(), 1)
        self.path.write_text(json.dumps(self.record))

    def on_end(self, run):
        self.record["test"] = run["test"]
        self.on_save(None)


@app.command()
def run(model: str, dataset: str, recipe: str, out: Annotated[Path, typer.Option()], seed: int = 0):
    """Train one seed, and record its curve."""
    folder = out / f"{model}.{dataset}.{Path(recipe).stem}"
    curve = Curve(folder / f"seed{seed}-{CURVE_FILE}")
    zoo.train(model, dataset, recipe=recipe, seeds=[seed], callbacks=[curve], out=folder)
    print(f"test {curve.record['test']:.4f} after {curve.record['seconds']:,.0f} CPU seconds")


@app.command()
def report(folder: Path, figure: Annotated[Path | None, typer.Option()] = None):
    """Print a row for each recipe, and draw all curves, also those of stopped runs, with a panel for each dataset."""
    from matplotlib.figure import Figure

    curves = defaultdict(list)
    for path in sorted(folder.glob(f"*/seed*-{CURVE_FILE}")):
        _, dataset, recipe = path.parent.name.split(".", 2)
        curves[dataset, recipe].append(json.loads(path.read_text()))
    datasets = list(dict.fromkeys(dataset for dataset, _ in curves))
    drawing = Figure(figsize=(3.6 * len(datasets), 3), layout="constrained")
    panels = dict(zip(datasets, drawing.subplots(1, len(datasets), squeeze=False)[0], strict=True))
    print("| Dataset | Recipe | Seeds | Test score | CPU minutes |\n|---|---|--:|--:|--:|")
    for (dataset, recipe), seeds in curves.items():
        if finished := [curve for curve in seeds if "test" in curve]:
            score, seconds = (statistics.fmean(curve[key] for curve in finished) for key in ("test", "seconds"))
            print(f"| {dataset} | {recipe} | {len(finished)} | {score:.3f} | {seconds / 60:.1f} |")
        panel, label = panels[dataset], recipe if finished else f"{recipe}, stopped"
        colour = f"C{len(panel.get_legend_handles_labels()[1])}"
        for number, curve in enumerate(seeds):
            points = pd.DataFrame(curve["points"])
            metric = points.columns[1]  # a task lists its official metric first
            panel.plot(points["seconds"] / 60, points[metric], ".-", color=colour, label=None if number else label)
        panel.set(title=dataset, xlabel="CPU minutes", ylabel=f"validation {metric}")
        panel.legend(loc="lower right")
    if figure:
        drawing.savefig(figure, dpi=110)


if __name__ == "__main__":
    keep_freed_memory()  # as every command does
    app()
