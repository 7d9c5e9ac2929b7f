"""zoo sweep"""

from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.cli.run import report
from zoo.core.errors import ZooError

SEARCH_HELP = "LOW..HIGH, LOW..HIGH:log or A,B,C. Repeatable; by default the rate, the weight decay and the dropout."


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
    from zoo.runs.request import Request, shortcuts

    if malformed := [pair for pair in search or () if "=" not in pair]:
        raise ZooError(f"--search takes KEY=VALUES, such as train.lr=0.001..0.1:log, not '{malformed[0]}'.")
    space = {key.strip(): values.strip() for key, _, values in (pair.partition("=") for pair in search or ())}
    short = shortcuts(label=label, task=task, epochs=epochs, mode=mode, init_from=init_from, freeze_body=freeze_body)
    request = Request(
        model,
        arguments.parse_data(dataset, nodes, edges, features, smiles),
        recipe,
        arguments.parse_sets(sets) | arguments.parse_reading(columns, directed, keys) | short,
        seeds=arguments.parse_numbers("--seeds", seeds),
        plugins=arguments.load_plugins(plugins),
        data_dir=data_dir,
    )

    from zoo.search.sweep import run_sweep

    report(*run_sweep(request, space, trials, arguments.parse_splits(splits), device, out, jobs), as_json)
