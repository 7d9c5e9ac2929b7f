"""zoo run, zoo sweep and zoo prepare"""

import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import arguments
from zoo.utils.console import note
from zoo.utils.errors import ZooError
from zoo.utils.paths import RESULT_FILE, cache_folder

if TYPE_CHECKING:
    from zoo.runs.result import Result
SEARCH_HELP = "LOW..HIGH, LOW..HIGH:log or A,B,C. Repeatable; by default the rate, the weight decay and the dropout."


def run(
    model: arguments.Model,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    task: arguments.Task = None,
    columns: arguments.Columns = None,
    directed: arguments.Directed = None,
    recipe: arguments.Recipe = None,
    sets: arguments.Sets = None,
    epochs: arguments.Epochs = None,
    mode: arguments.Mode = None,
    splits: Annotated[str | None, typer.Option(metavar="0,1|all", help="The splits, in place of the recipe's.")] = None,
    seeds: arguments.Seeds = None,
    init_from: arguments.InitFrom = None,
    freeze_body: arguments.FreezeBody = False,
    device: arguments.Device = "auto",
    jobs: arguments.Jobs = None,
    out: arguments.Out = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print all settings as a recipe, and stop.")
    ] = False,
    as_json: arguments.Json = False,
) -> None:
    """Train a model. Without a dataset, its quick start runs on generated data. The same command again resumes."""
    from zoo.runs.request import Request, make_request, shortcuts

    short = shortcuts(label=label, task=task, epochs=epochs, mode=mode, init_from=init_from, freeze_body=freeze_body)
    request = make_request(
        model,
        arguments.parse_data(dataset, nodes, edges, features, smiles),
        recipe,
        arguments.parse_sets(sets) | arguments.parse_reading(columns, directed, keys) | short,
        arguments.parse_splits(splits),
        arguments.parse_numbers("--seeds", seeds),
        arguments.load_plugins(plugins),
        data_dir,
    )
    if print_config or type(request) is Request:
        plan = request.plan()  # so that a wrong setting is refused before PyTorch is imported
    if print_config:
        request.introduce()
        print(plan.as_toml(), end="")
        return

    from zoo.runs.train import run_request

    report(*run_request(request, device, out, jobs), as_json)


def report(result: "Result", folder: Path, as_json: bool) -> None:
    from zoo.report.text import run_text

    note(f"The result is in {folder / RESULT_FILE}")
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result.as_dict(), indent=2) if as_json else run_text(result))
    if not result.finished:
        raise typer.Exit(1)


def sweep(
    model: arguments.Model,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    task: arguments.Task = None,
    columns: arguments.Columns = None,
    directed: arguments.Directed = None,
    search: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUES", help=SEARCH_HELP)] = None,
    trials: Annotated[int, typer.Option(metavar="N", help="Trials in all, earlier ones included.")] = 20,
    recipe: arguments.Recipe = None,
    sets: arguments.Sets = None,
    epochs: arguments.Epochs = None,
    mode: arguments.Mode = None,
    splits: Annotated[
        str | None, typer.Option(metavar="0,1|all", help="The splits that trials validate on; the first 3 by default.")
    ] = None,
    seeds: arguments.Seeds = None,
    init_from: arguments.InitFrom = None,
    freeze_body: arguments.FreezeBody = False,
    device: arguments.Device = "auto",
    jobs: arguments.Jobs = None,
    out: arguments.Out = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    as_json: arguments.Json = False,
) -> None:
    """Search settings by their validation score, write the winner as a recipe, and run it on all splits."""
    from zoo.runs.request import make_request, shortcuts

    if malformed := [pair for pair in search or () if "=" not in pair]:
        raise ZooError(f"--search takes KEY=VALUES, such as train.lr=0.001..0.1:log, not '{malformed[0]}'.")
    space = {key.strip(): values.strip() for key, _, values in (pair.partition("=") for pair in search or ())}
    short = shortcuts(label=label, task=task, epochs=epochs, mode=mode, init_from=init_from, freeze_body=freeze_body)
    request = make_request(
        model,
        arguments.parse_data(dataset, nodes, edges, features, smiles),
        recipe,
        arguments.parse_sets(sets) | arguments.parse_reading(columns, directed, keys) | short,
        seeds=arguments.parse_numbers("--seeds", seeds),
        plugins=arguments.load_plugins(plugins),
        data_dir=data_dir,
    )

    from zoo.automl.search.sweep import run_sweep

    report(*run_sweep(request, space, trials, arguments.parse_splits(splits), device, out, jobs), as_json)


def prepare(
    dataset: arguments.Dataset = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Also compute this model's spectra.")] = None,
    recipe: arguments.Recipe = None,
    sets: arguments.Sets = None,
    device: arguments.Device = "auto",
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
) -> None:
    """Download and pack a dataset, and decompose it for a model, ahead of a run."""
    from zoo.datasets.catalog import load_dataset
    from zoo.models.registry import model_entry
    from zoo.recipes.settings import grouped, make_plan

    started, overrides = time.monotonic(), arguments.parse_sets(sets)
    arguments.load_plugins(plugins)
    if model is None:
        changes = grouped(overrides)
        if dataset is None or recipe or changes["model"] or changes["train"]:
            raise ZooError("Give --dataset NAME. A recipe, or a model.* or train.* setting, also needs --model NAME.")
        data = load_dataset(dataset, data_dir=data_dir, **changes["data"])
    else:
        model_entry(model)
        plan = make_plan(model, dataset, recipe, overrides)

        from zoo.runs.experiment import Devices, Experiment
        from zoo.utils.devices import choose_device, memory_advice

        dataset, chosen = plan.settings.dataset_name, choose_device(device)
        for settings in (*plan.earlier_stages, plan.settings):
            data = load_dataset(dataset, data_dir=data_dir, **settings.data.model_dump())
            experiment = Experiment(settings, data, Devices(chosen))
            with memory_advice(experiment.memory_advice):
                experiment.source(experiment.blank, experiment.dataset.split(0), seed=0)
    print(f"{dataset}: {data}. Ready after {time.monotonic() - started:,.0f} s, in {cache_folder()}")
