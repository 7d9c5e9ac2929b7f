"""zoo compare"""

import json
import time
from dataclasses import asdict
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.utils.console import note
from zoo.utils.errors import ZooError
from zoo.utils.paths import LATEX_FILE, REPORT_FILE

SUITE_HELP = "Many datasets under one protocol: long-range, heterophily, lrgb, molecules, or a TOML file."
MODELS_HELP = "Models, baselines and pretrained names to fine-tune; by default those that suit the data."
# Python's start and the imports before the command.
STARTING_SECONDS = 0.7


def compare(
    dataset: arguments.Dataset = None,
    suite: Annotated[str | None, typer.Option(metavar="NAME|FILE", help=SUITE_HELP)] = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    task: arguments.Task = None,
    columns: arguments.Columns = None,
    directed: arguments.Directed = None,
    models: Annotated[str | None, typer.Option(metavar="A,B", help=MODELS_HELP)] = None,
    minutes: Annotated[float | None, typer.Option(metavar="N", help="The whole command's time; 5 by default.")] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="In place of minutes: trials for each model.")] = None,
    parameters: Annotated[
        int | None, typer.Option(metavar="N", help="Give each network this many, within 10%.")
    ] = None,
    sets: arguments.Sets = None,
    splits: Annotated[str | None, typer.Option(metavar="0,1|all", help="The splits; all by default.")] = None,
    seeds: arguments.Seeds = None,
    device: arguments.Device = "auto",
    jobs: arguments.Jobs = None,
    out: arguments.Out = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    as_json: arguments.Json = False,
) -> None:
    """Find the best model for some data, by validation alone. The same command again resumes."""
    started = time.monotonic() - STARTING_SECONDS
    from zoo.automl.search.compare import ComparisonRequest, run_comparison
    from zoo.automl.search.report import comparison_text
    from zoo.runs.request import shortcuts

    loaded = arguments.load_plugins(plugins)
    data = arguments.parse_data(dataset, nodes, edges, features, smiles)
    if data and suite:
        raise ZooError("Give --suite or one dataset, not both.")
    asked = ComparisonRequest(
        suite or data,
        [name.strip() for name in models.split(",")] if models else None,
        minutes,
        trials,
        parameters,
        arguments.parse_sets(sets)
        | arguments.parse_reading(columns, directed, keys)
        | shortcuts(label=label, task=task),
        arguments.parse_splits(splits),
        arguments.parse_numbers("--seeds", seeds),
        loaded,
        data_dir,
        jobs=jobs,
    )
    if suite:
        from zoo.automl.search.suites import run_suite
        from zoo.report.tables import suite_text

        table, folder = run_suite(asked, device, out)
        note(f"The table for a paper is {folder / LATEX_FILE}, and each dataset's folder has its report.")
        print(json.dumps(asdict(table), indent=2) if as_json else suite_text(table))
        return
    result, folder = run_comparison(asked, device, out, started)
    note(f"The report is {folder / REPORT_FILE}, and zoo predict takes its folder.")
    print(json.dumps(result.as_dict() | {"folder": str(folder)}, indent=2) if as_json else comparison_text(result))
