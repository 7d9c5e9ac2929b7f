"""zoo run"""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import arguments
from zoo.system.console import listed, note, printable, shown


def run(
    model: arguments.Model,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    task: arguments.Task = None,
    columns: arguments.Columns = None,
    recipe: arguments.Recipe = None,
    sets: arguments.Sets = None,
    epochs: arguments.Epochs = None,
    mode: arguments.Mode = None,
    splits: Annotated[str | None, typer.Option(metavar="0,1|all", help="The splits, in place of the recipe's.")] = None,
    seeds: arguments.Seeds = None,
    init_from: arguments.InitFrom = None,
    freeze_body: arguments.FreezeBody = False,
    device: arguments.Device = "auto",
    out: arguments.Out = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print all settings as a recipe, and stop.")
    ] = False,
    as_json: arguments.Json = False,
) -> None:
    """Train a model. Without a dataset, its quick start runs on generated data. The same command again resumes."""
    from zoo.experiment.request import Request, shortcuts

    short = shortcuts(label=label, task=task, epochs=epochs, mode=mode, init_from=init_from, freeze_body=freeze_body)
    request = Request(
        model,
        arguments.parse_data(dataset, nodes, edges, smiles),
        recipe,
        arguments.parse_sets(sets) | arguments.parse_columns(columns) | short,
        arguments.parse_splits(splits),
        arguments.parse_numbers("--seeds", seeds),
        arguments.load_plugins(plugins),
    )
    if print_config or not request.is_own:
        plan = request.plan()  # so that a wrong setting is refused before PyTorch is imported
    if print_config:
        request.introduce()
        print(plan.as_toml(), end="")
        return

    from zoo.experiment.start import run_request

    report(*run_request(request, device, out, data_dir), as_json)


def report(result: dict[str, Any], folder: Path, as_json: bool) -> None:
    note(f"The result is in {folder / 'result.json'}")
    if os.environ.get("RANK", "0") == "0":
        print(json.dumps(result, indent=2) if as_json else _summary(result))
    if all(run["status"] == "failed" for run in result["runs"]):
        raise typer.Exit(1)


def _summary(result: dict[str, Any]) -> str:
    finished = [run for run in result["runs"] if run["status"] == "finished"]
    failed = len(result["runs"]) - len(finished)
    validated = [run["val"] for run in finished if run["val"] is not None]
    if result["test_mean"] is not None:
        spread = "" if result["test_std"] is None else f" ± {shown(result['test_std'])}"
        score = f"test {result['metric']} {shown(result['test_mean'])}{spread}"
        score += (
            ""
            if result["constant_mean"] is None
            else f", against {shown(result['constant_mean'])} for a constant answer"
        )
    elif validated:
        score = f"validation {result['metric']} {shown(sum(validated) / len(validated))}, no test score"
    else:
        score = "no score"
    runs = f"{len(finished)} run{'' if len(finished) == 1 else 's'}" + (f", {failed} failed" if failed else "")
    departures = f"\nNot the official protocol: {'; '.join(result['departures'])}." if result["departures"] else ""
    return (
        f"{result['model']} on {result['dataset']}: {score} ({runs}){_targets(finished, result['metric'])}{departures}"
    )


def _targets(runs: list[dict[str, Any]], metric: str) -> str:
    """Each of several targets' own mean test score."""
    found: dict[str, list[float]] = {}
    for name, score in (item for run in runs for item in run["scores"].get("test", {}).items()):
        if name.startswith(f"{metric}/") and score is not None:
            found.setdefault(name.partition("/")[2], []).append(score)
    each = [f"{name} {shown(sum(scores) / len(scores))}" for name, scores in found.items()]
    return f"\nThe mean of: {printable(listed(each))}" * bool(each)
