"""zoo run"""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import arguments
from zoo.core.console import note


def run(
    model: Annotated[str, typer.Option(metavar="NAME", help="A name from `zoo list models`.")],
    dataset: arguments.Dataset = None,
    recipe: arguments.Recipe = None,
    sets: arguments.Sets = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="Short for --set train.epochs=N.")] = None,
    mode: Annotated[str | None, typer.Option(metavar="full|batch|neighbor|partition", help="What a step sees.")] = None,
    splits: Annotated[str | None, typer.Option(metavar="0,1|all", help="The splits, in place of the recipe's.")] = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1", help="The seeds, in place of the recipe's.")] = None,
    device: arguments.Device = "auto",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run's folder; by default under runs/.")] = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print all settings as a recipe, and stop.")
    ] = False,
    as_json: arguments.Json = False,
) -> None:
    """Train a model. Without a dataset, its quick start runs on generated data. The same command again resumes."""
    from zoo.experiment.plan import make_plan

    arguments.load_plugins(plugins)
    shortcuts = {key: value for key, value in {"train.epochs": epochs, "train.mode": mode}.items() if value is not None}
    plan = make_plan(
        model,
        dataset,
        recipe,
        arguments.parse_sets(sets) | shortcuts,
        splits if splits is None or splits == "all" else arguments.parse_numbers("--splits", splits),
        None if seeds is None else arguments.parse_numbers("--seeds", seeds),
    )
    if print_config:
        print(plan.as_toml(), end="")
        return

    from zoo.experiment.runner import run_plan

    result, folder = run_plan(plan, device, out, data_dir)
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
        spread = "" if result["test_std"] is None else f" ± {result['test_std']:.4f}"
        score = f"test {result['metric']} {result['test_mean']:.4f}{spread}"
    elif validated:
        score = f"validation {result['metric']} {sum(validated) / len(validated):.4f}, no test labels"
    else:
        score = "no score"
    runs = f"{len(finished)} run{'' if len(finished) == 1 else 's'}" + (f", {failed} failed" if failed else "")
    departures = f"\nNot the official protocol: {'; '.join(result['departures'])}." if result["departures"] else ""
    return f"{result['model']} on {result['dataset']}: {score} ({runs}){departures}"
