"""zoo eval"""

import json
from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import arguments
from zoo.core.errors import ZooError


def evaluate(
    checkpoint: Annotated[str | None, typer.Argument(help=arguments.CHECKPOINT_HELP)] = None,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    keys: arguments.Keys = None,
    features: arguments.Features = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    columns: arguments.Columns = None,
    directed: arguments.Directed = None,
    predictions: Annotated[Path | None, typer.Option(metavar="FILE", help="Score this file, not a checkpoint.")] = None,
    split: Annotated[int | None, typer.Option(metavar="N", help="The predictions' split; 0 by default.")] = None,
    name: Annotated[str | None, typer.Option(help="The predictions' model; by default named after --out.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Record the predictions' score there.")] = None,
    sets: arguments.Sets = None,
    device: arguments.Device = "auto",
    plugins: arguments.Plugins = None,
    data_dir: arguments.DataDir = None,
    as_json: arguments.Json = False,
) -> None:
    """Score a checkpoint, or any model's predictions, on the validation and the test set."""
    from zoo.report.text import evaluation_text

    arguments.load_plugins(plugins)
    data = arguments.parse_data(dataset, nodes, edges, features, smiles)
    overrides = (
        arguments.parse_sets(sets)
        | arguments.parse_reading(columns, directed, keys)
        | ({"data.label": label} if label else {})
    )
    if checkpoint and (predictions, split, name, out) == (None,) * 4:
        from zoo.predictors.loading import load

        report = load(checkpoint, device).evaluate(data, settings=overrides, data_dir=data_dir)
    elif predictions and dataset and not checkpoint:
        from zoo.runs.outside import evaluate_predictions

        model = name or (out.name if out else predictions.stem)
        report = evaluate_predictions(predictions, model, dataset, split or 0, overrides, data_dir, out)
    else:
        raise ZooError(
            "Give a checkpoint, or else --predictions CSV --dataset NAME with any of --split, --name, --out."
        )
    print(json.dumps(report, indent=2) if as_json else evaluation_text(report))
