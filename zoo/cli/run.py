"""zoo run"""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from zoo.cli import arguments
from zoo.storage.layout import RESULT_FILE
from zoo.system.console import note

if TYPE_CHECKING:
    from zoo.runs.result import Result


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
    from zoo.runs.request import Request, shortcuts

    short = shortcuts(label=label, task=task, epochs=epochs, mode=mode, init_from=init_from, freeze_body=freeze_body)
    request = Request(
        model,
        arguments.parse_data(dataset, nodes, edges, features, smiles),
        recipe,
        arguments.parse_sets(sets) | arguments.parse_reading(columns, directed, keys) | short,
        arguments.parse_splits(splits),
        arguments.parse_numbers("--seeds", seeds),
        arguments.load_plugins(plugins),
        data_dir,
    )
    if print_config or not request.is_own:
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
