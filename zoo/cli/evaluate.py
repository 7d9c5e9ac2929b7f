"""zoo eval"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import arguments
from zoo.core.errors import ZooError
from zoo.system.console import printable, shown


def evaluate(
    checkpoint: Annotated[str | None, typer.Argument(help=arguments.CHECKPOINT_HELP)] = None,
    dataset: arguments.Dataset = None,
    nodes: arguments.Nodes = None,
    edges: arguments.Edges = None,
    smiles: arguments.Smiles = None,
    label: arguments.Labels = None,
    columns: arguments.Columns = None,
    predictions: Annotated[Path | None, typer.Option(metavar="CSV", help="Score this file, not a checkpoint.")] = None,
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
    arguments.load_plugins(plugins)
    data = arguments.parse_data(dataset, nodes, edges, smiles)
    overrides = arguments.parse_sets(sets) | arguments.parse_columns(columns) | ({"data.label": label} if label else {})
    if checkpoint and (predictions, split, name, out) == (None,) * 4:
        from zoo import inference

        report = inference.evaluate(checkpoint, data, overrides, device, data_dir)
    elif predictions and dataset and not checkpoint:
        from zoo.experiment.outside import evaluate_predictions

        model = name or (out.name if out else predictions.stem)
        report = evaluate_predictions(predictions, model, dataset, split or 0, overrides, data_dir, out)
    else:
        raise ZooError(
            "Give a checkpoint, or else --predictions CSV --dataset NAME with any of --split, --name, --out."
        )
    print(json.dumps(report, indent=2) if as_json else _summary(report))


def _summary(report: dict[str, Any]) -> str:
    lines = [f"{report['model']} on {report['dataset']}, split {report['split']}"]
    for part, scores in report["scores"].items():
        found = ", ".join(f"{name} {shown(value)}" for name, value in scores.items() if value is not None)
        constant = (report["constant"] or {}).get(part)
        lines.append(
            f"{part}: {found or 'no score'}"
            + ("" if constant is None else f"; a constant answer has {shown(constant)}")
        )
    return "\n".join(map(printable, lines))
