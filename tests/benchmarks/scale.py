"""python -m tests.benchmarks.scale: time and peak memory of each phase on a synthetic products-shaped graph."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Annotated

import torch
import typer

import zoo
from tests.benchmarks.communities import write_products
from tests.benchmarks.measure import peak, reset_peak
from zoo.recipes.settings import make_plan
from zoo.runs.experiment import Devices, Experiment
from zoo.runs.provenance import hardware
from zoo.trainers.loop import Trainer
from zoo.trainers.source import feed
from zoo.utils.devices import choose_device
from zoo.utils.memory import keep_freed_memory
from zoo.utils.paths import cache_folder

HOST = torch.device("cpu")


@contextmanager
def phase(name):
    reset_peak(HOST)
    started = perf_counter()
    yield
    print(f"| {name} | {perf_counter() - started:,.1f} | {peak(HOST) / 1e9:.2f} |", flush=True)


def main(
    share: Annotated[float, typer.Option(help="Of the nodes and edges of ogbn-products.")] = 1.0,
    k: Annotated[int, typer.Option(help="Eigenpairs, or FLODE's rank.")] = 32,
    flode: Annotated[bool, typer.Option(help="Train FLODE on the full graph, not S²GCN on samples.")] = False,
    recipe: Annotated[str, typer.Option(help="S²GCN's: neighbor, or remembered.")] = "neighbor",
    device: str = "cpu",
):
    """The graph is written once and kept in the cache folder. All that derives from it is made anew."""
    keep_freed_memory()
    folder, chosen = cache_folder() / "benchmarks" / f"products-{share}", choose_device(device)
    write_products(folder, share)
    os.environ["ZOO_CACHE_DIR"] = scratch = tempfile.mkdtemp(dir=folder)
    flode_settings = {"model.rank": k, "model.hidden": 32, "model.scaling": "standard", "train.lr": 0.03}
    flode_settings["model.rest"] = False  # the decomposition and its products are what is timed
    plan = (
        make_plan("flode-schrodinger", "ogbn-products", None, flode_settings | {"train.epochs": 1})
        if flode
        else make_plan("s2gcn", "ogbn-products", recipe, {"model.k": k, "train.epochs": 1})
    )
    print(f"{hardware(chosen)}\n\n| Phase | Seconds | Peak memory of the host, GB |\n|---|--:|--:|")
    try:
        with phase("Reading and packing the CSV files"):
            data = zoo.load_dataset("ogbn-products", data_dir=folder)
            experiment, split = Experiment(plan.settings, data, Devices(chosen)), data.splits[0]
        with phase(f"Decomposition, {k} pairs"):
            assert experiment.preprocessed
        with phase("One epoch"):
            model = experiment.new_model(split, 0)
            source = experiment.source(model, split, 0)
            trainer, steps = Trainer(model, source, Path(scratch)), feed(source, 0)
            for _ in range(source.steps_per_epoch):
                trainer.update(steps)
        with phase("Exact evaluation"):
            scores = source.evaluate(model.eval(), {"test": split.test})
        print(f"\n{data}; test {scores['test']}")
    finally:
        shutil.rmtree(scratch)


if __name__ == "__main__":
    typer.run(main)
