"""zoo compare"""

import json
import time
from dataclasses import asdict
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.comparison.text import as_text
from zoo.core.errors import ZooError
from zoo.system.console import note

SUITE_HELP = "Many datasets under one protocol: long-range, heterophily, lrgb or molecules."
MODELS_HELP = "Models, baselines and pretrained names to fine-tune; by default those that suit the data."
# Python's start and the imports before the command.
STARTING_SECONDS = 0.7


def compare(
    dataset: arguments.Dataset = None,
    suite: Annotated[str | None, typer.Option(metavar="NAME", help=SUITE_HELP)] = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    task: arguments.Task = None,
    columns: arguments.Columns = None,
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
    out: arguments.Out = None,
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    as_json: arguments.Json = False,
) -> None:
    """Find the best model for some data, by validation alone. The same command again resumes."""
    started = time.monotonic() - STARTING_SECONDS
    from zoo.comparison.outcome import REPORT_FILE
    from zoo.comparison.run import Comparison, run_comparison
    from zoo.experiment.request import shortcuts

    loaded = arguments.load_plugins(plugins)
    if (data := arguments.parse_data(dataset, nodes, edges, smiles)) and suite:
        raise ZooError("Give --suite or one dataset, not both.")
    asked = Comparison(
        suite or data,
        (models and [name.strip() for name in models.split(",")]) or None,
        minutes,
        trials,
        parameters,
        arguments.parse_sets(sets) | arguments.parse_columns(columns) | shortcuts(label=label, task=task),
        arguments.parse_splits(splits),
        arguments.parse_numbers("--seeds", seeds),
        loaded,
    )
    if suite:
        from zoo.comparison.suite import LATEX_FILE, run_suite
        from zoo.leaderboard.tables import suite_text

        ranking, folder = run_suite(asked, device, out, data_dir)
        note(f"The table for a paper is {folder / LATEX_FILE}, and each dataset's folder has its report.")
        print(json.dumps(asdict(ranking), indent=2) if as_json else suite_text(ranking))
        return
    table = run_comparison(asked, device, out, data_dir, started)
    note(f"The report is {table['folder']}/{REPORT_FILE}, and zoo predict takes its folder.")
    print(json.dumps(table, indent=2) if as_json else as_text(table))
