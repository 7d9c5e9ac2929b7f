"""python -m tests.benchmarks.modes: each mode's score after about 200 updates, without known labels as inputs."""

import math
import statistics
import tempfile
from typing import Annotated

import typer

import zoo
from zoo.utils.memory import keep_freed_memory
from zoo.utils.paths import data_folder

UPDATES = 200
TRAINING_NODES = {"lastfm-asia": 4575, "github": 22620, "regions": 5000}
LASTFM = {"data.source": "node_1", "data.target": "node_2", "data.label": "target"}
MODES = {
    "full": {},
    "4 parts": {"train.mode": "partition", "train.parts": 4},
    "1,024 seeds": {"train.mode": "neighbor", "train.batch_size": 1024},
    "16 parts": {"train.mode": "partition", "train.parts": 16},
    "128 seeds": {"train.mode": "neighbor", "train.batch_size": 128},
}


def run(data, model, settings, seeds, device):
    """The mean test score, and the seconds of an epoch with its validation."""
    steps = settings.get("train.parts") or math.ceil(TRAINING_NODES[data] / settings.get("train.batch_size", 10**9))
    if data == "lastfm-asia":
        files = (data_folder() / f"lastfm-asia/lastfm_asia_{part}.csv" for part in ("target", "edges"))
        data, settings = zoo.Files(*files), settings | LASTFM
    elif data == "github":
        files = (data_folder() / f"tables/github/{part}.csv.gz" for part in ("nodes", "edges"))
        data, settings = zoo.Files(*files), settings | {"data.label": "ml_developer", "data.metric": "roc-auc"}
    with tempfile.TemporaryDirectory() as out:
        epochs, recipe = round(UPDATES / steps), None if data == "regions" else "nodes"
        result = zoo.train(
            model, data, recipe=recipe, settings=settings, epochs=epochs, seeds=range(seeds), device=device, out=out
        )
    return result["test_mean"], statistics.median(run["seconds"] for run in result["runs"]) / epochs


def main(
    rows: Annotated[
        list[str], typer.Argument(help="DATA/MODEL or DATA/MODEL/ESTIMATOR; lastfm-asia, github or regions.")
    ],
    seeds: int = 3,
    only: Annotated[list[str] | None, typer.Option(help="A column's name. Repeatable.")] = None,
    device: str = "cpu",
    seconds: Annotated[bool, typer.Option(help="Also give the time of an epoch.")] = False,
):
    keep_freed_memory()
    modes = {name: MODES[name] for name in only or MODES}
    print(f"| Data, model | {' | '.join(modes)} |\n|---|{'--:|' * len(modes)}")
    for row in rows:
        data, model, *estimator = row.split("/")
        chosen = {"train.estimator": estimator[0]} if estimator else {}
        found = (run(data, model, settings | chosen, seeds, device) for settings in modes.values())
        cells = (f"{score:.3f}" + f", {time:.3f} s" * seconds for score, time in found)
        print(f"| {row} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
